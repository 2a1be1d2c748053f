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
	if err := checkRef(ref); err != nil {
		return nil, err
	}
	t, err := q.store.Get(ctx, store.Ref(ref))
	if err != nil {
		return nil, err
	}
	if t == nil {
		return nil, ErrNotFound
	}
	return statusOf(t), nil
}
