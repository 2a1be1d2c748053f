package compensate

import (
	"context"
	"errors"

	"github.com/dueq/dueq/internal/store"
)

// A sweeper holds the options and the report of one caller of sweep, RunLoop or RunOnce. One
// goroutine owns it.
type sweeper struct {
	report Report
	worker string
	// waitForPrepare waits for a slow Config.Prepare, instead of leaving the tick to fire in the
	// background. RunOnce needs this, since its context may end as soon as it returns.
	waitForPrepare bool
	// onFireError is called for a schedule that cannot fire. The sweep goes on,
	// and the schedule's timer brings it up again.
	onFireError func(error)
	// cleanUp runs work that can wait, and that may be dropped.
	cleanUp func(func())
}

// sweep makes one bounded step in one partition.
func (c *Compensator) sweep(ctx context.Context, partition int, s *sweeper) (store.SweepResult, error) {
	swept, err := c.store.Sweep(ctx, partition, TakeoverLease, s.worker)
	if err != nil {
		return swept, err
	}
	s.report.add(Report{Trimmed: swept.Trimmed, Ignored: swept.Ignored, Damaged: swept.Damaged})
	c.recorder.RecordDamaged(swept.Damaged)

	recoverErr := c.recoverTasks(ctx, swept.Expired, &s.report)
	for _, name := range swept.DueSchedules {
		fired, err := c.schedules.FireDue(ctx, name, s.waitForPrepare)
		s.report.Fired += fired.Ticks
		switch {
		case err == nil:
			if fired.HasPins() {
				s.cleanUp(func() { c.schedules.Unpin(ctx, name, fired) })
			}
		case store.IsOutage(err) || ctx.Err() != nil:
			return swept, errors.Join(recoverErr, err)
		default:
			s.onFireError(err)
		}
	}
	return swept, recoverErr
}

// hasMore reports whether a sweep should be followed by another at once.
// A schedule that has just fired may have more ticks to catch up on.
func hasMore(swept store.SweepResult) bool { return swept.More || len(swept.DueSchedules) > 0 }
