package dueq

import (
	"context"
	"fmt"
	"maps"

	"github.com/dueq/dueq/internal/store"
)

// Outcome says what became of a registration. The zero value means that Redis
// has not confirmed it: the task may or may not be stored.
type Outcome uint8

// The outcomes of a registration.
const (
	// Created says that it made a new task.
	Created Outcome = iota + 1
	// Duplicate says that its Ref was taken, and nothing has changed.
	Duplicate
)

var outcomeNames = []string{"unconfirmed", "created", "duplicate"}

// String returns the outcome in lower case.
func (o Outcome) String() string { return nameOf(outcomeNames, o) }

// MarshalText returns what String does.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads an outcome in any letter case.
func (o *Outcome) UnmarshalText(text []byte) error {
	return parseName(outcomeNames, "Outcome", text, o)
}

// Receipt names the task that a registration led to.
type Receipt struct {
	Ref
	Outcome Outcome
}

// Enqueue registers a task. If its Ref exists, in any state, nothing changes and
// the Receipt comes with ErrDuplicate. Concurrent calls share round trips.
//
// After any other error from Redis or ctx, the task may have been stored. With
// an ID of the caller's choosing it is safe to try again.
func (q *Queue) Enqueue(ctx context.Context, t Task) (Receipt, error) {
	r, err := q.prepare(ctx, t)
	if err == nil {
		err = q.store.Register(ctx, &r)
	}
	if r.Outcome == store.Duplicate {
		err = ErrDuplicate
	}
	return receiptOf(&r), taskFailure("enqueue", Ref(r.Ref), err)
}

// EnqueueMany registers any number of tasks in order, and returns a Receipt for
// each. If one is invalid, none is registered. Duplicates are reported in the
// receipts, not as an error. After an error the receipts say what is confirmed.
func (q *Queue) EnqueueMany(ctx context.Context, tasks []Task) ([]Receipt, error) {
	receipts := make([]Receipt, len(tasks))
	registrations := make([]store.Registration, len(tasks))
	for i, t := range tasks {
		var err error
		if registrations[i], err = q.prepare(ctx, t); err != nil {
			return receipts, taskFailure(fmt.Sprintf("enqueue tasks[%d],", i), t.ref(), err)
		}
	}
	err := q.store.RegisterAll(ctx, registrations)
	for i := range registrations {
		receipts[i] = receiptOf(&registrations[i])
	}
	return receipts, failure("enqueue", err)
}

func (q *Queue) prepare(ctx context.Context, t Task) (store.Registration, error) {
	if q.cfg.Prepare != nil {
		t = prepared(ctx, t, q.cfg.Prepare)
	}
	r := store.Registration{
		Ref:      store.Ref(t.ref()),
		Settings: store.Settings{Type: t.Type, Priority: t.Priority, Retention: t.Retention, Generated: t.ID == ""},
		RunAt:    t.RunAt,
		Delay:    t.Delay,
	}
	err := t.validate()
	if err == nil {
		r.Content, err = q.encodeContent(&t)
	}
	if err == nil && t.ID == "" {
		r.Ref.ID = newID()
	}
	return r, err
}

// prepared works on a copy, so that tasks stay off the heap when there is no hook.
func prepared(ctx context.Context, t Task, hook func(context.Context, *Task)) Task {
	headers := make(map[string]string, len(t.Headers))
	maps.Copy(headers, t.Headers)
	t.Headers = headers
	hook(ctx, &t)
	return t
}

func receiptOf(r *store.Registration) Receipt {
	receipt := Receipt{Ref: Ref(r.Ref)}
	switch r.Outcome {
	case store.Created:
		receipt.Outcome = Created
	case store.Duplicate:
		receipt.Outcome = Duplicate
	}
	return receipt
}
