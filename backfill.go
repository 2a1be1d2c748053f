package dueq

import (
	"context"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

// FireSchedule registers the tasks of a past tick of a schedule now, to fill a gap.
// Those that exist are duplicates, and stay as they are, also if they were registered
// while the schedule had another Location.
//
// If no later tick has fired, this one becomes the last, and so the next one's dependencies
// on the previous tick mean it. Its own mean the tick before by the cron expression, and are
// met if that has no such task; so fill gaps in order. Only a task that the schedule keeps
// for its next tick is waited for in any case.
//
// An overdue tick, from [ScheduleStatus.Next] on, fires in its turn and not again: the overdue
// ticks before it first fire or are skipped, as CatchUp says, it follows the last that has
// fired, and the schedule goes on after it. For any other tick, Next does not change.
func (q *Queue) FireSchedule(ctx context.Context, name string, at time.Time) error {
	var err error
	if fault := <-isolate(func() { err = q.backfill(ctx, name, at) }); fault != nil {
		err = prepareFault(fault)
	}
	return errs.WrapSchedule("fire", name, err)
}

// backfill fires the overdue ticks before at, a script's worth at a time, and then at itself.
func (q *Queue) backfill(ctx context.Context, name string, at time.Time) error {
	for behind := true; behind; {
		var f firing
		err := q.editSchedule(ctx, name, func(p *plan, state *tickState, now time.Time) (_ *store.ScheduleChange, err error) {
			if err := p.checkPastTick(at, now); err != nil {
				return nil, err
			}
			change := &store.ScheduleChange{}
			next := p.skipMissed(state.Next, now)
			if behind = !next.IsZero() && next.Before(at); behind {
				state.Next = next
				f, err = q.addTicksThrough(ctx, change, p, state, at.Add(-time.Nanosecond), watchdog{})
			} else {
				f, err = q.addPastTick(ctx, change, p, state, at)
			}
			return change, err
		})
		if err != nil {
			return err
		}
		q.unpinTick(ctx, name, &f)
	}
	return nil
}

// addPastTick adds a backfill to a change. The schedule must have no earlier tick left to fire.
func (q *Queue) addPastTick(ctx context.Context, change *store.ScheduleChange, p *plan, state *tickState, at time.Time) (f firing, err error) {
	k := tick{at: p.local(at), previous: p.cron.Prev(p.local(at)), kept: state.Kept, backfill: true, old: !at.After(state.Last)}
	// The tasks that it looks for may still be in the outbox, if this tick has fired or needs the one before.
	if k.old || len(p.previousTickTargets()) > 0 {
		k.arrived = q.deliverTicks(ctx, p)
	}
	if overdue := !state.Next.IsZero() && !at.Before(state.Next); overdue {
		k.previous, state.Next = state.Last, p.next(at)
		err = q.findPrevious(ctx, p, &k)
	} else {
		err = q.findUnkept(ctx, p, &k)
	}
	if err == nil {
		k.stored, err = q.findTick(ctx, p, at, p.namedTasks())
	}
	if err != nil {
		return f, err
	}
	if f, err = q.addTick(ctx, change, p, k, watchdog{}); !k.old {
		q.advance(state, change, at, &f)
	}
	return f, err
}

func (p *plan) checkPastTick(at, now time.Time) error {
	switch err := validate.Time("tick", at); {
	case err != nil:
		return err
	case !p.hasTick(at):
		return errs.Invalid("tick", "%s is no tick of %q in %v", at.Format(time.RFC3339Nano), p.Cron, p.Location)
	case at.After(now):
		return errs.Invalid("tick", "%s is yet to come", at.Format(time.RFC3339))
	}
	return nil
}
