package store

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/connect"
)

// A batcher lets concurrent registrations in one partition share round trips.
// A call that finds nothing in flight goes at once; those that arrive meanwhile
// go together as soon as it returns.
type batcher struct {
	mu      sync.Mutex
	busy    bool
	waiting []*rider
	// failure is the error of the last call, if it was resent in vain. The callers behind it
	// each give up in their own time, instead of waiting for every batch ahead to do the same.
	failure error
	// slow is closed once the call in flight has taken a checkInterval. Only then do the callers
	// behind it watch Redis's health, which would cost each of them a timer.
	slow      chan struct{}
	slowTimer *time.Timer
}

var errSlow = errors.New("the call in flight is slow")

// beginCall starts the timer that closes slow. The caller holds the mutex.
func (b *batcher) beginCall() {
	if b.slowTimer != nil && b.slowTimer.Stop() {
		b.slowTimer.Reset(checkInterval)
		return
	}
	slow := make(chan struct{})
	b.slow, b.slowTimer = slow, time.AfterFunc(checkInterval, func() { close(slow) })
}

// A rider is a registration whose caller waits for a shared call.
type rider struct {
	Registration
	done chan struct{}
	err  error
	trip *trip // nil until it is sent
}

// wait returns once the rider's call has ended, ctx has, or until is closed.
func (r *rider) wait(ctx context.Context, until <-chan struct{}) error {
	select {
	case <-r.done:
		return nil
	case <-until:
		return errSlow
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A trip is a shared call. It is given up only when all its riders have left.
type trip struct {
	riders int
	cancel context.CancelFunc
}

// Register stores one task, and sets its outcome.
func (s *Store) Register(ctx context.Context, r *Registration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	partition := s.PartitionOf(r.Ref)
	b := &s.partitions[partition].batcher

	b.mu.Lock()
	if !b.busy {
		b.busy = true
		b.beginCall()
		b.mu.Unlock()
		hops, err := s.registerAlone(ctx, partition, r)
		s.relayBriefly(ctx, hops)
		return err
	}
	me := &rider{Registration: *r, done: make(chan struct{})}
	b.waiting = append(b.waiting, me)
	slow, arrived := b.slow, time.Now()
	b.mu.Unlock()

	err := me.wait(ctx, slow)
	if errors.Is(err, errSlow) {
		err = s.patiently(ctx, arrived, s.serverOf(partition), b.overdue, func(ctx context.Context) error { return me.wait(ctx, nil) })
	}
	if err != nil {
		b.leave(me)
		return err
	}
	*r = me.Registration
	return me.err
}

func (s *Store) registerAlone(ctx context.Context, partition int, r *Registration) ([]hop, error) {
	defer s.handOver(partition)
	c := call{partition: partition, relay: byCaller}
	if ctx.Done() == nil && connect.HonorsDeadlines(s.shared) {
		c.inlineUntil = time.Now().Add(patience)
	}
	hops, err := s.register(ctx, c, []*Registration{r})
	if ctx.Err() == nil {
		s.partitions[partition].batcher.noteResult(err)
	}
	return hops, err
}

// handOver leaves those who arrived during a call to a goroutine, so that its
// caller can return.
func (s *Store) handOver(partition int) {
	if ctx, riders := s.partitions[partition].batcher.board(); len(riders) > 0 {
		go s.drive(ctx, partition, riders)
	}
}

// drive makes trips for as long as there are riders, or until one is given up.
func (s *Store) drive(ctx context.Context, partition int, riders []*rider) {
	b := &s.partitions[partition].batcher
	for ; len(riders) > 0; ctx, riders = b.board() {
		batch := make([]*Registration, len(riders))
		for i, r := range riders {
			batch[i] = &r.Registration
		}
		// A call that nobody waits for any more must not hold up the next.
		stay := context.AfterFunc(ctx, func() { s.handOver(partition) })
		hops, err := s.register(ctx, call{partition: partition, relay: byCaller, attached: true}, batch)
		if !stay() {
			s.relay(hops...)
			return
		}
		riders[0].trip.cancel()
		b.noteResult(err)
		s.arrive(riders, hops, err)
		// Callers that are about to come back can share the next trip.
		runtime.Gosched()
	}
}

// arrive lets a trip's riders go. Only those with dependencies wait for its messages,
// which may be for a partition that is down.
func (s *Store) arrive(riders []*rider, hops []hop, err error) {
	var dependants []*rider
	for _, r := range riders {
		if r.err = err; len(hops) > 0 && len(r.DependsOn) > 0 {
			dependants = append(dependants, r)
		} else {
			close(r.done)
		}
	}
	if len(hops) > 0 {
		go func() {
			s.relayBriefly(s.life, hops)
			for _, r := range dependants {
				close(r.done)
			}
		}()
	}
}

// board takes the riders of the next trip. If there are none, the batcher is idle again.
func (b *batcher) board() (context.Context, []*rider) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := BatchLength(b.waiting, (*rider).size)
	if n == 0 {
		b.busy, b.waiting, b.failure = false, nil, nil
		return nil, nil
	}
	b.beginCall()
	riders := b.waiting[:n:n]
	b.waiting = b.waiting[n:]
	ctx, cancel := context.WithCancel(context.Background())
	shared := &trip{riders: n, cancel: cancel}
	for _, r := range riders {
		r.trip = shared
	}
	return ctx, riders
}

// noteResult records how a call has ended.
func (b *batcher) noteResult(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure = nil; err != nil && (call{}).resendFor(err) > 0 {
		b.failure = err
	}
}

// overdue returns the error of the last call, if a caller has waited for as long as a call
// of its own would have been resent.
func (b *batcher) overdue(arrived time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure != nil && time.Since(arrived) >= (call{}).resendFor(b.failure) {
		return b.failure
	}
	return nil
}

func (b *batcher) leave(r *rider) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.trip == nil {
		// In an outage all leave, the oldest first, so it is those ahead that close the gap.
		copy(b.waiting[1:], b.waiting[:slices.Index(b.waiting, r)])
		b.waiting[0], b.waiting = nil, b.waiting[1:]
		return
	}
	if r.trip.riders--; r.trip.riders == 0 {
		r.trip.cancel()
	}
}
