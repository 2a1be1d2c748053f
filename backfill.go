package dueq

import (
	"context"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// FireSchedule registers the tasks of a past tick of a schedule now, to fill a gap.
// Those that exist are duplicates, and stay as they are, also if they were registered
// while the schedule had another Location.
//
// The time of the schedule's next tick does not change. If no later tick has fired, this
// one becomes the last, and so the next one's dependencies on the previous tick mean it.
//
// Its own dependency on the previous tick means the one before by the cron expression,
// and is met if that has no such task; so fill gaps in order. Only a task that the
// schedule keeps for its next tick is waited for in any case.
func (q *Queue) FireSchedule(ctx context.Context, name string, at time.Time) error {
	var f firing
	err := q.editSchedule(ctx, name, func(p *plan, state *tickState, now time.Time) (*store.ScheduleChange, error) {
		if err := p.checkPastTick(at, now); err != nil {
			return nil, err
		}
		// A tick that is still owed becomes the last once the schedule has fired or skipped it.
		owed := !state.Next.IsZero() && !at.Before(state.Next)
		k := tick{at: p.local(at), previous: p.cron.Prev(p.local(at)), kept: state.Kept, backfill: true, old: owed || !at.After(state.Last)}
		// The tasks that it looks for may still be in the outbox, if this tick has fired or needs the one before.
		if !at.After(later(state.Last, state.Backfilled)) || len(p.previousTickTargets()) > 0 {
			k.arrived = q.deliverTicks(ctx, p)
		}
		err := q.findUnkept(ctx, p, &k)
		if err == nil {
			k.stored, err = q.findTick(ctx, p, at, p.namedTasks())
		}
		if err != nil {
			return nil, err
		}
		change := &store.ScheduleChange{}
		prepare := func(t *Task) *Task { return q.prepare(ctx, t) }
		if fault := <-isolate(func() { f, err = q.addTick(ctx, change, p, k, prepare) }); fault != nil {
			return nil, prepareFault(fault)
		}
		if owed {
			state.Backfilled = later(state.Backfilled, at)
		} else if !k.old {
			q.advance(state, change, at, &f)
		}
		return change, err
	})
	if err == nil {
		q.unpinTick(ctx, name, &f)
	}
	return scheduleFailure("fire", name, err)
}

func (p *plan) checkPastTick(at, now time.Time) error {
	switch err := checkTime("tick", at); {
	case err != nil:
		return err
	case !p.hasTick(at):
		return invalid("tick", "%s is no tick of %q in %v", at.Format(time.RFC3339Nano), p.Cron, p.Location)
	case at.After(now):
		return invalid("tick", "%s is yet to come", at.Format(time.RFC3339))
	}
	return nil
}
