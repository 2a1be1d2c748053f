package dashboard_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
)

func TestAStalledWorkerIsShown(t *testing.T) {
	each(t, func(s *site) {
		s.enqueueN(2, dueq.Task{Type: "roast", Timeout: time.Millisecond, MaxAttempts: 1})
		w, err := dueq.NewWorker(s.Queue, dueq.WorkerConfig{Concurrency: 1, Lease: time.Second})
		s.ok(err)
		w.Handle("roast", func(context.Context, *dueq.Attempt) error {
			<-s.t.Context().Done()
			return nil
		})
		s.run(w.Run)
		s.until("the worker has stalled", w.Stalled)
		s.until("the page says so", func() bool { return strings.Contains(textOf(s.get("workers").html), "1 stalled worker") })
		s.get("workers").says("2 abandoned handlers", "restarted")
	})
}
