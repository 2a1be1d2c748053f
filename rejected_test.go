package dueq_test

import (
	"context"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

func TestAnOutcomeThatRedisKeepsRejectingIsGivenUpAndItsTaskRecovered(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", Backoff: policy.Fixed(0)})
		raw := r.rawData()
		// Neither its result nor the failure that replaces it can be stored.
		pages := []string{"parts:r:10000000000", "parts:h:10000000000"}
		for _, page := range pages {
			raw.do("set", page, "of the wrong type")
		}
		r.work(dueq.WorkerConfig{Lease: time.Second}, func(_ context.Context, a *dueq.Attempt) error {
			if a.Number == 1 {
				return a.SetResult("done")
			}
			return nil
		}, "job")

		expect.Equal(r.t, "ran again", r.await(ref, dueq.Complete).Attempts > 1, true)
		for _, page := range pages {
			raw.do("del", page)
		}
	})
}
