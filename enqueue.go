package dueq

import (
	"context"
	"fmt"

	"github.com/dueq/dueq/internal/errs"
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
	// Merged says that it has folded into an earlier task.
	Merged
	// Updated says that it has replaced an earlier task's payload and settings.
	Updated
)

var outcomeNames = []string{"unconfirmed", "created", "duplicate", "merged", "updated"}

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
	r, err := q.registration(q.prepare(ctx, &t), origin{})
	if err == nil {
		err = q.store.Register(ctx, &r)
	}
	if r.Outcome == store.Duplicate {
		err = ErrDuplicate
	}
	return receiptOf(&r), errs.WrapTask("enqueue", Ref(r.Ref), err)
}

// EnqueueMany registers any number of tasks, those of a type in order, and returns a
// Receipt for each. Duplicates are reported in the receipts, not as an error. After an error
// the receipts say what is confirmed.
//
// If any task is invalid, none is registered. A cycle among their dependencies is
// invalid, and so is one Ref for two Executors or URLs.
func (q *Queue) EnqueueMany(ctx context.Context, tasks []Task) ([]Receipt, error) {
	receipts := make([]Receipt, len(tasks))
	registrations, _, err := q.registrations(tasks, func(t *Task) *Task { return q.prepare(ctx, t) })
	if err != nil {
		return receipts, err
	}
	pinned, dependants := q.link(registrations)
	if err = q.store.RegisterAll(ctx, registrations); err == nil {
		// If this fails, the pins run out.
		_ = q.store.Unpin(ctx, pinned, dependants)
	}
	for i := range registrations {
		receipts[i] = receiptOf(&registrations[i])
	}
	return receipts, errs.Wrap("enqueue", err)
}

// Validate returns the error with which EnqueueMany would refuse tasks under cfg, and the
// index of the task at fault, or -1 if there is none. It needs no Redis, and does not call
// cfg.Prepare.
func Validate(tasks []Task, cfg Config) (index int, err error) {
	cfg.fillDefaults()
	if err := cfg.validate(); err != nil {
		return -1, errs.Wrap("validate", err)
	}
	_, index, err = (&Queue{cfg: cfg}).registrations(tasks, func(t *Task) *Task { return t })
	return index, err
}

// registrations prepares, validates and encodes the tasks of one call, without Redis. If it
// fails, it says for which.
func (q *Queue) registrations(tasks []Task, prepare func(*Task) *Task) (all []store.Registration, index int, err error) {
	all = make([]store.Registration, len(tasks))
	targets := targets{}
	for i := range tasks {
		t := prepare(&tasks[i])
		if all[i], err = q.registration(t, origin{}); err == nil {
			err = targets.add(t)
		}
		if err != nil {
			return nil, i, errs.WrapTask(fmt.Sprintf("enqueue tasks[%d],", i), t.ref(), err)
		}
	}
	index, err = refuseCycles(all)
	return all, index, errs.Wrap("enqueue", err)
}

// targets has the task that first named each Ref in one call.
type targets map[Ref]*Task

// add refuses a Ref that is meant for two places, of which only the first would hear.
func (seen targets) add(t *Task) error {
	switch first := seen[t.ref()]; {
	case t.ID == "":
	case first == nil:
		seen[t.ref()] = t
	case first.Executor != t.Executor:
		return errs.Invalid("Executor", "an earlier task has the same ID and another Executor")
	case first.URL != t.URL:
		return errs.Invalid("URL", "an earlier task has the same ID and another URL")
	}
	return nil
}

// prepare returns the task as Config.Prepare leaves it, and does not change t.
func (q *Queue) prepare(ctx context.Context, t *Task) *Task {
	// Prepare may assert the type of the payload, which a task that will be refused has lost.
	if _, refused := t.Payload.(undecodablePayload); refused || q.cfg.Prepare == nil {
		return t
	}
	prepared := t.clone()
	if prepared.Headers == nil {
		prepared.Headers = map[string]string{}
	}
	q.cfg.Prepare(ctx, &prepared)
	return &prepared
}

// registration validates and encodes a task.
func (q *Queue) registration(t *Task, from origin) (store.Registration, error) {
	r := store.Registration{Ref: store.Ref(t.ref()), RunAt: t.RunAt, Delay: t.Delay}
	if err := t.validate(); err != nil {
		return r, err
	}
	r.Settings, r.DependsOn = t.settings(), t.storedDependencies()
	r.Settings.Generated = t.ID == "" || !from.tick.IsZero()
	content, payload, err := q.encodeContent(t, from)
	if r.Content = content; err == nil {
		err = q.applyMode(&r, t, payload)
	}
	if err == nil && t.ID == "" {
		r.Ref.ID = newID()
	}
	return r, err
}

func receiptOf(r *store.Registration) Receipt {
	receipt := Receipt{Ref: Ref(r.Ref)}
	switch r.Outcome {
	case store.Created:
		receipt.Outcome = Created
	case store.Duplicate:
		receipt.Outcome = Duplicate
	case store.Merged:
		receipt.Outcome = Merged
	case store.Updated:
		receipt.Outcome = Updated
	}
	return receipt
}
