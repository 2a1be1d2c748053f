package dueq

import (
	"context"

	"github.com/dueq/dueq/internal/store"
)

// Get returns a task's Status, or ErrNotFound.
func (q *Queue) Get(ctx context.Context, ref Ref) (*Status, error) {
	status, err := q.get(ctx, ref)
	return status, taskFailure("get", ref, err)
}

func (q *Queue) get(ctx context.Context, ref Ref) (*Status, error) {
	t, err := q.load(ctx, ref)
	if err != nil {
		return nil, err
	}
	return q.describe(ctx, t)
}

func (q *Queue) load(ctx context.Context, ref Ref) (*store.Task, error) {
	if err := checkRef(ref); err != nil {
		return nil, err
	}
	t, err := q.store.Get(ctx, store.Ref(ref))
	if err == nil && t == nil {
		return nil, ErrNotFound
	}
	return t, err
}
