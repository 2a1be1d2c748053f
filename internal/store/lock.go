package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bsm/redislock"
	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/async"
)

// ErrNotHeld says that another holder has a lock.
var ErrNotHeld = redislock.ErrNotObtained

// Lock is a held lock. It runs out unless it is refreshed.
type Lock struct {
	store *Store
	// held goes through the reserved client, and taken through the one that obtained it.
	held, taken *redislock.Lock
	span        time.Duration
}

// Lock takes one of the application's locks for a span. It waits for Redis's
// answer even if ctx ends, so that [Call] can release a lock that comes late.
func (s *Store) Lock(ctx context.Context, name string, span time.Duration) (*Lock, error) {
	// A later answer would leave too little of the span to rely on.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), span/2)
	defer cancel()
	lock, err := async.Detach(ctx, func() (*Lock, error) { return s.lock(ctx, s.shared, s.prefix+"lock:"+escape(name), span) }, nil)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("no answer from Redis within %v", span/2)
	}
	return lock, err
}

// LockSweep takes the lock on a partition's compensation loop for a span.
func (s *Store) LockSweep(ctx context.Context, partition int, span time.Duration) (*Lock, error) {
	return Call(ctx, s, func() (*Lock, error) { return s.lock(ctx, s.reserved, s.partitions[partition].prefix+"lock", span) }, nil)
}

// LockRelay takes the lock on polling a SQL outbox for a span. No lock of the application's
// has the same name, since this one has a control character.
func (s *Store) LockRelay(ctx context.Context, source string, span time.Duration) (*Lock, error) {
	return Call(ctx, s, func() (*Lock, error) { return s.lock(ctx, s.reserved, s.prefix+"lock:"+sep+escape(source), span) }, nil)
}

func (s *Store) lock(ctx context.Context, client redis.UniversalClient, key string, span time.Duration) (*Lock, error) {
	taken, err := redislock.Obtain(ctx, client, key, span, nil)
	if err != nil {
		return nil, err
	}
	held := *taken
	held.Client = redislock.New(s.reserved)
	return &Lock{s, &held, taken, span}, nil
}

// Refresh starts the lock's span anew.
func (l *Lock) Refresh(ctx context.Context) error {
	_, err := Call(ctx, l.store, func() (struct{}, error) { return struct{}{}, l.held.Refresh(ctx, l.span, nil) }, nil)
	return err
}

// Release frees the lock, and says whether Redis has answered. If not, the lock runs out by itself.
func (l *Lock) Release(ctx context.Context) bool { return l.release(ctx, l.held) }

// ReleaseAsTaken is Release by the client that obtained the lock. After a failover, that
// may know the new master before the reserved one does.
func (l *Lock) ReleaseAsTaken(ctx context.Context) bool { return l.release(ctx, l.taken) }

func (l *Lock) release(ctx context.Context, via *redislock.Lock) bool {
	_, err := Call(ctx, l.store, func() (struct{}, error) { return struct{}{}, via.Release(ctx) }, nil)
	return err == nil || errors.Is(err, redislock.ErrLockNotHeld)
}
