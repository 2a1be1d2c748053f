// Nightly declares a batch whose steps depend on each other and on the previous night, and plays
// three nights of one second each. One step fails, and Explain names it. Once that step is rerun,
// the steps that waited for it complete in order.
//
// It runs on an embedded server, unless DUEQ_URL names a Redis. There it first clears
// its own namespace, dueq-example-nightly.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/embedded"
)

var batch = dueq.Schedule{
	Name: "nightly",
	Cron: "@every 1s", // a real one has "30 2 * * *" and a Location
	Tasks: []dueq.Task{
		{Type: "prepare", DependsOn: []dueq.Dependency{{Type: "prepare", PreviousTick: true}}},
		{Type: "load", DependsOn: []dueq.Dependency{{Type: "prepare"}}},
		{Type: "main", DependsOn: []dueq.Dependency{{Type: "load"}, {Type: "main", PreviousTick: true}}},
		{Type: "finish", DependsOn: []dueq.Dependency{{Type: "main"}}},
	},
}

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
	q, err := dueq.Open(ctx, url, dueq.Config{Namespace: "dueq-example-nightly"})
	if err != nil {
		return err
	}
	defer q.Close()

	// The first night would wait for the last of an earlier run that was interrupted.
	if err := q.DeleteSchedule(ctx, batch.Name); err != nil && !errors.Is(err, dueq.ErrNotFound) {
		return err
	}
	if _, err := q.DeleteMany(ctx, dueq.Filter{}); err != nil {
		return err
	}
	if err := q.SetSchedule(ctx, batch); err != nil {
		return err
	}
	schedules, err := q.Schedules(ctx)
	if err != nil {
		return err
	}
	s := &scenario{queue: q, out: out, first: schedules[0].Next, lastNight: make(chan struct{}, 1)}

	w, err := dueq.NewWorker(q, dueq.WorkerConfig{})
	if err != nil {
		return err
	}
	for _, step := range batch.Tasks {
		w.Handle(step.Type, s.step)
	}
	working, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- w.Run(working) }()

	err = s.play(ctx)
	stop()
	return errors.Join(err, <-stopped, q.DeleteSchedule(ctx, batch.Name))
}
