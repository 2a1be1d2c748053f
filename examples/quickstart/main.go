// Quickstart registers tasks and runs them. It shows a duplicate being refused, and a failed
// attempt being retried.
//
// It runs on an embedded server, unless DUEQ_URL names a Redis.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/embedded"
	"github.com/dueq/dueq/policy"
)

type email struct {
	To string `json:"to"`
}

const flakyAddress = "bob@example.com"

var welcome = dueq.Define[email](dueq.Task{
	Type:    "email:welcome",
	Backoff: policy.Fixed(200 * time.Millisecond),
})

func main() {
	if err := run(context.Background(), os.Getenv("DUEQ_URL"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	if url == "" {
		server, err := embedded.Start()
		if err != nil {
			return err
		}
		defer server.Close()
		url = server.URL()
	}
	q, err := dueq.Open(ctx, url, dueq.Config{Namespace: "quickstart"})
	if err != nil {
		return err
	}
	defer q.Close()

	// The tasks of an earlier run would make every registration a duplicate.
	if _, err := q.DeleteMany(ctx, dueq.Filter{}); err != nil {
		return err
	}
	if err := register(ctx, q, out); err != nil {
		return err
	}

	w, err := dueq.NewWorker(q, dueq.WorkerConfig{})
	if err != nil {
		return err
	}
	welcome.Handle(w, send)
	working, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- w.Run(working) }()

	err = report(ctx, q, out)
	stop()
	return errors.Join(err, <-stopped)
}

func register(ctx context.Context, q *dueq.Queue, out io.Writer) error {
	for _, user := range []string{"ada", "bob", "ada"} {
		_, err := q.Enqueue(ctx, welcome.Task(user, email{To: user + "@example.com"}))
		switch {
		case errors.Is(err, dueq.ErrDuplicate):
			fmt.Fprintf(out, "%s: refused as a duplicate\n", user)
		case err != nil:
			return err
		default:
			fmt.Fprintf(out, "%s: registered\n", user)
		}
	}
	return nil
}

func send(_ context.Context, a *dueq.Attempt, e email) error {
	if e.To == flakyAddress && a.Number == 1 {
		return errors.New("the mail server is busy")
	}
	return nil
}

func report(ctx context.Context, q *dueq.Queue, out io.Writer) error {
	for _, user := range []string{"ada", "bob"} {
		status, err := q.Wait(ctx, welcome.Ref(user))
		if err != nil {
			return err
		}
		for _, failure := range status.Failures {
			fmt.Fprintf(out, "%s: attempt %d failed: %s\n", user, failure.Attempt, failure.Error)
		}
		fmt.Fprintf(out, "%s: %s at attempt %d\n", user, status.State, status.Attempts)
	}
	return nil
}
