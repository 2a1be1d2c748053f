package schedule

import (
	"context"
	"time"

	"github.com/dueq/dueq/internal/callback"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

// Backfill fires a past tick, as dueq.Queue.FireSchedule describes.
func (m *Manager) Backfill(ctx context.Context, name string, at time.Time) (err error) {
	if fault := <-callback.Isolate(func() { err = m.backfill(ctx, name, at) }); fault != nil {
		return prepareFault(fault)
	}
	return err
}

// backfill first fires the overdue ticks before at, as many at a time as one script takes.
func (m *Manager) backfill(ctx context.Context, name string, at time.Time) error {
	for behind := true; behind; {
		var f Firing
		err := m.moveCursor(ctx, name, func(s *compiledSchedule, cur *cursor, now time.Time) (_ *store.ScheduleChange, err error) {
			if err := s.validatePastTick(at, now); err != nil {
				return nil, err
			}
			change := &store.ScheduleChange{}
			next := s.skipMissed(cur.Next, now)
			if behind = !next.IsZero() && next.Before(at); behind {
				cur.Next = next
				f, err = m.addTicksUntil(ctx, change, s, cur, at.Add(-time.Nanosecond), callback.Watchdog{})
			} else {
				f, err = m.addPastTick(ctx, change, s, cur, at)
			}
			return change, err
		})
		if err != nil {
			return err
		}
		m.Unpin(ctx, name, f)
	}
	return nil
}

// addPastTick adds a backfill to a change. The schedule must have no earlier tick left to fire.
func (m *Manager) addPastTick(ctx context.Context, change *store.ScheduleChange, s *compiledSchedule, cur *cursor, at time.Time) (f Firing, err error) {
	tk := tick{at: s.inZone(at), previous: s.previous(at), kept: cur.Kept, backfill: true, superseded: !at.After(cur.Last)}
	// The tasks to look for may still be in the mailbox, if this tick has fired or depends on the previous one.
	if tk.superseded || len(s.previousTickTargets()) > 0 {
		tk.keptDelivered = m.deliverEarlierTicks(ctx, s)
	}
	if overdue := !cur.Next.IsZero() && !at.Before(cur.Next); overdue {
		tk.previous, cur.Next = cur.Last, s.next(at)
		err = m.findPrevious(ctx, s, &tk)
	} else {
		err = m.findUnkept(ctx, s, &tk)
	}
	if err == nil {
		tk.found, err = m.findTick(ctx, s, at, s.namedTasks())
	}
	if err != nil {
		return f, err
	}
	if f, err = m.addTick(ctx, change, s, tk, callback.Watchdog{}); !tk.superseded {
		m.advance(cur, change, at, &f)
	}
	return f, err
}

func (c *compiledSchedule) validatePastTick(at, now time.Time) error {
	switch err := validate.Time("tick", at); {
	case err != nil:
		return err
	case !c.isTick(at):
		return errs.Invalid("tick", "%s is no tick of %q in %v", at.Format(time.RFC3339Nano), c.Cron, c.Location)
	case at.After(now):
		return errs.Invalid("tick", "%s is yet to come", at.Format(time.RFC3339))
	}
	return nil
}
