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

// PollInterval is how often anything that listens looks for itself. Pub/sub only
// shortens that wait, so nothing depends on a message arriving.
const PollInterval = time.Second

// quietSpan is how long a connection may be silent before it is pinged, and
// again before it is replaced. go-redis's own health check only writes.
const quietSpan = 3 * time.Second

// NoticeKind says what a Notice is about.
type NoticeKind string

// The kinds of notice.
const (
	// Connected says that messages may have been missed until now.
	Connected NoticeKind = "connected"
	// Forbidden says that Redis's user may not subscribe.
	Forbidden   NoticeKind = "forbidden"
	TaskDue     NoticeKind = "route"
	TimerDue    NoticeKind = "timer"
	Resumed     NoticeKind = "resume"
	CancelAsked NoticeKind = "cancel"
	TaskEnded   NoticeKind = "ended"
)

// Notice is a hint that something has happened.
type Notice struct {
	Kind           NoticeKind
	Partition      int
	In             time.Duration // TaskDue and TimerDue
	Type, Executor string        // TaskDue
	URL            bool          // TaskDue
	Seq, Token     string        // CancelAsked
	Ref            Ref           // TaskEnded
}

func (s *Store) parseNotice(message string) (n Notice, ok bool) {
	fields := strings.Split(message, sep)
	partition, err := strconv.Atoi(fields[0])
	if err != nil || partition < 0 || partition >= len(s.partitions) || len(fields) < 3 {
		return n, false
	}
	n = Notice{Kind: NoticeKind(fields[1]), Partition: partition}
	last := fields[len(fields)-1]
	if n.Kind == TaskDue || n.Kind == TimerDue {
		n.In, n.Type = min(newReply(fields[2]).wait(), 2*PollInterval), last
		if len(fields) == 5 && len(fields[3]) >= 4 {
			n.URL, n.Executor = fields[3][3] == 'u', fields[3][4:]
		}
	} else {
		n.Seq, n.Token = fields[2], last
		n.Ref, _ = parseKey(strings.Join(fields[2:], sep))
	}
	return n, true
}

// OnWake passes what workers should know to listen, which must not block.
func (s *Store) OnWake(listen func(Notice)) *Subscription { return s.wake.subscribe(listen) }

// OnEnded passes the ends of watched tasks to listen, which must not block.
func (s *Store) OnEnded(listen func(Notice)) *Subscription { return s.ended.subscribe(listen) }

// A feed shares one connection to a channel, for as long as anyone listens.
type feed struct {
	store   *Store
	channel string

	mu        sync.Mutex
	listeners map[*Subscription]struct{}
	stop      context.CancelFunc
	idle      *time.Timer
}

// Subscription is one listener's share of a connection.
type Subscription struct {
	feed   *feed
	listen func(Notice)
}

func (f *feed) subscribe(listen func(Notice)) *Subscription {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stop == nil {
		var ctx context.Context
		ctx, f.stop = context.WithCancel(f.store.life)
		f.listeners = map[*Subscription]struct{}{}
		go f.run(ctx)
	}
	sub := &Subscription{f, listen}
	f.listeners[sub] = struct{}{}
	return sub
}

// Close ends the subscription. If it was the last, the connection is kept for
// linger, in case another follows.
func (s *Subscription) Close(linger time.Duration) {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.listeners, s)
	if len(f.listeners) > 0 {
		return
	}
	if f.idle == nil {
		f.idle = time.AfterFunc(linger, f.stopIfIdle)
	} else {
		f.idle.Reset(linger)
	}
}

func (f *feed) stopIfIdle() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.listeners) == 0 && f.stop != nil {
		f.stop()
		f.stop = nil
	}
}

func (f *feed) run(ctx context.Context) {
	for {
		f.receive(ctx)
		if async.Sleep(ctx, PollInterval/4) != nil {
			return
		}
	}
}

// receive delivers one connection's messages until it fails or falls silent.
func (f *feed) receive(ctx context.Context) {
	conn := f.store.reserved.Subscribe(ctx, f.channel)
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	for pinged := false; ; {
		received, err := conn.ReceiveTimeout(ctx, quietSpan)
		var timeout net.Error
		if errors.As(err, &timeout) && timeout.Timeout() && !pinged {
			pinged, err = true, conn.Ping(ctx)
		} else {
			pinged = false
		}
		if hasPrefix(err, "NOPERM") {
			f.deliver(Notice{Kind: Forbidden})
			_ = async.Sleep(ctx, time.Minute)
		}
		if err != nil {
			return
		}
		switch received := received.(type) {
		case *redis.Subscription:
			f.deliver(Notice{Kind: Connected})
		case *redis.Message:
			if notice, ok := f.store.parseNotice(received.Payload); ok {
				f.deliver(notice)
			}
		}
	}
}

func (f *feed) deliver(notice Notice) {
	// Not under the mutex, which a listener's own could be waiting for.
	f.mu.Lock()
	listeners := slices.Collect(maps.Keys(f.listeners))
	f.mu.Unlock()
	for _, sub := range listeners {
		sub.listen(notice)
	}
}
