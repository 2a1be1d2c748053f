// Payment settles orders against a flaky ledger, each exactly once.
//
// It runs on an embedded server, unless DUEQ_URL names a Redis (redis://, rediss://
// or unix://). There, any number of processes can share a batch of orders, and any
// but the last can be killed:
//
//	export DUEQ_URL=redis://localhost:6379
//	go build ./examples/payment
//	./payment & ./payment & sleep 2; kill -9 $!; wait
//
// A batch that has settled stays so. Give -batch another name to start afresh.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/embedded"
)

func main() {
	batch := flag.String("batch", "demo", "the name of the batch of orders")
	count := flag.Uint("orders", 40, "how many orders it has")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	logger := log.New(os.Stdout, fmt.Sprintf("[%d] ", os.Getpid()), 0)
	err := run(ctx, os.Getenv("DUEQ_URL"), *batch, newOrders(*count), logger)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func newOrders(count uint) []order {
	orders := make([]order, count)
	for i := range orders {
		orders[i] = order{ID: fmt.Sprintf("order-%03d", i+1), Cents: 1000 + 25*i}
	}
	return orders
}

func run(ctx context.Context, url, batch string, orders []order, logger *log.Logger) error {
	if url == "" {
		server, err := embedded.Start()
		if err != nil {
			return err
		}
		defer server.Close()
		url = server.URL()
	}
	options, err := redis.ParseURL(url)
	if err != nil {
		return errors.New("DUEQ_URL is not a Redis URL") // go-redis's error may show the password.
	}
	rdb := redis.NewClient(options)
	defer rdb.Close()
	q, err := dueq.New(ctx, rdb, dueq.Config{Namespace: "payment-" + batch})
	if err != nil {
		return err
	}
	defer q.Close()
	w, err := dueq.NewWorker(q, dueq.WorkerConfig{Lease: 3 * time.Second})
	if err != nil {
		return err
	}
	s := &shop{queue: q, worker: w, ledger: &ledger{rdb, "ledger-" + batch}, log: logger}
	settlement.Handle(w, s.settle)

	working, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- w.Run(working) }()
	err = serve(ctx, s, orders)
	stop()
	return errors.Join(err, <-stopped)
}

// serve pays for every order. So does each other process, as if every request
// had reached all replicas.
func serve(ctx context.Context, s *shop, orders []order) error {
	for _, o := range orders {
		if err := s.pay(ctx, o); err != nil {
			return err
		}
	}
	return audit(ctx, s, orders)
}

// audit waits for the orders' tasks, and compares them with the ledger.
func audit(ctx context.Context, s *shop, orders []order) error {
	for _, o := range orders {
		status, err := s.queue.Wait(ctx, settlement.Ref(o.ID))
		if err != nil {
			return err
		}
		if status.State != dueq.Complete {
			return fmt.Errorf("%s is %s: %s", o.ID, status.State, status.Reason)
		}
		for _, failure := range status.Failures {
			s.log.Printf("%s survived: %s", o.ID, failure.Error)
		}
	}
	charges, err := s.ledger.charges(ctx)
	if err != nil {
		return err
	}
	for _, o := range orders {
		if charges[o] != 1 {
			return fmt.Errorf("%s was charged %d times", o.ID, charges[o])
		}
	}
	s.log.Printf("all %d orders are settled, each charged once", len(orders))
	return nil
}
