package compensate

import (
	"context"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/schedule"
	"github.com/dueq/dueq/internal/store"
)

const (
	// sweepPause separates two sweeps, so that a steady stream of timers is fired in batches.
	sweepPause = 20 * time.Millisecond
	// behindInterval is how often a loop that is behind sweeps, to tell Redis so.
	behindInterval = 500 * time.Millisecond
	// warnBehind is how far behind it must be to log that.
	warnBehind = 10 * time.Second
	// concurrentRounds lets one round of schedules use Redis while another waits for the network or for Config.Prepare.
	concurrentRounds = 3
	// maxPendingPins is how many rounds may wait to be unpinned. The pins of further ones run out.
	maxPendingPins = 1000
)

// RunLoop is one partition's compensation loop, for the worker with a name. It sweeps whenever the alarm
// rings. The worker sets that from the answers to its own calls, so an idle loop makes no call.
//
// It returns once stop has ended. A sweep or a round that is under way then goes on until ctx ends.
func (c *Compensator) RunLoop(ctx, stop context.Context, partition int, worker string, alarm *async.Alarm) {
	s := c.newSweeper(partition, worker)

	// Unpinning waits for the mailboxes, which must not hold up ticks.
	pins := make(chan schedule.Pins, maxPendingPins)
	var unpinning, rounds sync.WaitGroup
	unpinning.Go(func() {
		for p := range pins {
			c.schedules.Unpin(ctx, p)
		}
	})
	for range concurrentRounds {
		rounds.Go(func() { s.runRounds(ctx, stop, alarm, pins) })
	}
	s.runSweeps(ctx, stop, alarm)
	// If this fails, their timers come up again a few seconds later.
	_ = c.store.HandBackSchedules(ctx, partition, s.due.drop())
	rounds.Wait()
	close(pins)
	unpinning.Wait()
}

func (s *sweeper) runSweeps(ctx, stop context.Context, alarm *async.Alarm) {
	var warnings async.LogLimiter
	for async.Sleep(stop, sweepPause) == nil && s.awaitAlarm(stop, alarm) {
		if behind := s.due.behind(); behind > warnBehind && warnings.Allow() {
			s.log.Warn("dueq: ticks are late, because schedules come due faster than they fire; check how long Config.Prepare takes",
				"partition", s.partition, "waited", behind.Round(time.Second))
		}
		for more := true; more && stop.Err() == nil; {
			swept, err := s.sweep(ctx, &Report{})
			if err != nil {
				s.pauseAfter(stop, err)
				break
			}
			if more = swept.More; !more {
				alarm.Set(swept.NextTimer)
			}
		}
	}
}

// awaitAlarm waits until a sweep is due, which it also is if Redis must be told that schedules are waiting.
func (s *sweeper) awaitAlarm(stop context.Context, alarm *async.Alarm) bool {
	for !s.due.isIdle() {
		select {
		case <-alarm.Rung:
			return true
		case <-stop.Done():
			return false
		case <-time.After(behindInterval):
			if s.due.behind() > 0 {
				return true
			}
		}
	}
	return alarm.Rung.Await(stop)
}

func (s *sweeper) runRounds(ctx, stop context.Context, alarm *async.Alarm, pins chan<- schedule.Pins) {
	for stop.Err() == nil && s.due.hasWork.Await(stop) {
		round, err := s.fire(ctx, false)
		for _, fault := range round.Faults {
			s.schedules.LogFireError(fault)
		}
		if round.HasMore {
			alarm.Set(0)
		}
		if !round.Pins.IsEmpty() {
			select {
			case pins <- round.Pins:
			default:
			}
		}
		if err != nil {
			s.pauseAfter(stop, err)
		}
	}
}

// goesOn reports whether a loop will try again. Closing the store fails calls a moment before it ends stop.
func (c *Compensator) goesOn(stop context.Context) bool {
	return stop.Err() == nil && c.store.Err() == nil
}

func (s *sweeper) pauseAfter(stop context.Context, err error) {
	if s.goesOn(stop) {
		s.log.Warn("dueq: the compensation loop failed, and will try again", "partition", s.partition, "error", err)
		_ = async.Sleep(stop, store.PollInterval)
	}
}
