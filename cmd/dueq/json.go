package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

// The types whose names end in JSON are what --json prints. docs/cli.md lists their fields. Scripts
// rely on them, so add fields, but never rename or remove one. This file has the types for tasks.

type refJSON struct {
	Type     string `json:"type"`
	ID       string `json:"id"`
	ShardKey string `json:"shard_key"`
}

type statusJSON struct {
	operate.TaskJSON
	State     string          `json:"state"`
	Cause     string          `json:"cause"`
	Reason    string          `json:"reason"`
	Attempts  int             `json:"attempts"`
	CreatedAt *time.Time      `json:"created_at"`
	DueAt     *time.Time      `json:"due_at"`
	Tick      *time.Time      `json:"tick"`
	StartedAt *time.Time      `json:"started_at"`
	EndedAt   *time.Time      `json:"ended_at"`
	Progress  progressJSON    `json:"progress"`
	Failures  []failureJSON   `json:"failures"`
	Result    json.RawMessage `json:"result,omitempty"`
	// Unreadable says why the payload or the result is absent, if it is damaged.
	Unreadable string `json:"unreadable,omitempty"`
}

type progressJSON struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

type failureJSON struct {
	Attempt   int        `json:"attempt"`
	StartedAt *time.Time `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at"`
	Error     string     `json:"error"`
}

func statusForm(s *dueq.Status) statusJSON {
	payload, payloadErr := s.PayloadJSON()
	result, resultErr := s.ResultJSON()
	if errors.Is(resultErr, dueq.ErrNotFound) {
		resultErr = nil
	}
	form := statusJSON{
		TaskJSON: operate.TaskForm(s.Task, payload), State: s.State.String(), Cause: string(s.Cause), Reason: s.Reason, Attempts: s.Attempts,
		CreatedAt: timeOrNil(s.CreatedAt), DueAt: timeOrNil(s.Due), Tick: timeOrNil(s.Tick), StartedAt: timeOrNil(s.StartedAt), EndedAt: timeOrNil(s.EndedAt),
		Progress: progressJSON(s.Progress), Result: result,
		Failures: operate.Mapped(s.Failures, func(f dueq.Failure) failureJSON {
			return failureJSON{f.Attempt, timeOrNil(f.StartedAt), timeOrNil(f.EndedAt), f.Error}
		}),
	}
	if err := cmp.Or(payloadErr, resultErr); err != nil {
		form.Unreadable = operate.Message(err)
	}
	return form
}

func refForm(ref dueq.Ref) refJSON { return refJSON(ref) }

// timeOrNil returns a time in UTC, or nil for the zero time.
func timeOrNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}
