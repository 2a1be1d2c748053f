package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/lua"
)

const (
	// resendWindow is well within the three minutes for which Redis keeps a
	// sender's last answer.
	resendWindow = time.Minute
	// patience is how long a caller waits for a Redis that is silent, or refuses for now.
	patience = 2 * time.Second

	// A script takes at most about this much, so that it holds Redis only briefly.
	batchTasks = 256
	batchBytes = 2 << 20
)

// errInterrupted says that a fragile call has met an outage.
var errInterrupted = errors.New("interrupted")

type script struct {
	// code returns its source and the SHA-1 of that. Joining it at first use keeps
	// the work out of every program's start.
	code    func() (source, sha string)
	guarded bool
}

// idempotent names a script that may run twice.
func idempotent(name string) *script {
	return &script{code: sync.OnceValues(func() (string, string) {
		source := lua.Source(name)
		return source, redis.NewScript(source).Hash()
	})}
}

// guarded names a script that uses lua/lib/guard.lua to run once.
func guarded(name string) *script {
	s := idempotent(name)
	s.guarded = true
	return s
}

// A sender numbers its calls, and has one in flight at a time.
type sender struct {
	id    string
	calls int64
}

// senders are the idle senders of a partition. Reusing them bounds the guard
// keys in Redis by the number of concurrent calls.
type senders struct {
	mu   sync.Mutex
	idle []*sender
}

func (s *senders) take() *sender {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.idle) - 1
	if last < 0 {
		return &sender{id: senderMark + RandomID(13)}
	}
	taken := s.idle[last]
	s.idle = s.idle[:last]
	return taken
}

func (s *senders) put(idle *sender) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, idle)
}

// A call is one run of a script in one partition.
type call struct {
	script    *script
	partition int
	args      []any
	// reserved sends it through the reserved pool.
	reserved bool
	// attached has it wait for Redis even after its context has ended, which spares a goroutine.
	attached bool
	// inlineUntil, if set, has it wait in its caller's goroutine until then, with that as the
	// client's deadline. It is for a caller whose context cannot end, and spares a goroutine too.
	inlineUntil time.Time
	// insist resends it through an outage, and hears of each failure.
	insist func(error)
	// precious resends it after any error but bad data, for as long as its context lasts. That
	// may outlast the guard, so it is only for a script that a claim's token fences as well.
	precious bool
	// fragile keeps it from being resent through an outage, because its arguments came from
	// Redis and a restart may have undone what they say.
	fragile bool
	// durable has it succeed only once the configured number of replicas have its writes.
	durable bool
	// relay says who delivers the messages that the script leaves in the outbox.
	relay relayer
}

// send runs a script. Every script goes through here, and however often it is
// resent, here or inside go-redis, it has one effect and gives its first answer.
func (s *Store) send(ctx context.Context, c call) (*reply, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	switch {
	case c.attached:
		return s.complete(ctx, c)
	case c.insist != nil || c.precious:
		return async.Detach(ctx, func() (*reply, error) { return s.complete(ctx, c) }, nil)
	}
	var answer *reply
	err := s.patiently(ctx, time.Now(), s.serverOf(c.partition), nil, func(ctx context.Context) (err error) {
		if c.inlineUntil.IsZero() {
			answer, err = async.Detach(ctx, func() (*reply, error) { return s.complete(ctx, c) }, nil)
		} else {
			answer, err = s.complete(ctx, c)
		}
		return err
	})
	return answer, err
}

func (s *Store) complete(ctx context.Context, c call) (*reply, error) {
	reply, err := s.resend(ctx, c)
	if err == nil && c.script.guarded {
		s.follow(ctx, c, reply)
	}
	return reply, explainFull(err)
}

func (s *Store) resend(ctx context.Context, c call) (*reply, error) {
	p := s.partitions[c.partition]
	_, sha := c.script.code()
	command := append(make([]any, 0, 8+len(c.args)), "evalsha", sha, 2, p.prefix, p.prefix+"counters")
	if c.script.guarded {
		from := p.senders.take()
		defer p.senders.put(from)
		from.calls++
		command = append(command, from.id, from.calls)
	}
	command = append(command, c.args...)

	// Each kind of failure has its own allowance, so that a slot's move uses up no other.
	began := time.Now()
	since, allowed := began, time.Duration(-1)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		asked := time.Now()
		value, err := s.evaluateStamped(ctx, c, command)
		if err == nil {
			return newReply(value), nil
		}
		if span := c.resendFor(err); span != allowed {
			since, allowed = asked, span
		}
		switch {
		case s.life.Err() != nil:
			return nil, s.Err()
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case c.fragile && IsOutage(err) && !hasPrefix(err, slotMoving...):
			return nil, fmt.Errorf("%w: %w", errInterrupted, err)
		case c.precious && !IsBadData(err):
		case time.Since(since) >= allowed || time.Since(began) >= resendWindow:
			return nil, err
		case c.insist != nil:
			c.insist(err)
		}
		if err := async.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

func (s *Store) evaluate(ctx context.Context, c call, command []any) (any, error) {
	value, err := s.process(ctx, c, command)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		if c.script == exchangeScript {
			select {
			case s.restarts <- struct{}{}:
			default:
			}
		}
		command = slices.Clone(command)
		command[0] = "eval"
		command[1], _ = c.script.code()
		value, err = s.process(ctx, c, command)
	}
	s.reroute(ctx, err)
	return value, err
}

func (s *Store) process(ctx context.Context, c call, command []any) (any, error) {
	if c.inlineUntil.IsZero() {
		return s.roundTrip(ctx, c, command)
	}
	limited, cancel := context.WithDeadline(ctx, c.inlineUntil)
	defer cancel()
	if value, err := s.roundTrip(limited, c, command); !IsOutage(err) || time.Now().Before(c.inlineUntil) {
		return value, err
	}
	// Redis may be only slow, so the call goes on for as long as ctx allows.
	return async.Detach(ctx, func() (any, error) { return s.roundTrip(ctx, c, command) }, nil)
}

func (s *Store) roundTrip(ctx context.Context, c call, command []any) (value any, err error) {
	defer func() { s.serverOf(c.partition)[0].health.note(err) }()
	client := s.shared
	if c.reserved {
		client = s.reserved
	}
	if c.durable && s.waitReplicas > 0 {
		return s.processDurably(ctx, client, s.partitions[c.partition].prefix, command)
	}
	cmd := redis.NewCmd(ctx, command...)
	cmd.SetFirstKeyPos(3)
	if err := client.Process(ctx, cmd); err != nil {
		return nil, err
	}
	return cmd.Val(), nil
}

// resendFor returns for how long a call that failed with err is worth resending.
func (c call) resendFor(err error) time.Duration {
	switch {
	case hasPrefix(err, slotMoving...):
		return resendWindow
	case errors.Is(err, errNotReplicated):
		return replicaPatience
	case !IsOutage(err):
		return 0
	case c.insist != nil:
		return resendWindow
	}
	return patience
}

// direct runs plain commands, which need no script.
func direct[T any](ctx context.Context, s *Store, commands func() (T, error)) (T, error) {
	return Call(ctx, s, commands, nil)
}
