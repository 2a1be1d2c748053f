package dueq

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

// linger is how long a pub/sub connection outlives a Wait or an Execute, so that
// the next need not open another.
const linger = 2 * time.Second

// Wait returns a task's Status once it has ended, in whichever state. It returns
// ErrNotFound if there is no such task, or once its record has gone.
func (q *Queue) Wait(ctx context.Context, ref Ref) (*Status, error) {
	status, err := q.wait(ctx, ref)
	return status, errs.WrapTask("wait for", ref, err)
}

func (q *Queue) wait(ctx context.Context, ref Ref) (*Status, error) {
	if err := validate.Ref(ref); err != nil {
		return nil, err
	}
	w := q.waiters.add(q.store, ref)
	defer q.waiters.remove(w)

	for reached := false; ; reached = true {
		seq, err := q.store.Watch(ctx, store.Ref(ref))
		q.waiters.watch(w, seq)
		if err == nil && seq == "" {
			var status *Status
			if status, err = q.get(ctx, ref); err == nil && status.State.Ended() {
				return status, nil
			}
		}
		// A wait that has begun outlasts an outage, as the task does.
		if err != nil && (!reached || !store.IsOutage(err)) {
			return nil, err
		}
		select {
		case <-w.look:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-q.store.Lifetime().Done():
			return nil, q.store.Err()
		}
	}
}

type waiter struct {
	ref  Ref
	seq  string // of the task that it watches; empty if it must look again
	look signal
}

// waiters are a Queue's calls of Wait. They share one subscription, and one
// batched poll for the ends whose messages are lost.
type waiters struct {
	mu    sync.Mutex
	byRef map[Ref][]*waiter
	stop  func()
}

func (ws *waiters) add(s *store.Store, ref Ref) *waiter {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if len(ws.byRef) == 0 {
		ws.byRef = map[Ref][]*waiter{}
		ctx, cancel := context.WithCancel(s.Lifetime())
		connected := newSignal()
		subscription := s.OnEnded(func(n store.Notice) {
			if n.Kind == store.Connected {
				connected.raise()
			} else {
				ws.wake(Ref(n.Ref))
			}
		})
		ws.stop = func() {
			cancel()
			subscription.Close(linger)
		}
		go ws.poll(ctx, s, connected)
	}
	w := &waiter{ref: ref, look: newSignal()}
	ws.byRef[ref] = append(ws.byRef[ref], w)
	return w
}

func (ws *waiters) remove(w *waiter) {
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

func (ws *waiters) watch(w *waiter, seq string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.seq = seq
}

func (ws *waiters) wake(ref Ref) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.byRef[ref] {
		w.look.raise()
	}
}

func (ws *waiters) poll(ctx context.Context, s *store.Store, connected signal) {
	tick := time.NewTicker(store.PollInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-connected:
		case <-ctx.Done():
			return
		}
		var polls sync.WaitGroup
		for partition, refs := range ws.watched(s) {
			polls.Go(func() {
				// After an error, the next poll tries again.
				over, _ := s.Unwatched(ctx, partition, slices.Collect(maps.Keys(refs)))
				for _, seq := range over {
					ws.wake(refs[seq])
				}
			})
		}
		polls.Wait()
	}
}

// watched returns the watched tasks by partition and seq, and wakes the waiters that have none.
func (ws *waiters) watched(s *store.Store) map[int]map[string]Ref {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	watched := map[int]map[string]Ref{}
	for ref, all := range ws.byRef {
		partition := s.PartitionOf(store.Ref(ref))
		for _, w := range all {
			if w.seq == "" {
				w.look.raise()
				continue
			}
			if watched[partition] == nil {
				watched[partition] = map[string]Ref{}
			}
			watched[partition][w.seq] = ref
		}
	}
	return watched
}
