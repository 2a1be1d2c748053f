package outcome

import (
	"sync"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// activityInterval is how long counts gather before they are sent.
const activityInterval = time.Second

// An activityReporter counts this process's attempts, and adds them to the namespace's activity in
// batches. A Recorder owns it. It has no goroutine: the first count of a batch sets a timer.
type activityReporter struct {
	store *store.Store
	// sending lets a final flush wait for one that the timer has started.
	sending sync.Mutex

	mu      sync.Mutex    // guards the fields below
	pending store.Tallies // nil while the timer is not set
	timer   *time.Timer
}

// count adds an attempt that has left its task in a state.
func (r *activityReporter) count(taskType string, state store.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending == nil {
		r.pending, r.timer = store.Tallies{}, time.AfterFunc(activityInterval, r.flush)
	}
	switch tally := r.pending.Of(taskType); state.Public() {
	case store.Complete:
		tally.Completed++
	case store.Waiting:
		tally.Retried++
	case store.Failed:
		tally.Failed++
	}
}

func (r *activityReporter) flush() {
	r.sending.Lock()
	defer r.sending.Unlock()
	r.mu.Lock()
	tallies := r.pending
	if r.pending = nil; tallies != nil {
		r.timer.Stop()
	}
	r.mu.Unlock()

	ctx, cancel := r.store.Briefly(r.store.Lifetime())
	defer cancel()
	// An error needs no log entry here, since the worker's own calls meet the same one and log it.
	_ = r.store.AddActivity(ctx, tallies)
}
