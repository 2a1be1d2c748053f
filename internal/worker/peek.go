package worker

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// runPeeks peeks at every partition once in each PollInterval, and whenever peekNow is raised, until ctx ends.
func (r *runner) runPeeks(ctx context.Context) {
	var peeks sync.WaitGroup
	defer peeks.Wait()
	// The first wait is random, so that workers which start together do not all find the same unattended work.
	timer := time.NewTimer(rand.N(store.PollInterval))
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			timer.Reset(store.PollInterval)
		case <-r.peekNow:
		case <-ctx.Done():
			return
		}
		// A master that does not answer must not delay the next peek at the others.
		peeks.Go(func() { r.peekAll(ctx) })
	}
}

// peekFirst comes before the first call, so that the first slots go to the most urgent partition.
func (r *runner) peekFirst(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, reservationTimeout)
	defer cancel()
	r.peekAll(ctx)
}

func (r *runner) peekAll(ctx context.Context) {
	_ = r.services.Store.EachShard(ctx, func(partitions []int) error {
		r.peek(ctx, partitions)
		return nil
	})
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
