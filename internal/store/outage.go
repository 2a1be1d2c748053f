package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/async"
)

// This file implements the outage timeout, which limits how long a caller waits while Redis is down.
// The client's own timeouts cannot do that: they add up over its retries, the wait for its pool, and
// the calls queued ahead. A fixed deadline would also fail calls that are merely slow, because they
// are large or many. So a caller gives up once its server has answered no script at all for
// outageTimeout, and meanwhile a probe gives that server something to answer.

const (
	// outageTimeout is how long a caller waits for a Redis that is silent or temporarily unavailable.
	outageTimeout = 2 * time.Second
	// checksPerTimeout is how many health checks in a row must find a server silent. Counting checks
	// instead of time keeps a pause of this process from looking like an outage.
	checksPerTimeout = 8
	checkInterval    = outageTimeout / checksPerTimeout
	probePause       = 100 * time.Millisecond
)

// WithTimeout limits work that a caller can do without, and that involves a partition which may be down.
func (s *Store) WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if s.untimed.Load() {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

// Briefly is [Store.WithTimeout] with the usual timeout.
func (s *Store) Briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	return s.WithTimeout(ctx, PollInterval)
}

// DisableTimeouts makes callers wait for a silent server, and lifts the limit of [Store.WithTimeout]. It is for
// tests whose server does not fail, so that a busy machine cannot change their results.
func (s *Store) DisableTimeouts() { s.untimed.Store(true) }

// health tracks whether one Redis server answers. It is owned by the partition that represents the
// server (see [Store.servers]), written by every script call and by probes, and read by waiting
// callers. mu guards all fields.
type health struct {
	mu       sync.Mutex
	answered time.Time // when the server last answered a script
	probing  bool      // a probe is running, or pausing before the next may start
	cause    error     // why a probe has failed since then, unless it timed out
}

// record notes the result of a script. An error from Redis counts as an answer, unless it means an
// outage.
func (h *health) record(err error) {
	if err != nil {
		if _, fromRedis := errors.AsType[redis.Error](err); !fromRedis || IsOutage(err) {
			return
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answered, h.cause = time.Now(), nil
}

// servers returns the partitions that represent servers which can fail independently: every partition
// on a Cluster, and otherwise only the first.
func (s *Store) servers() []*partition {
	if _, sharded := s.shared.(*redis.ClusterClient); sharded {
		return s.partitions
	}
	return s.partitions[:1]
}

// serverOf returns the element of servers that represents a partition's server, as a list of one.
func (s *Store) serverOf(partition int) []*partition {
	servers := s.servers()
	return servers[partition%len(servers):][:1]
}

// Call is [async.Detach] with the outage timeout, for work that talks to Redis. It returns the result
// of fn, or an error as soon as ctx ends or any of Redis's masters has been down for the outage
// timeout. It also fails if the store is closed. If fn succeeds after Call has returned, its value is
// passed to undo, which may be nil.
func Call[T any](ctx context.Context, s *Store, fn func() (T, error), undo func(T)) (value T, err error) {
	if s.life.Err() != nil {
		return value, s.Err()
	}
	err = s.withOutageTimeout(ctx, time.Now(), s.servers(), nil, func(ctx context.Context) (err error) {
		value, err = async.Detach(ctx, fn, undo)
		return err
	})
	if err != nil && s.life.Err() != nil {
		return value, s.Err()
	}
	s.refreshSlotMap(ctx, err)
	return value, explainFull(err)
}

// withOutageTimeout calls wait, which must return when its context ends. That context is canceled, and
// withOutageTimeout returns the reason, if one of servers is down, the store is closed, or overdue
// returns an error. overdue may be nil. began is when the caller started waiting.
func (s *Store) withOutageTimeout(
	ctx context.Context, began time.Time, servers []*partition, overdue func(began time.Time) error, wait func(context.Context) error,
) error {
	limited, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	// Most calls are over before the first check, and so need no goroutine.
	firstCheck := time.AfterFunc(checkInterval-time.Since(began), func() { giveUp(s.watchHealth(limited, servers, overdue, began)) })
	defer firstCheck.Stop()

	err := wait(limited)
	if err != nil && ctx.Err() == nil && limited.Err() != nil && errors.Is(err, context.Canceled) {
		return context.Cause(limited)
	}
	return err
}

// watchHealth checks the servers at intervals on behalf of a waiting caller. It returns the reason why
// the caller should give up, or nil once ctx has ended.
func (s *Store) watchHealth(ctx context.Context, servers []*partition, overdue func(time.Time) error, began time.Time) error {
	for since, silentChecks := began, 0; ; {
		if s.life.Err() != nil {
			return s.Err()
		}
		if overdue != nil {
			if err := overdue(began); err != nil {
				return err
			}
		}
		if err := s.probeSilent(servers, since); err == nil || s.untimed.Load() {
			since, silentChecks = time.Now(), 0
		} else if silentChecks++; silentChecks == checksPerTimeout {
			return fmt.Errorf("no answer from Redis within %v: %w", outageTimeout, err)
		}
		if async.Sleep(ctx, checkInterval) != nil {
			return nil
		}
	}
}

// probeSilent returns nil if all servers have answered since the given time. Otherwise it probes the
// silent servers in the background, and returns the first one's error, which IsOutage matches.
func (s *Store) probeSilent(servers []*partition, since time.Time) (err error) {
	for _, p := range servers {
		h := &p.health
		h.mu.Lock()
		if h.answered.Before(since) {
			err = cmp.Or(err, h.cause, os.ErrDeadlineExceeded)
			if !h.probing {
				h.probing = true
				go s.probe(p)
			}
		}
		h.mu.Unlock()
	}
	return err
}

// probe runs an empty script in a partition. A PING would succeed where scripts do not, as while
// writes are paused. The probe uses the reserved pool, since the caller may be waiting for a
// connection of the shared pool.
func (s *Store) probe(p *partition) {
	ctx, cancel := context.WithTimeout(s.life, outageTimeout)
	defer cancel()
	_, err := async.Detach(ctx, func() (any, error) { return s.reserved.Eval(ctx, "return 1", []string{p.prefix}).Result() }, nil)
	s.refreshSlotMap(s.life, err)

	h := &p.health
	h.record(err)
	h.mu.Lock()
	// A timeout could match context.DeadlineExceeded, which the caller would mistake for its own deadline.
	if network, ok := errors.AsType[net.Error](err); IsOutage(err) && (!ok || !network.Timeout()) {
		h.cause = err
	}
	h.mu.Unlock()

	_ = async.Sleep(s.life, probePause)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.probing = false
}
