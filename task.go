package dueq

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/lane"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
	"github.com/dueq/dueq/policy"
)

const (
	// Forever is a Timeout, a Retention or a FailedRetention without end.
	Forever time.Duration = store.Forever
	// Discard is a Retention or a FailedRetention that drops a task's record as soon as it ends.
	Discard time.Duration = store.Discard
)

const (
	defaultTimeout     = 30 * time.Minute
	defaultMaxAttempts = 20
	maxPriority        = 2

	maxHeaderBytes = 16 << 10
)

// Ref names a task. It has no methods, since they would be promoted wherever it
// is embedded.
type Ref struct{ Type, ID, ShardKey string }

// Task describes work to register. Only Type is required.
//
// Names may be any UTF-8 without control characters: up to 128 bytes for Type
// and Executor, and 512 for ID, ShardKey and the keys of Mode and Policy.
type Task struct {
	// Type names the handler.
	Type string
	// ID is unique within Type and ShardKey. It is generated when empty.
	ID string
	// ShardKey spreads one type over the namespace's partitions. It is part of
	// the task's identity, and usually empty.
	ShardKey string

	// Payload is stored as msgpack, with json tags. Whatever encoding/json round-trips comes back equal.
	Payload any
	// Headers reach the handler as they are, up to 16 KiB in all.
	Headers map[string]string

	// RunAt is when the task is due, by Redis's clock.
	RunAt time.Time
	// Delay makes it due that long after its registration, in place of RunAt.
	// With neither it is due at once.
	Delay time.Duration

	// Timeout limits each attempt. The default is 30 minutes; see also Forever.
	Timeout time.Duration
	// MaxAttempts is how often the task may start before it fails. The default is 20.
	MaxAttempts int
	// Backoff is the wait before a retry. The default doubles from 1 s to 1 h, with jitter.
	Backoff policy.Backoff
	// Priority is from -2 to 2. Higher goes first.
	Priority int

	// Retention is how long the record is kept after the task's end, and so how
	// long its Ref is refused as a duplicate; see also Forever and Discard. The
	// default is 7 days, but of a type's tasks with generated IDs only the newest
	// 10,000 in each partition, and those that another task depends on, outlive
	// their first minute.
	Retention time.Duration
	// FailedRetention takes the place of Retention if the task ends as Failed. The
	// default is 30 days, or Retention if that is longer.
	FailedRetention time.Duration `json:",omitzero"`

	// Mode lets the registration merge into an earlier one, or update it.
	Mode Mode
	// Policy says what the task does when others of its lane are running.
	Policy policy.Execution
	// Executor sends the task only to workers with the same Executor.
	Executor string
	// IgnoreAfter ends the task as Ignored if it has not first started this long
	// after its due time, its release by its dependencies, or a Rerun.
	IgnoreAfter time.Duration
	// URL sends the task to any worker with HandleURLs, whatever its Type and
	// Executor. Its payload is then encoded as JSON, and its Headers must be valid in HTTP.
	URL string
	// DependsOn keeps the task Blocked until each of up to 10,000 others is Complete.
	DependsOn []Dependency
}

func (t *Task) ref() Ref { return Ref{t.Type, t.ID, t.ShardKey} }

// clone returns a copy that shares nothing with t but its Payload.
func (t *Task) clone() Task {
	copied := *t
	copied.Headers, copied.DependsOn = maps.Clone(t.Headers), slices.Clone(t.DependsOn)
	return copied
}

func (t *Task) validate() error {
	if err := cmp.Or(
		validate.NewRef(t.ref()), validate.Name("Executor", t.Executor), checkHeaders(t.Headers),
		validate.Time("RunAt", t.RunAt), t.checkMode(), t.checkPolicy(), t.checkURL(), t.checkDependencies(),
	); err != nil {
		return err
	}
	switch {
	case t.Delay != 0 && !t.RunAt.IsZero():
		return errs.Invalid("Delay", "RunAt is set too")
	case t.Delay < 0:
		return errs.Invalid("Delay", "%v is negative", t.Delay)
	case t.Timeout < 0:
		return errs.Invalid("Timeout", "%v is negative", t.Timeout)
	case t.IgnoreAfter < 0:
		return errs.Invalid("IgnoreAfter", "%v is negative", t.IgnoreAfter)
	case t.MaxAttempts < 0:
		return errs.Invalid("MaxAttempts", "%d is negative", t.MaxAttempts)
	case t.Priority < -maxPriority || t.Priority > maxPriority:
		return errs.Invalid("Priority", "%d is not between -2 and 2", t.Priority)
	case t.Retention < 0 && t.Retention != Discard:
		return errs.Invalid("Retention", "%v is negative", t.Retention)
	case t.FailedRetention < 0 && t.FailedRetention != Discard:
		return errs.Invalid("FailedRetention", "%v is negative", t.FailedRetention)
	}
	if err := t.Backoff.Validate(); err != nil {
		return errs.Invalid("Backoff", "%w", err)
	}
	return nil
}

func (t *Task) checkPolicy() error {
	if err := t.Policy.Validate(); err != nil {
		return errs.Invalid("Policy", "%w", err)
	}
	return validate.Key("Policy's key", lane.Sealed(t.Policy).Open().Key)
}

// settings returns those that scripts act on.
func (t *Task) settings() store.Settings {
	s := store.Settings{
		Type: t.Type, Executor: t.Executor, URL: t.URL != "", Priority: t.Priority,
		Retention: t.Retention, FailedRetention: t.FailedRetention, IgnoreAfter: t.IgnoreAfter,
	}
	if t.Policy != policy.Parallel() {
		rule := lane.Sealed(t.Policy).Open()
		s.SetLane(digest(t.Type, t.ShardKey, t.Executor, cmp.Or(rule.Key, t.URL)), rule)
	}
	return s
}

func checkHeaders(headers map[string]string) error {
	size := 0
	for name, value := range headers {
		if name == "" {
			return errs.Invalid("Headers", "a name is empty")
		}
		size += len(name) + len(value)
	}
	if size > maxHeaderBytes {
		return errs.TooLarge("Headers", maxHeaderBytes)
	}
	return nil
}
