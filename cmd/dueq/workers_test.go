package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

func TestAStalledWorkerIsListedAsSuch(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		hanging := dueq.Task{Type: "a", Timeout: time.Millisecond, MaxAttempts: 1}
		q := sh.queue(hanging, hanging, dueq.Task{Type: "a", ID: "next", Priority: -1})
		w, err := dueq.NewWorker(q, dueq.WorkerConfig{Concurrency: 1, Lease: time.Second})
		expect.Equal(t, "the error", err, nil)
		w.Handle("a", func(context.Context, *dueq.Attempt) error {
			<-t.Context().Done()
			return nil
		})
		stopped := make(chan error)
		go func() { stopped <- w.Run(t.Context()) }()
		t.Cleanup(func() { <-stopped })

		for !w.Stalled() || !strings.Contains(sh.ok("workers --json").stdout, "stalled") {
			expect.Equal(t, "the test's context", sh.ctx.Err(), nil)
			time.Sleep(50 * time.Millisecond)
		}
		sh.ok("workers --json").has("stalled", "true").has("abandoned", "2").has("running", "0")
		sh.ok("workers").prints("0/1, 2 abandoned, stalled").notes("restart it")
		sh.ok("doctor").prints("its handlers hang")
		sh.ok("explain a next").prints("No worker can run it")
	})
}
