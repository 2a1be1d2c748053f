package store

import (
	"context"
	"runtime"
	"slices"
	"sync"
)

// A batcher lets concurrent registrations in one partition share round trips.
// A call that finds nothing in flight goes at once; those that arrive meanwhile
// go together as soon as it returns.
type batcher struct {
	mu      sync.Mutex
	busy    bool
	waiting []*rider
}

// A rider is a registration whose caller waits for a shared call.
type rider struct {
	Registration
	done chan struct{}
	err  error
	trip *trip // nil until it is sent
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
		b.mu.Unlock()
		hops, err := s.registerAlone(ctx, partition, r)
		s.relayBriefly(ctx, hops)
		return err
	}
	me := &rider{Registration: *r, done: make(chan struct{})}
	b.waiting = append(b.waiting, me)
	b.mu.Unlock()

	select {
	case <-me.done:
		*r = me.Registration
		return me.err
	case <-ctx.Done():
		b.leave(me)
		return ctx.Err()
	}
}

func (s *Store) registerAlone(ctx context.Context, partition int, r *Registration) ([]hop, error) {
	defer s.handOver(partition)
	return s.register(ctx, call{partition: partition, relay: byCaller}, []*Registration{r})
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
		b.busy, b.waiting = false, nil
		return nil, nil
	}
	riders := b.waiting[:n:n]
	b.waiting = b.waiting[n:]
	ctx, cancel := context.WithCancel(context.Background())
	shared := &trip{riders: n, cancel: cancel}
	for _, r := range riders {
		r.trip = shared
	}
	return ctx, riders
}

func (b *batcher) leave(r *rider) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.trip == nil {
		b.waiting = slices.DeleteFunc(b.waiting, func(other *rider) bool { return other == r })
		return
	}
	if r.trip.riders--; r.trip.riders == 0 {
		r.trip.cancel()
	}
}
