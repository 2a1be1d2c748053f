package inspect

import (
	"context"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// Get returns a task, or ErrNotFound.
func Get(ctx context.Context, s *store.Store, ref store.Ref) (*store.Task, error) {
	t, err := s.Get(ctx, ref)
	if err == nil && t == nil {
		return nil, errs.ErrNotFound
	}
	return t, err
}
