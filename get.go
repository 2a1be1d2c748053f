package dueq

import (
	"context"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

// Get returns a task's Status, or ErrNotFound.
func (q *Queue) Get(ctx context.Context, ref Ref) (*Status, error) {
	status, err := q.get(ctx, ref)
	return status, errs.WrapTask("get", ref, err)
}

func (q *Queue) get(ctx context.Context, ref Ref) (*Status, error) {
	t, err := q.load(ctx, ref)
	if err != nil {
		return nil, err
	}
	return q.describe(ctx, t)
}

func (q *Queue) load(ctx context.Context, ref Ref) (*store.Task, error) {
	if err := validate.Ref(ref); err != nil {
		return nil, err
	}
	t, err := q.store.Get(ctx, store.Ref(ref))
	if err == nil && t == nil {
		return nil, ErrNotFound
	}
	return t, err
}
