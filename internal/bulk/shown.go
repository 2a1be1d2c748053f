package bulk

import (
	"slices"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// Shown is what an operator saw before agreeing to an operation, which then takes no other task. On a busy queue
// the count is out of date at once, so asking again whenever it has changed would never end.
//
// A list of the tasks would cost as much as the operation. So each task's own times decide whether it matched then. They do
// not record everything, such as an edit or a snooze, and Count limits what those can add. The zero value sets no limit.
type Shown struct {
	// At is when the tasks were counted, by Redis's clock.
	At time.Time
	// Count is the most tasks that may be changed.
	Count int
}

// IsZero reports whether nothing was shown, so that an operation has no limit.
func (s Shown) IsZero() bool { return s.At.IsZero() }

// Includes reports whether a task, read with its History, is still the one that was shown by its name.
func (s Shown) Includes(t *store.Task) bool {
	return s.IsZero() || stateAt(t, t.Failures(), s.At) != store.Absent
}

// room returns how many of some more targets the operation may change.
func (op *operation) room(targets int) int {
	if op.shown.IsZero() {
		return targets
	}
	return min(targets, op.shown.Count-op.tally.Changed)
}

// wasShown reports whether a task that matches now also did when the tasks were counted.
func (op *operation) wasShown(t *store.Task) bool {
	if op.shown.IsZero() {
		return true
	}
	at, failures, then := op.shown.At, t.Failures(), op.filter.SummaryOf(t)
	then.State, then.LastError = stateAt(t, failures, at), ""
	for _, f := range failures {
		if !f.Ended.After(at) {
			then.LastError = f.Error
		}
	}
	return slices.Contains(op.states, then.State) && op.filter.MatchesSummary(then)
}

// stateAt returns the public state that a task had at a recent time. It returns Absent for a task that has since been
// registered, ended, or rerun. So it does for one that has been released, because its record is like that of a rerun.
func stateAt(t *store.Task, failures []store.Failure, at time.Time) store.State {
	ranThen := func(f store.Failure) bool { return !f.Started.After(at) && f.Ended.After(at) }
	switch {
	case t.Created.After(at), t.State.Ended() && t.At.After(at):
		return store.Absent
	case t.State.Ended():
		return t.State
	case t.ReadmittedAt.After(at):
		return store.Absent
	case slices.ContainsFunc(failures, ranThen):
		return store.Running
	case t.Started.After(at):
		return store.Waiting
	case t.State == store.Blocked && t.Awaiting && t.At.After(at) && !t.At.After(t.ReadAt):
		return store.Running
	}
	return t.State.Public()
}

// needed returns the attachments that excludes reads.
func (op *operation) needed() store.Attachment {
	if op.shown.IsZero() {
		return op.filter.Attachments()
	}
	return store.History
}
