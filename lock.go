package dueq

import (
	"context"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/lock"
	"github.com/dueq/dueq/internal/validate"
)

// WithLock runs fn while it holds the named lock, which all replicas of the namespace share. It
// waits for the lock until ctx ends, renews it while fn runs, and returns fn's error. The lock of a
// holder that crashes is free within 10 seconds.
//
// If the lock is lost, fn's context is canceled with ErrLeaseLost, and the returned error matches
// that too. If it is lost because the Queue was closed, the error also matches ErrClosed.
//
// The lock is reentrant: a call for the same name with fn's context runs at once.
func (q *Queue) WithLock(ctx context.Context, name string, fn func(context.Context) error) error {
	return q.withLock(ctx, name, true, fn)
}

// TryWithLock is WithLock, but returns ErrLocked instead of waiting.
func (q *Queue) TryWithLock(ctx context.Context, name string, fn func(context.Context) error) error {
	return q.withLock(ctx, name, false, fn)
}

func (q *Queue) withLock(ctx context.Context, name string, wait bool, fn func(context.Context) error) error {
	switch err := validate.RequiredKey("name", name); {
	case err != nil:
		return lock.Wrap(name, err)
	case fn == nil:
		return lock.Wrap(name, errs.Invalid("fn", "it is nil"))
	}
	return lock.With(ctx, q.store, name, wait, fn)
}
