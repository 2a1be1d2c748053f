package inspect

import (
	"cmp"
	"context"
	"sync"

	"github.com/dueq/dueq/internal/convert"
	"github.com/dueq/dueq/internal/store"
)

// A watcher lets the calls of Wait in one partition share round trips, so that
// any number of them use one connection and leave the others to the application.
//
// Waiters owns it. Its goroutine runs only while there are requests, and mu guards the fields below it.
type watcher struct {
	store *store.Store

	mu      sync.Mutex
	busy    bool
	pending []*watchRequest
}

// A watchRequest's result may be read once done is closed.
type watchRequest struct {
	ref    store.Ref
	done   chan struct{}
	result store.Watched
	err    error
}

// watch is [store.Store.Watch] for one task.
func (w *watcher) watch(ctx context.Context, ref store.Ref) (store.Watched, error) {
	if err := ctx.Err(); err != nil {
		return store.Watched{}, err
	}
	request := &watchRequest{ref: ref, done: make(chan struct{})}
	w.mu.Lock()
	if w.pending = append(w.pending, request); !w.busy {
		w.busy = true
		go w.run()
	}
	w.mu.Unlock()

	select {
	case <-request.done:
		return request.result, request.err
	case <-ctx.Done():
		return store.Watched{}, ctx.Err()
	}
}

func (w *watcher) run() {
	for requests := w.take(); len(requests) > 0; requests = w.take() {
		w.send(requests)
	}
}

// take returns the pending requests. If there are none, the goroutine must end.
func (w *watcher) take() []*watchRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	requests := w.pending
	w.pending, w.busy = nil, len(requests) > 0
	return requests
}

func (w *watcher) send(requests []*watchRequest) {
	for len(requests) > 0 {
		batch := requests[:min(len(requests), store.MaxWatched)]
		results, err := w.store.Watch(w.store.Lifetime(), convert.Slice(batch, func(r *watchRequest) store.Ref { return r.ref }))
		switch {
		case store.IsBadData(err) && len(batch) > 1:
			// One task's damage must not fail the others.
			for i := range batch {
				w.send(batch[i : i+1])
			}
			requests = requests[len(batch):]
		case err != nil:
			for _, r := range requests {
				r.err = cmp.Or(w.store.Err(), err)
				close(r.done)
			}
			return
		default:
			for i, r := range requests[:len(results)] {
				r.result = results[i]
				close(r.done)
			}
			requests = requests[len(results):]
		}
	}
}
