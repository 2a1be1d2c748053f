package dueq

import (
	"time"

	"github.com/dueq/dueq/internal/register"
	"github.com/dueq/dueq/internal/store"
)

// Mode says how a registration joins an earlier one that is the same: one with
// the same Type, ShardKey, Executor, URL, lane and key. It is a comparable value.
// With the zero value, every registration is a task.
//
// With a Mode the ID is generated, and the Receipt names the task that will run.
// A registration that arrives after its task has started makes a successor.
type Mode struct{ mode register.Mode }

// Merge folds registrations with equal payloads into one task, which has the
// settings of the first and is due a window after it. Map order and integer
// width do not matter. A RunAt is part of the key, and can only make the task
// later; a Delay is invalid.
func Merge(window time.Duration) Mode { return Mode{register.Mode{Kind: store.Merge, Window: window}} }

// MergeBy is Merge with the caller's key. The task collects the distinct
// payloads, in order, for [Attempt.DecodeAll]. At 1,000 of them, or at the size
// limit of a payload, it falls due and the next registration opens a new one.
func MergeBy(key string, window time.Duration) Mode {
	return Mode{register.Mode{Kind: store.Collect, Key: key, Window: window}}
}

// Update replaces the payload, settings and due time of the key's Waiting task,
// and clears its attempts and checkpoint. If there is none, it adds one. With a
// Delay it is a debounce.
//
// Old data never overwrites new: a successor starts only after its predecessor
// has ended, a task with a successor is Canceled instead of being retried, and
// Rerun takes only a key's newest task.
func Update(key string) Mode { return Mode{register.Mode{Kind: store.Update, Key: key}} }

// Within caps the total wait of an Update: its task is due at most d after the
// first registration that it stands for.
func (m Mode) Within(d time.Duration) Mode {
	m.mode.Within = d
	return m
}

// String returns a form such as `merge(5s)`, `mergeby("acme",5s)` or
// `update("acme").within(1m)`. It is empty for the zero value.
func (m Mode) String() string { return m.mode.String() }

// MarshalText returns the same text as String. A Mode that is not valid is an error.
func (m Mode) MarshalText() ([]byte, error) { return m.mode.MarshalText() }

// UnmarshalText reads what MarshalText writes, in any letter case and with spaces
// around its parts. It accepts only a valid Mode, and otherwise leaves m unchanged.
func (m *Mode) UnmarshalText(text []byte) error { return m.mode.UnmarshalText(text) }
