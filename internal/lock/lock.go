// Package lock runs a function under a named lock that all replicas of a namespace share.
package lock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

const (
	// ttl is how long a lock outlives a holder that has crashed.
	ttl = 10 * time.Second
	// callTimeout limits a refresh or a release.
	callTimeout = 2 * time.Second
)

// heldKey is the context key of a lock. Its value is a context that ends when the lock is no longer held.
type heldKey struct{ namespace, name string }

// Wrap begins an error with the name of the lock that it concerns.
func Wrap(name string, err error) error { return errs.Wrap(fmt.Sprintf("lock %.128q", name), err) }

// With runs fn under a lock, as dueq.Queue.WithLock describes. Without wait, it
// returns ErrLocked if the lock is taken. It wraps its own errors, and not that of fn.
func With(ctx context.Context, s *store.Store, name string, wait bool, fn func(context.Context) error) error {
	key := heldKey{s.ID(), name}
	if held, ok := ctx.Value(key).(context.Context); ok && held.Err() == nil {
		return fn(ctx)
	}

	lock, requested, err := obtain(ctx, s, name, wait)
	if err != nil {
		return Wrap(name, err)
	}
	// The lock is kept until fn returns, even if ctx ends before.
	held, endHold := context.WithCancelCause(s.Lifetime())
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, key, held))
	defer context.AfterFunc(held, func() { cancel(errs.ErrLeaseLost) })()
	refreshEnded := make(chan struct{})
	go func() {
		defer close(refreshEnded)
		refresh(held, lock, requested, endHold)
	}()
	defer func() {
		cancel(nil)
		endHold(nil)
		<-refreshEnded
		release(s, lock)
	}()

	err = fn(ctx)
	if held.Err() != nil && !errors.Is(err, errs.ErrLeaseLost) {
		err = errors.Join(err, Wrap(name, errs.ErrLeaseLost))
	}
	if errors.Is(context.Cause(held), errs.ErrClosed) {
		err = errors.Join(err, Wrap(name, errs.ErrClosed))
	}
	return err
}

// obtain returns a lock, and when the request that got it was sent.
func obtain(ctx context.Context, s *store.Store, name string, wait bool) (_ *store.Lock, requested time.Time, _ error) {
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		requested = time.Now()
		lock, err := store.Call(ctx, s,
			func() (*store.Lock, error) { return s.Lock(ctx, name, ttl) },
			func(late *store.Lock) { release(s, late) })
		switch {
		case err == nil:
			return lock, requested, nil
		case !errors.Is(err, store.ErrNotHeld):
			return nil, requested, err
		case !wait:
			return nil, requested, errs.ErrLocked
		}
		if err := async.Sleep(ctx, pause/2+rand.N(pause)); err != nil {
			return nil, requested, fmt.Errorf("%w: %w", errs.ErrLocked, err)
		}
	}
}

// refresh keeps a lock alive until held ends. If it cannot, it calls endHold before the lock expires.
func refresh(held context.Context, lock *store.Lock, requested time.Time, endHold context.CancelCauseFunc) {
	expiry := time.AfterFunc(store.SafeTTL(ttl, requested), func() { endHold(errs.ErrLeaseLost) })
	defer expiry.Stop()
	for async.Sleep(held, store.PollInterval) == nil {
		requested = time.Now()
		ctx, cancel := context.WithTimeout(held, callTimeout)
		err := lock.Refresh(ctx)
		cancel()
		if err == nil {
			expiry.Reset(store.SafeTTL(ttl, requested))
		} else if errors.Is(err, store.ErrNotHeld) {
			endHold(errs.ErrLeaseLost)
		}
	}
}

func release(s *store.Store, lock *store.Lock) {
	try := func(release func(context.Context) bool) bool {
		ctx, cancel := context.WithTimeout(s.Lifetime(), callTimeout)
		defer cancel()
		return release(ctx)
	}
	if !try(lock.Release) {
		try(lock.ReleaseViaOriginalClient)
	}
}
