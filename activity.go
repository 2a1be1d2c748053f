package dueq

import (
	"context"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// Tally counts attempts by how they ended. Snoozes, hand-backs and attempts that
// left their task Canceled are not counted.
type Tally struct {
	// Completed counts the successes.
	Completed int
	// Retried counts the failures after which the task was to run again, and Failed the others.
	Retried, Failed int
}

func (t *Tally) add(other store.Tally) {
	t.Completed += other.Completed
	t.Retried += other.Retried
	t.Failed += other.Failed
}

// Activity is how attempts have ended lately, on all replicas together.
type Activity struct {
	// Start is when the first Tally of each list begins, by Redis's clock, and Step how
	// long each lasts. The last is still under way.
	Start time.Time
	Step  time.Duration
	// Total is that of all types.
	Total []Tally
	// Types has a list as long as Total for each type that has been active.
	Types map[string][]Tally
}

// Activity returns that of a span of time up to now: in steps of 10 seconds for up to
// 10 minutes, of a minute for up to 2 hours, and of an hour for up to 7 days.
//
// It is for charts, not for accounts. A process reports its attempts once a second and
// when it closes its Queue, so a crash or an outage loses some.
func (q *Queue) Activity(ctx context.Context, span time.Duration) (*Activity, error) {
	if span <= 0 || span > store.LongestActivity {
		return nil, errs.Wrap("activity", errs.Invalid("span", "%v is not above 0 and at most %v", span, store.LongestActivity))
	}
	stored, err := q.store.Activity(ctx, span)
	if err != nil {
		return nil, errs.Wrap("activity", err)
	}
	steps := len(stored.Steps)
	a := &Activity{Start: stored.Start, Step: stored.Step, Total: make([]Tally, steps), Types: map[string][]Tally{}}
	for i, byType := range stored.Steps {
		for taskType, tally := range byType {
			if a.Types[taskType] == nil {
				a.Types[taskType] = make([]Tally, steps)
			}
			a.Types[taskType][i].add(*tally)
			a.Total[i].add(*tally)
		}
	}
	return a, nil
}

// reportSpan is how long a reporter gathers attempts, and how long it waits for Redis.
const reportSpan = time.Second

// A reporter adds this process's attempts to the Activity, at no cost to Redis for each.
type reporter struct {
	store   *store.Store
	sending sync.Mutex

	mu      sync.Mutex
	pending store.Tallies // nil while the timer is not set
	timer   *time.Timer
}

// count notes a counted attempt that has left its task in a state.
func (r *reporter) count(taskType string, state State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending == nil {
		r.pending, r.timer = store.Tallies{}, time.AfterFunc(reportSpan, r.report)
	}
	switch tally := r.pending.Of(taskType); state {
	case Complete:
		tally.Completed++
	case Waiting:
		tally.Retried++
	case Failed:
		tally.Failed++
	}
}

func (r *reporter) report() {
	r.sending.Lock()
	defer r.sending.Unlock()
	r.mu.Lock()
	tallies := r.pending
	if r.pending = nil; tallies != nil {
		r.timer.Stop()
	}
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(r.store.Lifetime(), reportSpan)
	defer cancel()
	// Whatever keeps this from Redis, the worker's own calls meet it too, and log it.
	_ = r.store.AddActivity(ctx, tallies)
}
