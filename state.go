package dueq

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// State is where a task is in its life. In a Filter, the zero value matches all.
type State uint8

// The states of a task.
const (
	// Waiting is a task that will run: when it is due, and a worker has a slot.
	Waiting State = iota + 1
	// Blocked is a task that waits for its dependencies.
	Blocked
	// Running is a task that a worker has claimed.
	Running
	// Complete is a task whose handler returned nil, or that was marked so.
	Complete
	// Failed is a task that is out of attempts, failed permanently, or is damaged.
	Failed
	// Canceled is a task that was told not to run, or to stop.
	Canceled
	// Ignored is a task that its own settings ended before it ran.
	Ignored
)

var (
	// storedStates and stateNames are indexed by State.
	storedStates = append([]store.State{store.Absent}, store.PublicStates...)
	stateNames   = namesOf(storedStates)
)

func namesOf(states []store.State) []string {
	names := make([]string, len(states))
	for i, state := range states {
		names[i] = state.String()
	}
	return names
}

func stateOf(stored store.State) State {
	return State(max(slices.Index(storedStates, stored.Public()), 0))
}

// Ended says whether a task in this state is over.
func (s State) Ended() bool { return s >= Complete && s <= Ignored }

// String returns the state in lower case.
func (s State) String() string { return nameOf(stateNames, s) }

// MarshalText returns what String does.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state in any letter case.
func (s *State) UnmarshalText(text []byte) error { return parseName(stateNames, "State", text, s) }

func nameOf[T ~uint8](names []string, v T) string {
	if int(v) < len(names) {
		return names[v]
	}
	return fmt.Sprintf("%T(%d)", v, v)
}

func parseName[T ~uint8](names []string, field string, text []byte, v *T) error {
	i := slices.Index(names, strings.ToLower(strings.TrimSpace(string(text))))
	if i < 0 {
		return fmt.Errorf("dueq: %w", errs.Invalid(field, "%.40q is none of %s", text, strings.Join(names[1:], ", ")))
	}
	*v = T(i)
	return nil
}

// Cause says why a task is in its State. It is empty where there is nothing to add.
type Cause string

// The causes of a Waiting task.
const (
	// CauseScheduled is a task that is not due yet.
	CauseScheduled Cause = "scheduled"
	// CauseDue is a task that only lacks a worker with a free slot.
	CauseDue Cause = "due"
	// CauseRetrying is a task whose last attempt failed.
	CauseRetrying Cause = "retrying"
	// CauseSnoozed is a task whose handler asked to run again later.
	CauseSnoozed Cause = "snoozed"
	// CausePaused is a task in a paused Scope.
	CausePaused Cause = "paused"
	// CauseLane is a task that is due, and that its Policy holds back.
	CauseLane Cause = "lane"
	// CausePredecessor is a task that waits for an older Update of its key to end.
	CausePredecessor Cause = "predecessor"
)

// CauseDependency is the cause of every Blocked task.
const CauseDependency Cause = "dependency"

// The causes of a task that has ended, or is Running and has been told to stop.
const (
	// CauseMarked is a task that MarkComplete ended.
	CauseMarked Cause = "marked"
	// CauseExhausted is a task whose last attempt failed.
	CauseExhausted Cause = "exhausted"
	// CauseLost is a task whose worker was lost during its last attempt.
	CauseLost Cause = "lost"
	// CausePermanent is a task whose handler returned a Permanent error.
	CausePermanent Cause = "permanent"
	// CauseDamaged is a task whose stored data is unreadable.
	CauseDamaged Cause = "damaged"
	// CauseCanceled is a task that Cancel was called for.
	CauseCanceled Cause = "canceled"
	// CauseSuperseded is a task that a newer one has replaced, by Update or CancelRunning.
	CauseSuperseded Cause = "superseded"
	// CauseTaken is a task that IgnoreIfRunning ended, because its lane was taken.
	CauseTaken Cause = "taken"
	// CauseExpired is a task that did not start within its IgnoreAfter.
	CauseExpired Cause = "expired"
)
