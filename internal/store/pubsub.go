package store

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/async"
)

// PollInterval is how often every listener also polls or peeks. Pub/sub only shortens the wait for
// that, so nothing depends on a message arriving.
const PollInterval = time.Second

// Linger is how long a pub/sub connection outlives a call of Wait or Execute, so that the next call can reuse it.
const Linger = 2 * time.Second

// silenceTimeout is how long a connection may be silent before it is pinged, and again before it is
// replaced. go-redis's own health check only writes, and does not wait for the reply.
const silenceTimeout = 3 * time.Second

// NoticeKind is what a Notice is about.
type NoticeKind string

// The kinds of notice.
const (
	// Connected reports a new subscription, before which messages may have been missed.
	Connected NoticeKind = "connected"
	// Forbidden reports that the Redis user lacks permission to subscribe.
	Forbidden NoticeKind = "forbidden"

	// Summons asks one worker to make an exchange now. The other kinds go to every listener.
	Summons     NoticeKind = "summons"
	TaskDue     NoticeKind = "route"
	TimerDue    NoticeKind = "timer"
	Resumed     NoticeKind = "resume"
	CancelAsked NoticeKind = "cancel"
	TaskEnded   NoticeKind = "ended"
)

// Notice is a hint that something has happened. The comment beside a field names the kinds that set
// it.
type Notice struct {
	Kind       NoticeKind
	Partition  int
	In         time.Duration // TaskDue and TimerDue
	Queue      ReadyQueue    // TaskDue, and a Summons for tasks
	Worker     string        // Summons
	Seq, Token string        // CancelAsked
	Ref        Ref           // TaskEnded
}

func (s *Store) parseNotice(message string) (n Notice, ok bool) {
	fields := strings.SplitN(message, sep, 3)
	partition, err := strconv.Atoi(fields[0])
	if err != nil || partition < 0 || partition >= len(s.partitions) || len(fields) < 3 {
		return n, false
	}
	n = Notice{Kind: NoticeKind(fields[1]), Partition: partition}
	switch first, rest, _ := strings.Cut(fields[2], sep); n.Kind {
	case Summons:
		n.Worker, n.Queue = first, parseReadyQueue(rest)
	case TaskDue, TimerDue:
		n.In, n.Queue = min(newReply(first).delay(), 2*PollInterval), parseReadyQueue(rest)
	case CancelAsked:
		n.Seq, n.Token = first, rest
	case TaskEnded:
		n.Ref, _ = parseKey(fields[2])
	}
	return n, true
}

// OnWake calls listen with each notice for workers. listen must not block.
func (s *Store) OnWake(listen func(Notice)) *Subscription { return s.wake.subscribe(listen) }

// OnEnded calls listen when a watched task ends (see [Store.Watch]). listen must not block.
func (s *Store) OnEnded(listen func(Notice)) *Subscription { return s.ended.subscribe(listen) }

// A subscriber shares one connection to some pub/sub channels among its listeners. The Store owns one for
// workers and one for Wait. The first listener starts a goroutine, which reconnects as needed and calls the
// listeners. That goroutine ends when the store is closed, or once there has been no listener for a
// while. mu guards the fields below it.
type subscriber struct {
	store    *Store
	channels []string

	mu        sync.Mutex
	listeners map[*Subscription]struct{}
	stop      context.CancelFunc // ends the goroutine; nil while there is none
	idle      *time.Timer        // calls stopIfIdle
}

// Subscription is one listener's use of a shared connection. The listener must close it.
type Subscription struct {
	owner  *subscriber
	listen func(Notice)
}

func (sr *subscriber) subscribe(listen func(Notice)) *Subscription {
	sr.mu.Lock()
	defer sr.mu.Unlock()
	if sr.stop == nil {
		var ctx context.Context
		ctx, sr.stop = context.WithCancel(sr.store.life)
		sr.listeners = map[*Subscription]struct{}{}
		go sr.run(ctx)
	}
	sub := &Subscription{sr, listen}
	sr.listeners[sub] = struct{}{}
	return sub
}

// Close ends the subscription. If it was the last one, the connection stays open for linger, in case
// another subscription follows.
func (s *Subscription) Close(linger time.Duration) {
	sr := s.owner
	sr.mu.Lock()
	defer sr.mu.Unlock()
	delete(sr.listeners, s)
	if len(sr.listeners) > 0 {
		return
	}
	if sr.idle == nil {
		sr.idle = time.AfterFunc(linger, sr.stopIfIdle)
	} else {
		sr.idle.Reset(linger)
	}
}

func (sr *subscriber) stopIfIdle() {
	sr.mu.Lock()
	defer sr.mu.Unlock()
	if len(sr.listeners) == 0 && sr.stop != nil {
		sr.stop()
		sr.stop = nil
	}
}

func (sr *subscriber) run(ctx context.Context) {
	for {
		sr.receive(ctx)
		if async.Sleep(ctx, PollInterval/4) != nil {
			return
		}
	}
}

// receive delivers one connection's messages until it fails or falls silent.
func (sr *subscriber) receive(ctx context.Context) {
	conn := sr.store.reserved.Subscribe(ctx, sr.channels...)
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	for pinged := false; ; {
		received, err := conn.ReceiveTimeout(ctx, silenceTimeout)
		var timeout net.Error
		if errors.As(err, &timeout) && timeout.Timeout() && !pinged {
			pinged, err = true, conn.Ping(ctx)
		} else {
			pinged = false
		}
		if hasPrefix(err, "NOPERM") {
			sr.deliver(Notice{Kind: Forbidden})
			_ = async.Sleep(ctx, time.Minute)
		}
		if err != nil {
			return
		}
		switch received := received.(type) {
		case *redis.Subscription:
			if received.Count == len(sr.channels) {
				sr.deliver(Notice{Kind: Connected})
			}
		case *redis.Message:
			if notice, ok := sr.store.parseNotice(received.Payload); ok {
				sr.deliver(notice)
			}
		}
	}
}

func (sr *subscriber) deliver(notice Notice) {
	// Listeners are called without mu, since a listener may take a lock whose holder is waiting for
	// mu.
	sr.mu.Lock()
	listeners := slices.Collect(maps.Keys(sr.listeners))
	sr.mu.Unlock()
	for _, sub := range listeners {
		sub.listen(notice)
	}
}
