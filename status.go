package dueq

import (
	"fmt"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// Status is a task at one instant. Its times are by Redis's clock.
type Status struct {
	Ref
	// Task has its settings, with the default Timeout and MaxAttempts filled in.
	// RunAt and Delay are not kept (see Due), and Payload is nil (see DecodePayload).
	Task  Task
	State State
	Cause Cause
	// Reason says in words what Cause does, with the last error if there is one.
	// For a task that others hold back, it names one of those.
	Reason string
	// Attempts counts those that have started, but for snoozes and hand-backs.
	Attempts int

	CreatedAt time.Time
	// Due is when its next attempt may start, or its latest could.
	Due time.Time
	// Tick is that of the Schedule that registered it, or zero.
	Tick time.Time
	// StartedAt is when its latest attempt did. It is zero before the first.
	StartedAt time.Time
	// EndedAt is zero until it has ended.
	EndedAt time.Time

	// Progress is what its handler last reported.
	Progress Progress
	// Failures are its last ten failed attempts, oldest first. Fewer are kept while
	// Redis is short of memory.
	Failures []Failure
	// Cursor, in a Filter, resumes a List after this task. Only List sets it.
	Cursor string

	payloads payloads
	result   value
}

// Progress is how far a task has come, in its handler's own units.
type Progress struct{ Done, Total int64 }

// Failure is an attempt that failed.
type Failure struct {
	Attempt            int
	StartedAt, EndedAt time.Time
	// Error is the first 1,024 bytes of the error's text, or 200 if Redis was short of memory.
	Error string
}

// DecodePayload decodes the task's payload into v, which must be a pointer.
func (s *Status) DecodePayload(v any) error {
	return errs.WrapTask("decode the payload of", s.Ref, s.payloads.decode(v))
}

// DecodeAll is [Attempt.DecodeAll].
func (s *Status) DecodeAll(slicePtr any) error {
	return errs.WrapTask("decode the payloads of", s.Ref, s.payloads.decodeAll(slicePtr))
}

// PayloadJSON is [Attempt.PayloadJSON].
func (s *Status) PayloadJSON() ([]byte, error) {
	text, err := s.payloads.json()
	return text, errs.WrapTask("decode the payload of", s.Ref, err)
}

// DecodeResult decodes what the handler gave to SetResult into v, which must be
// a pointer. It returns ErrNotFound if there is no result.
func (s *Status) DecodeResult(v any) error {
	return errs.WrapTask("decode the result of", s.Ref, s.result.decode(v))
}

// ResultJSON returns the task's result as JSON, or ErrNotFound if there is none.
func (s *Status) ResultJSON() ([]byte, error) {
	text, err := s.result.json()
	return text, errs.WrapTask("decode the result of", s.Ref, err)
}

const progressLayout = "%d %d"

func statusOf(t *store.Task) *Status {
	// A damaged task has the Status that can still be read.
	c, _ := parseContent(t)
	s := &Status{
		Ref: Ref(t.Ref),
		Task: Task{
			Type: t.Type, ID: t.Ref.ID, ShardKey: t.Ref.ShardKey, Headers: c.Headers,
			Timeout: c.Timeout, MaxAttempts: c.MaxAttempts, Backoff: c.backoff(),
			Priority: t.Priority, Retention: t.Retention, FailedRetention: t.FailedRetention,
			Executor: t.Executor, IgnoreAfter: t.IgnoreAfter, URL: c.URL,
		},
		State: stateOf(t.State), Cause: causeOf(t), Attempts: t.Attempts,
		CreatedAt: t.Created, Due: t.Due, Tick: c.tick(), StartedAt: t.Started,
		payloads: c.payloads, result: value(t.Attachment(store.Result)),
	}
	_ = s.Task.Mode.UnmarshalText([]byte(c.Mode))
	_ = s.Task.Policy.UnmarshalText([]byte(c.Policy))
	if s.State.Ended() {
		s.EndedAt = t.At
	}
	if progress := t.Attachment(store.Progress); progress != "" {
		_, _ = fmt.Sscanf(progress, progressLayout, &s.Progress.Done, &s.Progress.Total)
	}
	for _, f := range t.Failures() {
		s.Failures = append(s.Failures, Failure{f.Attempt, f.Started, f.Ended, f.Error})
	}
	for _, d := range t.DependsOn() {
		s.Task.DependsOn = append(s.Task.DependsOn, dependencyOf(d))
	}
	s.Reason = s.reason()
	if s.Cause == CauseLane || s.Cause == CausePredecessor {
		s.Reason += blockerText(t.Blocker)
	}
	if unmet, total := t.FirstUnmet(); len(unmet) > 0 {
		s.Reason = waitingFor(errs.Label(unmet[0].Ref), total)
	}
	return s
}

// blockerText returns the end of a held task's Reason, which names the task that it waits for.
func blockerText(b store.Blocker) string {
	name := ": " + errs.Label(b.Ref)
	switch {
	case b.Count > 1:
		return fmt.Sprintf("%s and %d more hold the lane", name, b.Count-1)
	case b.Role == store.RunningHolder:
		return name + " holds the lane, and is running"
	case b.Role == store.RestingHolder:
		return name + " holds the lane, and waits for its next attempt"
	case b.Role == store.FirstInLine:
		return name + " is first in line"
	case b.Role == store.Predecessor:
		return name + " is running"
	}
	return ""
}

func causeOf(t *store.Task) Cause {
	switch {
	case t.State == store.Blocked:
		return CauseDependency
	case t.State.Public() != store.Waiting:
		return Cause(t.Cause)
	case t.Paused:
		return CausePaused
	case t.Behind:
		return CausePredecessor
	case !t.Due.After(t.ReadAt) && (t.State == store.Held || t.At.After(t.ReadAt)):
		return CauseLane
	case t.Cause == string(store.Retry):
		return CauseRetrying
	case !t.Due.After(t.ReadAt):
		return CauseDue
	case t.Cause == string(store.Snooze):
		return CauseSnoozed
	}
	return CauseScheduled
}

func (s *Status) reason() string {
	lastError := ""
	if n := len(s.Failures); n > 0 {
		lastError = ": " + s.Failures[n-1].Error
	}
	switch s.Cause {
	case CauseScheduled:
		return "due at " + s.Due.UTC().Format(time.RFC3339)
	case CauseSnoozed:
		return "snoozed until " + s.Due.UTC().Format(time.RFC3339)
	case CauseDue:
		return "due, and waiting for a worker"
	case CauseRetrying, CauseExhausted, CauseLost:
		return fmt.Sprintf("attempt %d of %d failed%s", s.Attempts, s.Task.MaxAttempts, lastError)
	case CausePermanent:
		return "failed permanently" + lastError
	case CauseDamaged:
		return "set aside: " + errs.ErrDamaged.Error()
	case CauseDependency:
		return "waiting for its dependencies"
	case CauseLane:
		return "due, and waiting for its turn under " + s.Task.Policy.String()
	case CausePredecessor:
		return "waiting for an older update of its key to end"
	case CauseTaken:
		return "ignored, because its lane was taken"
	case CauseExpired:
		return fmt.Sprintf("ignored, because it did not start within %v", s.Task.IgnoreAfter)
	case CauseMarked:
		return "marked complete"
	}
	if s.State == Running && s.Cause != "" {
		return string(s.Cause) + ", and waiting for its handler to return"
	}
	if s.Cause == CauseSuperseded {
		return "superseded by a newer task"
	}
	return string(s.Cause)
}
