package worker

import (
	"context"
	"sync"

	"github.com/dueq/dueq/internal/async"
)

// sharedState makes a runner's planner safe for concurrent use by its pollers and handlers, and
// turns the planner's decisions into signals. It holds the runner's only mutex, which is taken
// before that of the leaseManager.
type sharedState struct {
	// wake has a signal for each partition's poller.
	wake []async.Signal
	// drained is raised once the runner is stopping and has no handler left.
	drained async.Signal
	// runErr is the Err method of Run's context.
	runErr func() error

	mu      sync.Mutex // guards planner
	planner *planner
}

func newSharedState(ctx context.Context, p *planner) *sharedState {
	s := &sharedState{planner: p, drained: async.NewSignal(), runErr: ctx.Err}
	for range p.partitions {
		s.wake = append(s.wake, async.NewSignal())
	}
	return s
}

// update calls change under the mutex, and then wakes whoever the change concerns.
func (s *sharedState) update(change func(*planner)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Run's goroutine stops the planner too, but a poller may get here first, and must not start a task.
	if !s.planner.stopping && s.runErr() != nil {
		s.planner.stop()
	}
	change(s.planner)
	for _, partition := range s.planner.takeWakeups() {
		s.wake[partition].Raise()
	}
	if s.planner.drained() {
		s.drained.Raise()
	}
}

func (s *sharedState) usage() usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.planner.slots.usage()
}

func (s *sharedState) unanswered() (outcomes, claims int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.planner.unanswered()
}
