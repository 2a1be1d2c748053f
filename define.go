package dueq

import (
	"context"
	"slices"

	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/content"
	"github.com/dueq/dueq/internal/errs"
)

// Definition gives a task type's producers and workers the same payload type and settings.
type Definition[P any] struct {
	defaults Task
	shape    []func(P, *Task)
}

// Define returns the definition of defaults.Type. Each shape function derives
// settings of a task, such as its lane's key, from its payload.
func Define[P any](defaults Task, shape ...func(P, *Task)) Definition[P] {
	return Definition[P]{defaults.clone(), slices.Clone(shape)}
}

// Task returns a task to register. An empty id is generated at registration.
//
// If the payload would not decode into a P again, as when a field of an interface type holds
// a value, registration fails with ErrInvalid. A task with a URL is not checked.
func (d Definition[P]) Task(id string, payload P) Task {
	t := d.defaults.clone()
	t.ID, t.Payload = id, payload
	for _, shape := range d.shape {
		shape(payload, &t)
	}
	if payload, same := t.Payload.(P); same && t.URL == "" {
		if err := codec.CheckDecodable(payload, content.LargestLimit); err != nil {
			t.Payload = content.Refused{Err: errs.Invalid("Payload", "its handler could not decode it: %w", err)}
		}
	}
	return t
}

// Ref returns the Ref of the task that has an ID. It uses the ShardKey of the defaults. If a shape
// function sets another ShardKey, use the Ref in the task's Receipt instead.
func (d Definition[P]) Ref(id string) Ref {
	return Ref{Type: d.defaults.Type, ID: id, ShardKey: d.defaults.ShardKey}
}

// Handle is [Worker.Handle] with the payload decoded. A payload that does not
// decode fails its task permanently.
func (d Definition[P]) Handle(w *Worker, h func(context.Context, *Attempt, P) error) {
	w.Handle(d.defaults.Type, decoding((*Attempt).Decode, h))
}

// HandleMerged is Handle for tasks that collect payloads with MergeBy.
func (d Definition[P]) HandleMerged(w *Worker, h func(context.Context, *Attempt, []P) error) {
	w.Handle(d.defaults.Type, decoding((*Attempt).DecodeAll, h))
}

func decoding[T any](decode func(*Attempt, any) error, h func(context.Context, *Attempt, T) error) Handler {
	if h == nil {
		return nil
	}
	return func(ctx context.Context, a *Attempt) error {
		var payload T
		if err := decode(a, &payload); err != nil {
			return err
		}
		return h(ctx, a, payload)
	}
}
