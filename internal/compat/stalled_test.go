package compat

import (
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

func TestTheReleaseReadsThePresenceOfAStalledWorker(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.new.start(dueq.WorkerConfig{Concurrency: 1, Lease: time.Second})
	for _, id := range []string{"1", "2"} {
		n.new.nextIs(n.old.enqueue(job(id), func(t *dueq.Task) { t.Timeout, t.MaxAttempts = time.Millisecond, 1 }))
	}
	until(t, "the worker has stalled", func() bool {
		workers := ask[[]dueq.WorkerStatus](n.new, "Workers")
		return len(workers) == 1 && workers[0].Stalled && workers[0].Abandoned == 2
	})
	expect.Equal(t, "the workers that the release sees", len(ask[[]any](n.old, "Workers")), 1)
	n.expectAgreement("Workers")
}
