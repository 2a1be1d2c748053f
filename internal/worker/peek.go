package worker

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/store"
)

// runPeeks peeks at every partition once in each PollInterval, until ctx ends.
func (r *runner) runPeeks(ctx context.Context) {
	// Workers that start together must not all find the same unattended work.
	if async.Sleep(ctx, rand.N(store.PollInterval)) != nil {
		return
	}
	var peeks sync.WaitGroup
	defer peeks.Wait()
	ticker := time.NewTicker(store.PollInterval)
	defer ticker.Stop()
	for {
		// A master that does not answer must not delay the next peek at the others.
		peeks.Go(func() {
			_ = r.services.Store.EachShard(ctx, func(partitions []int) error {
				r.peek(ctx, partitions)
				return nil
			})
		})
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (r *runner) peek(ctx context.Context, partitions []int) {
	handlers := r.handlers()
	class := handlers.class(r.cfg.Executor)
	sightings, err := r.services.Store.Peek(ctx, partitions, store.Peeker{
		Name: r.name, Class: class, Takes: func(q store.ReadyQueue) bool { return handlers.takesQueue(q, class.Executor) },
	})
	if ctx.Err() != nil {
		return
	}
	r.state.update(func(p *planner) {
		for i, partition := range partitions {
			if err != nil {
				// An exchange follows redirects, outlasts outages and logs what is wrong.
				p.summon(partition, time.Now(), 0)
			} else {
				p.peeked(partition, sightings[i], time.Now())
			}
		}
	})
}
