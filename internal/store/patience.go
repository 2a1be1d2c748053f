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

// This file limits how long a caller waits while Redis is down. The client's timeouts cannot:
// they add up over its retries, the wait for its pool, and the calls that are ahead in line.
// A fixed deadline would also fail calls that are only slow, because they are large or many.
// So a caller gives up once its server has answered no script for the length of its patience,
// and meanwhile a probe gives that server something to answer.

const (
	// checksPerPatience is how often a waiting caller looks at Redis's health within its patience.
	// Counting checks instead of time keeps a pause of this process from looking like an outage.
	checksPerPatience = 8
	checkInterval     = patience / checksPerPatience
	probePause        = 100 * time.Millisecond
)

// health is what is known of one server. It is safe for concurrent use.
type health struct {
	mu       sync.Mutex
	answered time.Time // when it last answered a script
	probing  bool
	cause    error // why a probe has failed since then, unless it timed out
}

// note records how a script has ended. An error counts as an answer unless it means an outage.
func (h *health) note(err error) {
	if err != nil {
		if _, fromRedis := errors.AsType[redis.Error](err); !fromRedis || IsOutage(err) {
			return
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answered, h.cause = time.Now(), nil
}

// servers returns one partition for each place where a server can fail by itself.
func (s *Store) servers() []*partition {
	if _, sharded := s.shared.(*redis.ClusterClient); sharded {
		return s.partitions
	}
	return s.partitions[:1]
}

// serverOf returns the one of servers that stands for a partition, as a list.
func (s *Store) serverOf(partition int) []*partition {
	servers := s.servers()
	return servers[partition%len(servers):][:1]
}

// Call returns what get does. It returns an error instead as soon as ctx ends, or once any
// of Redis's masters has been down for the caller's patience. If get succeeds after that, its value
// is passed to undo, unless that is nil.
func Call[T any](ctx context.Context, s *Store, get func() (T, error), undo func(T)) (value T, err error) {
	if s.life.Err() != nil {
		return value, s.Err()
	}
	err = s.patiently(ctx, time.Now(), s.servers(), nil, func(ctx context.Context) (err error) {
		value, err = async.Detach(ctx, get, undo)
		return err
	})
	if err != nil && s.life.Err() != nil {
		return value, s.Err()
	}
	s.reroute(ctx, err)
	return value, explainFull(err)
}

// patiently calls wait for a caller that began at a time. wait must return when its context ends.
// That context also ends when the caller should give up, and patiently then returns the reason: one
// of servers is down, the store is closed, or overdue, which may be nil, has returned an error.
func (s *Store) patiently(
	ctx context.Context, began time.Time, servers []*partition, overdue func(began time.Time) error, wait func(context.Context) error,
) error {
	watched, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	// Most calls are over before the first check, and so need no goroutine.
	firstCheck := time.AfterFunc(checkInterval-time.Since(began), func() { giveUp(s.watch(watched, servers, overdue, began)) })
	defer firstCheck.Stop()

	err := wait(watched)
	if err != nil && ctx.Err() == nil && watched.Err() != nil && errors.Is(err, context.Canceled) {
		return context.Cause(watched)
	}
	return err
}

// watch makes the checks for a call that began at a time. It returns why its caller
// should give up, or nil once ctx has ended.
func (s *Store) watch(ctx context.Context, servers []*partition, overdue func(time.Time) error, began time.Time) error {
	for since, silences := began, 0; ; {
		if s.life.Err() != nil {
			return s.Err()
		}
		if overdue != nil {
			if err := overdue(began); err != nil {
				return err
			}
		}
		if err := s.probeSilent(servers, since); err == nil {
			since, silences = time.Now(), 0
		} else if silences++; silences == checksPerPatience {
			return fmt.Errorf("no answer from Redis within %v: %w", patience, err)
		}
		if async.Sleep(ctx, checkInterval) != nil {
			return nil
		}
	}
}

// probeSilent returns nil if all servers have answered since a time. Otherwise it has the others
// probed in the background, and returns why one has not answered, as an error that IsOutage matches.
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

// probe runs an empty script in a partition. A PING would pass where scripts do not, as while
// writes are paused. It uses the reserved pool, since the caller may be waiting for the other.
func (s *Store) probe(p *partition) {
	ctx, cancel := context.WithTimeout(s.life, patience)
	defer cancel()
	_, err := async.Detach(ctx, func() (any, error) { return s.reserved.Eval(ctx, "return 1", []string{p.prefix}).Result() }, nil)
	s.reroute(s.life, err)

	h := &p.health
	h.note(err)
	h.mu.Lock()
	// A timeout could match context.DeadlineExceeded, which the caller would take for its own.
	if network, ok := errors.AsType[net.Error](err); IsOutage(err) && (!ok || !network.Timeout()) {
		h.cause = err
	}
	h.mu.Unlock()

	_ = async.Sleep(s.life, probePause)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.probing = false
}
