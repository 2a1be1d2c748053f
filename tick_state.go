package dueq

import (
	"time"

	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/store"
)

// clockSlack is how far Redis's clock may go back, as in a failover, without a schedule
// being rewound. Waiting that long is better than firing ticks again.
const clockSlack = time.Minute

// tickState is how far a schedule has come.
type tickState struct {
	Paused     bool
	Last, Next time.Time
	// Kept are the tasks of the last tick that are pinned for the next.
	Kept []Ref
}

func decodeTickState(stored string) (state tickState, err error) {
	if err := value(stored).decode(&state); err != nil {
		return tickState{}, err
	}
	return state, nil
}

// change adds the state, and the timer that goes with it, to a change. Nil is no change.
func (s *tickState) change(c *store.ScheduleChange) (_ *store.ScheduleChange, err error) {
	if c != nil {
		s.Last, s.Next = s.Last.UTC(), s.Next.UTC()
		c.Timer = s.Next
		c.State, err = codec.Append(nil, s, largestMaxValue)
	}
	return c, err
}

// advance makes a tick the schedule's last, and lets go of what was kept for it.
func (q *Queue) advance(state *tickState, change *store.ScheduleChange, at time.Time, f *firing) {
	for _, ref := range state.Kept {
		change.Messages = append(change.Messages, q.store.PinMessage(store.Ref(ref), store.PinSpan))
		f.pinned = append(f.pinned, store.Ref(ref))
	}
	state.Last, state.Kept = at, f.kept
}

// unpinKept lets go of what was kept for a tick that will not come.
func (q *Queue) unpinKept(state *tickState, change *store.ScheduleChange) {
	for _, ref := range state.Kept {
		change.Messages = append(change.Messages, q.store.PinMessage(store.Ref(ref), 0))
	}
	state.Kept = nil
}

// lastIsAhead reports whether a tick has fired that is yet to come.
func (s *tickState) lastIsAhead(now time.Time) bool {
	return s.Last.After(now.Add(clockSlack))
}

// isAhead reports whether a tick has fired or been skipped that is yet to come.
func (s *tickState) isAhead(p *plan, now time.Time) bool {
	coming := p.next(now.Add(clockSlack))
	return s.lastIsAhead(now) || !s.Paused && !coming.IsZero() && (s.Next.IsZero() || s.Next.After(coming))
}

// mendClock returns the change that undoes what a jump of Redis's clock has done to a
// schedule, or nil if it needs none.
func (q *Queue) mendClock(p *plan, state *tickState, now time.Time) *store.ScheduleChange {
	switch {
	case state.isAhead(p, now):
		change := &store.ScheduleChange{}
		q.rewind(p, state, change, now)
		return change
	case !state.Next.IsZero() && now.Sub(state.Next) > missedAfter:
		// A sweep that failed to fire this tick while the clock was ahead has left the
		// timer in the future. Any change sets the timer again.
		return &store.ScheduleChange{Repeatable: true}
	}
	return nil
}

// rewind makes a schedule go on from now. The tasks that it has registered too early stay,
// and are duplicates when their ticks come.
func (q *Queue) rewind(p *plan, state *tickState, change *store.ScheduleChange, now time.Time) {
	q.log.Warn("dueq: a schedule is ahead of Redis's clock, and is rewound", "schedule", p.Name, "last", state.Last, "next", state.Next, "now", now)
	if state.Last.After(now) {
		q.unpinKept(state, change)
		state.Last = p.cron.Prev(p.local(now).Add(time.Nanosecond))
	}
	// A tick that is due is still owed.
	if !state.Paused && (state.Next.IsZero() || state.Next.After(now)) {
		state.Next = p.next(now)
	}
}
