package dueq

import (
	"cmp"
	"time"

	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/errs"
)

// A storedTask is a Task that is kept outside Redis until it is registered. It is a type of its
// own, so that a change to Task cannot change what is stored.
type storedTask struct {
	Type            string             `msgpack:"type"`
	ID              string             `msgpack:"id,omitempty"`
	ShardKey        string             `msgpack:"shard_key,omitempty"`
	Payload         []byte             `msgpack:"payload"` // encoded
	Headers         map[string]string  `msgpack:"headers,omitempty"`
	RunAt           time.Time          `msgpack:"run_at,omitzero"`
	Delay           time.Duration      `msgpack:"delay,omitempty"`
	Timeout         time.Duration      `msgpack:"timeout,omitempty"`
	MaxAttempts     int                `msgpack:"max_attempts,omitempty"`
	Backoff         string             `msgpack:"backoff,omitempty"`
	Priority        int                `msgpack:"priority,omitempty"`
	Retention       time.Duration      `msgpack:"retention,omitempty"`
	FailedRetention time.Duration      `msgpack:"failed_retention,omitempty"`
	Mode            string             `msgpack:"mode,omitempty"`
	Policy          string             `msgpack:"policy,omitempty"`
	Executor        string             `msgpack:"executor,omitempty"`
	IgnoreAfter     time.Duration      `msgpack:"ignore_after,omitempty"`
	URL             string             `msgpack:"url,omitempty"`
	DependsOn       []storedDependency `msgpack:"depends_on,omitempty"`
}

type storedDependency struct {
	Type       string `msgpack:"type"`
	ID         string `msgpack:"id"`
	ShardKey   string `msgpack:"shard_key,omitempty"`
	IfExists   bool   `msgpack:"if_exists,omitempty"`
	AnyOutcome bool   `msgpack:"any_outcome,omitempty"`
}

// newStoredTask takes a valid task, and its encoded payload.
func newStoredTask(t *Task, payload []byte) storedTask {
	backoff, _ := t.Backoff.MarshalText()
	execution, _ := t.Policy.MarshalText()
	s := storedTask{
		Type: t.Type, ID: t.ID, ShardKey: t.ShardKey, Payload: payload, Headers: t.Headers, RunAt: t.RunAt, Delay: t.Delay,
		Timeout: t.Timeout, MaxAttempts: t.MaxAttempts, Backoff: string(backoff), Priority: t.Priority, Retention: t.Retention,
		FailedRetention: t.FailedRetention, Mode: t.Mode.String(), Policy: string(execution), Executor: t.Executor,
		IgnoreAfter: t.IgnoreAfter, URL: t.URL,
	}
	for _, d := range t.DependsOn {
		s.DependsOn = append(s.DependsOn, storedDependency{d.Type, d.ID, d.ShardKey, d.IfExists, d.AnyOutcome})
	}
	return s
}

func (s *storedTask) task() (Task, error) {
	t := Task{
		Type: s.Type, ID: s.ID, ShardKey: s.ShardKey, Payload: encodedPayload(s.Payload), Headers: s.Headers, RunAt: s.RunAt,
		Delay: s.Delay, Timeout: s.Timeout, MaxAttempts: s.MaxAttempts, Priority: s.Priority, Retention: s.Retention,
		FailedRetention: s.FailedRetention, Executor: s.Executor, IgnoreAfter: s.IgnoreAfter, URL: s.URL,
	}
	for _, d := range s.DependsOn {
		t.DependsOn = append(t.DependsOn, Dependency{Type: d.Type, ID: d.ID, ShardKey: d.ShardKey, IfExists: d.IfExists, AnyOutcome: d.AnyOutcome})
	}
	if _, rest, err := codec.Split(s.Payload); err != nil || len(rest) > 0 {
		return t, errs.Invalid("Payload", "%w", errs.ErrDamaged)
	}
	if err := cmp.Or(
		t.Backoff.UnmarshalText([]byte(s.Backoff)), t.Mode.UnmarshalText([]byte(s.Mode)), t.Policy.UnmarshalText([]byte(s.Policy)),
	); err != nil {
		return t, errs.Invalid("settings", "%w", err)
	}
	return t, nil
}
