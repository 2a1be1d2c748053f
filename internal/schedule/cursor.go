package schedule

import (
	"time"

	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/content"
	"github.com/dueq/dueq/internal/store"
)

const (
	// missedAfter is how late a tick may be before it counts as missed, and CatchUp decides whether it fires.
	missedAfter = time.Minute
	// clockSlack is how far Redis's clock may go back, as in a failover, without a schedule
	// being rewound. Waiting that long is better than firing ticks again.
	clockSlack = time.Minute
)

// A cursor says how far a schedule has come. It is stored in msgpack, so keep its fields' names.
type cursor struct {
	Paused bool
	// Last is the latest tick that has fired, and Next the first that has not. Each is zero if there is none.
	Last, Next time.Time
	// Kept are the tasks of the last tick that the next depends on. They stay pinned until that has fired.
	Kept []store.Ref
	// Skipped counts the missed ticks that have not fired. The first release drops it.
	Skipped int `json:",omitempty"`
}

func decodeCursor(stored string) (cur cursor, err error) {
	if err := content.Value(stored).Decode(&cur); err != nil {
		return cursor{}, err
	}
	return cur, nil
}

// saveIn adds the cursor, and the timer for its next tick, to a change of a schedule. A nil change stays nil.
func (cur *cursor) saveIn(change *store.ScheduleChange, stored *store.Schedule) (_ *store.ScheduleChange, err error) {
	if change != nil {
		cur.Last, cur.Next = cur.Last.UTC(), cur.Next.UTC()
		change.Of, change.Timer = stored, cur.Next
		if !cur.Next.IsZero() {
			// Timers fire in order, so a schedule that is behind would otherwise stay ahead of all the others.
			change.Timer = later(cur.Next, stored.ReadAt)
		}
		change.State, err = codec.Append(nil, cur, content.LargestLimit)
	}
	return change, err
}

// lastIsAhead reports whether a tick that is still in the future has fired.
func (cur *cursor) lastIsAhead(now time.Time) bool { return cur.Last.After(now.Add(clockSlack)) }

// isAhead reports whether a tick that is still in the future has fired or been skipped.
func (cur *cursor) isAhead(s *compiledSchedule, now time.Time) bool {
	coming := s.next(now.Add(clockSlack))
	return cur.lastIsAhead(now) || !cur.Paused && !coming.IsZero() && (cur.Next.IsZero() || cur.Next.After(coming))
}

// unpinKept releases the tasks that were kept for a tick which will not come.
func (m *Manager) unpinKept(cur *cursor, change *store.ScheduleChange) {
	for _, ref := range cur.Kept {
		change.Messages = append(change.Messages, m.store.PinMessage(ref, 0))
	}
	cur.Kept = nil
}

// repairClockJump returns the change that undoes what a jump of Redis's clock
// has done to a schedule, or nil if it needs none.
func (m *Manager) repairClockJump(s *compiledSchedule, cur *cursor, now time.Time) *store.ScheduleChange {
	switch {
	case cur.isAhead(s, now):
		change := &store.ScheduleChange{}
		m.rewind(s, cur, change, now)
		return change
	case !cur.Next.IsZero() && now.Sub(cur.Next) > missedAfter:
		// If a sweep failed to fire this tick while the clock was ahead, it
		// has left the timer in the future. Any change sets the timer again.
		return &store.ScheduleChange{Repeatable: true}
	}
	return nil
}

// rewind makes a schedule go on from now. The tasks that it has registered too early
// stay, and so their ticks will register duplicates.
func (m *Manager) rewind(s *compiledSchedule, cur *cursor, change *store.ScheduleChange, now time.Time) {
	m.log.Warn("dueq: a schedule is ahead of Redis's clock, and is rewound", "schedule", s.Name, "last", cur.Last, "next", cur.Next, "now", now)
	if cur.Last.After(now) {
		m.unpinKept(cur, change)
		cur.Last = s.previous(now.Add(time.Nanosecond))
	}
	// A tick that is already due must still fire.
	if !cur.Paused && (cur.Next.IsZero() || cur.Next.After(now)) {
		cur.Next = s.next(now)
	}
}
