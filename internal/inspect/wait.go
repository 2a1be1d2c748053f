package inspect

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// Waiters serves the calls of Wait on one Queue, which owns it. It is safe for concurrent use.
//
// While anyone waits, it has one subscription for the ends of tasks, and one goroutine
// that polls in batches for the ends whose messages were lost.
type Waiters struct {
	store *store.Store

	mu    sync.Mutex // guards the fields below, and each waiter's seq and failed
	byRef map[store.Ref][]*waiter
	// stop ends the subscription and the goroutine.
	stop func()
}

// A waiter is one call of Wait.
type waiter struct {
	ref store.Ref
	// seq is that of the task which it watches, once Redis has answered.
	seq string
	// failed is set if an outage has kept it from watching, so that it must try again.
	failed bool
	wake   async.Signal
}

// NewWaiters returns a Waiters that nobody waits on.
func NewWaiters(s *store.Store) *Waiters { return &Waiters{store: s} }

// Wait returns a task once it has ended, or ErrNotFound if there is no such task.
func (ws *Waiters) Wait(ctx context.Context, ref store.Ref) (*store.Task, error) {
	w := ws.add(ref)
	defer ws.remove(w)

	for first := true; ; first = false {
		watched, err := ws.store.Watch(ctx, ref)
		switch {
		// Once a wait has begun, it outlasts an outage, as the task does.
		case err != nil && (first || !store.IsOutage(err)):
			return nil, err
		case watched.Ended != nil:
			return watched.Ended, nil
		case err == nil && watched.Seq == "":
			return nil, errs.ErrNotFound
		}
		ws.setSeq(w, watched.Seq)
		select {
		case <-w.wake:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-ws.store.Lifetime().Done():
			return nil, ws.store.Err()
		}
	}
}

func (ws *Waiters) add(ref store.Ref) *waiter {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if len(ws.byRef) == 0 {
		ws.byRef, ws.stop = map[store.Ref][]*waiter{}, ws.listen()
	}
	w := &waiter{ref: ref, wake: async.NewSignal()}
	ws.byRef[ref] = append(ws.byRef[ref], w)
	return w
}

func (ws *Waiters) remove(w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.byRef[w.ref] = slices.DeleteFunc(ws.byRef[w.ref], func(other *waiter) bool { return other == w })
	if len(ws.byRef[w.ref]) == 0 {
		delete(ws.byRef, w.ref)
	}
	if len(ws.byRef) == 0 {
		ws.stop()
	}
}

// listen starts the subscription and the polling.
func (ws *Waiters) listen() (stop func()) {
	ctx, cancel := context.WithCancel(ws.store.Lifetime())
	connected := async.NewSignal()
	subscription := ws.store.OnEnded(func(n store.Notice) {
		if n.Kind == store.Connected {
			connected.Raise()
		} else {
			ws.wake(n.Ref)
		}
	})
	go ws.poll(ctx, connected)
	return func() {
		cancel()
		subscription.Close(store.Linger)
	}
}

func (ws *Waiters) setSeq(w *waiter, seq string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.seq, w.failed = seq, seq == ""
}

func (ws *Waiters) wake(ref store.Ref) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.byRef[ref] {
		w.wake.Raise()
	}
}

// poll checks the watched tasks at intervals, and whenever the subscription has connected.
func (ws *Waiters) poll(ctx context.Context, connected async.Signal) {
	ticker := time.NewTicker(store.PollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-connected:
		case <-ctx.Done():
			return
		}
		var polls sync.WaitGroup
		for partition, refs := range ws.watched() {
			polls.Go(func() {
				// After an error, the next poll tries again.
				unwatched, _ := ws.store.Unwatched(ctx, partition, slices.Collect(maps.Keys(refs)))
				for _, seq := range unwatched {
					ws.wake(refs[seq])
				}
			})
		}
		polls.Wait()
	}
}

// watched returns the watched tasks by partition and seq, and wakes the waiters that must try again.
func (ws *Waiters) watched() map[int]map[string]store.Ref {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	watched := map[int]map[string]store.Ref{}
	for ref, waiters := range ws.byRef {
		partition := ws.store.PartitionOf(ref)
		for _, w := range waiters {
			if w.failed {
				w.failed = false
				w.wake.Raise()
			}
			if w.seq == "" {
				continue
			}
			if watched[partition] == nil {
				watched[partition] = map[string]store.Ref{}
			}
			watched[partition][w.seq] = ref
		}
	}
	return watched
}
