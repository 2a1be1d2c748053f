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

// ErrNotHeld reports that someone else holds a lock.
var ErrNotHeld = redislock.ErrNotObtained

// Lock is a held lock. It expires unless it is refreshed.
type Lock struct {
	store *Store
	// held and taken are the same lock. held uses the reserved client, and taken uses the client that
	// obtained the lock.
	held, taken *redislock.Lock
	ttl         time.Duration
}

// Lock takes one of the application's locks for ttl. It waits for Redis's answer even if ctx ends, so
// that [Call] can release a lock that is granted late.
func (s *Store) Lock(ctx context.Context, name string, ttl time.Duration) (*Lock, error) {
	// A later answer would leave too little of the TTL to rely on.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ttl/2)
	defer cancel()
	lock, err := async.Detach(ctx, func() (*Lock, error) { return s.lock(ctx, s.shared, s.prefix+"lock:"+escape(name), ttl) }, nil)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("no answer from Redis within %v", ttl/2)
	}
	return lock, err
}

// LockRelay takes the lock on polling a SQL outbox for ttl. Its key contains a control character, so
// it cannot collide with an application's lock.
func (s *Store) LockRelay(ctx context.Context, source string, ttl time.Duration) (*Lock, error) {
	return Call(ctx, s, func() (*Lock, error) { return s.lock(ctx, s.reserved, s.prefix+"lock:"+sep+escape(source), ttl) }, nil)
}

func (s *Store) lock(ctx context.Context, client redis.UniversalClient, key string, ttl time.Duration) (*Lock, error) {
	taken, err := redislock.Obtain(ctx, client, key, ttl, nil)
	if err != nil {
		return nil, err
	}
	held := *taken
	held.Client = redislock.New(s.reserved)
	return &Lock{s, &held, taken, ttl}, nil
}

// Refresh resets the lock's TTL.
func (l *Lock) Refresh(ctx context.Context) error {
	_, err := Call(ctx, l.store, func() (struct{}, error) { return struct{}{}, l.held.Refresh(ctx, l.ttl, nil) }, nil)
	return err
}

// Release frees the lock, and reports whether Redis has answered. If not, the lock expires by itself.
func (l *Lock) Release(ctx context.Context) bool { return l.release(ctx, l.held) }

// ReleaseViaOriginalClient is Release through the client that obtained the lock. After a failover, that client
// may know the new master before the reserved client does.
func (l *Lock) ReleaseViaOriginalClient(ctx context.Context) bool { return l.release(ctx, l.taken) }

func (l *Lock) release(ctx context.Context, via *redislock.Lock) bool {
	_, err := Call(ctx, l.store, func() (struct{}, error) { return struct{}{}, via.Release(ctx) }, nil)
	return err == nil || errors.Is(err, redislock.ErrLockNotHeld)
}
