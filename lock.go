package dueq

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

const (
	// lockTTL is how long a lock outlives a holder that has crashed.
	lockTTL = 10 * time.Second
	// lockCall is how long a refresh or a release may take.
	lockCall = 2 * time.Second
)

// WithLock runs fn while it holds the named lock, which all replicas of the
// namespace share. It waits for the lock until ctx ends, renews it while fn runs,
// and returns fn's error.
//
// If the lock is lost, fn's context is canceled with ErrLeaseLost, and the error
// matches that too, and ErrClosed if the Queue was closed. A call with fn's context, for the same name, runs at once.
// The lock of a holder that crashes is free within 10 seconds.
func (q *Queue) WithLock(ctx context.Context, name string, fn func(context.Context) error) error {
	return q.withLock(ctx, name, true, fn)
}

// TryWithLock is WithLock, but returns ErrLocked instead of waiting.
func (q *Queue) TryWithLock(ctx context.Context, name string, fn func(context.Context) error) error {
	return q.withLock(ctx, name, false, fn)
}

// heldLock is the context key of a lock. Its value is the holder's own context,
// which tells whether it is still held.
type heldLock struct{ namespace, name string }

func (q *Queue) withLock(ctx context.Context, name string, wait bool, fn func(context.Context) error) error {
	fail := func(err error) error { return errs.Wrap(fmt.Sprintf("lock %.128q", name), err) }
	switch err := validate.RequiredKey("name", name); {
	case err != nil:
		return fail(err)
	case fn == nil:
		return fail(errs.Invalid("fn", "it is nil"))
	}
	key := heldLock{q.store.ID(), name}
	if holding, ok := ctx.Value(key).(context.Context); ok && holding.Err() == nil {
		return fn(ctx)
	}

	lock, asked, err := q.obtain(ctx, name, wait)
	if err != nil {
		return fail(err)
	}
	// The lock is kept until fn returns, even if ctx ends before.
	holding, lose := context.WithCancelCause(q.store.Lifetime())
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, key, holding))
	defer context.AfterFunc(holding, func() { cancel(ErrLeaseLost) })()
	kept := make(chan struct{})
	go func() {
		defer close(kept)
		keepLock(holding, lock, asked, lose)
	}()
	defer func() {
		cancel(nil)
		lose(nil)
		<-kept
		q.release(lock)
	}()

	err = fn(ctx)
	if holding.Err() != nil && !errors.Is(err, ErrLeaseLost) {
		err = errors.Join(err, fail(ErrLeaseLost))
	}
	if errors.Is(context.Cause(holding), ErrClosed) {
		err = errors.Join(err, fail(ErrClosed))
	}
	return err
}

// obtain returns a lock, and when it was asked for.
func (q *Queue) obtain(ctx context.Context, name string, wait bool) (*store.Lock, time.Time, error) {
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		asked := time.Now()
		lock, err := store.Call(ctx, q.store, func() (*store.Lock, error) { return q.store.Lock(ctx, name, lockTTL) }, q.release)
		switch {
		case err == nil:
			return lock, asked, nil
		case !errors.Is(err, store.ErrNotHeld):
			return nil, asked, err
		case !wait:
			return nil, asked, ErrLocked
		}
		if err := async.Sleep(ctx, pause/2+rand.N(pause)); err != nil {
			return nil, asked, fmt.Errorf("%w: %w", ErrLocked, err)
		}
	}
}

// keepLock refreshes a lock until holding ends, and calls lose before it can run out.
func keepLock(holding context.Context, lock *store.Lock, asked time.Time, lose context.CancelCauseFunc) {
	expiry := time.AfterFunc(safeSpan(lockTTL, asked), func() { lose(ErrLeaseLost) })
	defer expiry.Stop()
	for async.Sleep(holding, store.PollInterval) == nil {
		asked = time.Now()
		ctx, cancel := context.WithTimeout(holding, lockCall)
		err := lock.Refresh(ctx)
		cancel()
		if err == nil {
			expiry.Reset(safeSpan(lockTTL, asked))
		} else if errors.Is(err, store.ErrNotHeld) {
			lose(ErrLeaseLost)
		}
	}
}

func (q *Queue) release(lock *store.Lock) {
	try := func(release func(context.Context) bool) bool {
		ctx, cancel := context.WithTimeout(q.store.Lifetime(), lockCall)
		defer cancel()
		return release(ctx)
	}
	if !try(lock.Release) {
		try(lock.ReleaseAsTaken)
	}
}
