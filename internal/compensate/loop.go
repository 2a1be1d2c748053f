package compensate

import (
	"context"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/store"
)

const (
	// sweepPause separates two sweeps, so that a steady stream of timers is fired in batches.
	sweepPause = 20 * time.Millisecond
	// maxPendingCleanUps is how many clean-ups may wait. Further ones are dropped, and their pins run out.
	maxPendingCleanUps = 1000
)

// RunLoop is one partition's compensation loop. It sweeps whenever the alarm rings. The worker sets
// that from the answers to its own calls, so an idle loop makes no call.
//
// It returns once stop has ended. A sweep that is under way then goes on until ctx ends.
func (c *Compensator) RunLoop(ctx, stop context.Context, partition int, worker string, alarm *async.Alarm) {
	// A clean-up waits for the mailboxes, which must not hold up ticks and recovery.
	cleanUps := make(chan func(), maxPendingCleanUps)
	var cleaner sync.WaitGroup
	defer cleaner.Wait()
	defer close(cleanUps)
	cleaner.Go(func() {
		for work := range cleanUps {
			work()
		}
	})
	s := &sweeper{worker: worker, onFireError: c.schedules.LogFireError, cleanUp: func(work func()) {
		select {
		case cleanUps <- work:
		default:
		}
	}}

	for async.Sleep(stop, sweepPause) == nil {
		select {
		case <-alarm.Rung:
		case <-stop.Done():
			return
		}
		nextTimer, err := c.sweepAll(ctx, stop, partition, s)
		if err != nil && stop.Err() == nil {
			c.log.Warn("dueq: the compensation loop failed, and will try again", "partition", partition, "error", err)
			_ = async.Sleep(stop, store.PollInterval)
		}
		alarm.Set(nextTimer)
	}
}

func (c *Compensator) sweepAll(ctx, stop context.Context, partition int, s *sweeper) (nextTimer time.Duration, _ error) {
	for {
		swept, err := c.sweep(ctx, partition, s)
		if err != nil {
			return async.Never, err
		}
		if !hasMore(swept) || stop.Err() != nil {
			return swept.NextTimer, nil
		}
	}
}
