package acceptance

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

func TestPurgeWhileAnOperatorWatchesTravelsInSmallCalls(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	const n = 200_000
	r := newRig(t, redistest.Target(t), dueq.Config{})
	for range n / 10_000 {
		r.enqueueAll(slices.Repeat([]dueq.Task{{Type: "job"}}, 10_000)...)
	}

	remote := r.boundedCalls()
	purging, stop := context.WithCancel(r.ctx)
	var operator sync.WaitGroup
	operator.Go(func() {
		for left := n; purging.Err() == nil; {
			stats, err := remote.Stats(r.ctx)
			if err != nil || stats.Waiting > left {
				t.Errorf("Stats = %v, %v, after it had shown %d tasks", stats, err, left)
				return
			}
			left = stats.Waiting
			for _, err := range remote.List(r.ctx, dueq.Filter{State: dueq.Waiting}) {
				if err != nil {
					t.Error(err)
				}
				break
			}
		}
	})
	deleted, err := remote.DeleteMany(r.ctx, dueq.Filter{})
	stop()
	operator.Wait()
	r.ok(err)
	expect.Equal(t, "deleted", deleted, n)
	expect.Equal(t, "tasks left", r.count(dueq.Filter{}), 0)
}
