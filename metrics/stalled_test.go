package metrics_test

import (
	"context"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
)

func TestAStalledWorkerIsCounted(t *testing.T) {
	each(t, func(t *testing.T, r *rig, _ *redistest.Server) {
		r.has(page{"dueq_stalled_workers{shop,}": 0, "dueq_abandoned_handlers{shop,}": 0})
		for range 2 {
			r.enqueue(dueq.Task{Type: "index", Executor: "search", Timeout: time.Millisecond, MaxAttempts: 1})
		}
		r.work(dueq.WorkerConfig{Executor: "search", Concurrency: 1, Lease: time.Second}, "index", func(context.Context, *dueq.Attempt) error {
			<-t.Context().Done()
			return nil
		})
		r.awaits(page{
			"dueq_stalled_workers{shop,search}": 1, "dueq_abandoned_handlers{shop,search}": 2, "dueq_filled_slots{shop,search}": 0,
			"dueq_workers{shop,search}": 1, "dueq_stalled_workers{shop,}": 0,
		})
	})
}
