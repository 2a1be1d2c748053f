package sqloutbox

import (
	"context"
	"slices"

	"github.com/dueq/dueq/internal/store"
)

// pins tracks the Enqueue calls that have pinned a task, by call ID. One pass owns it.
//
// A call pins a task if another task of the call depends on it, and it could end and lose its
// record before that dependant is registered. The pin is removed once a single pass has registered
// all of the call's tasks. If the tasks are split over several passes, the pin expires after an
// hour instead.
type pins map[string]*pinningCall

type pinningCall struct {
	unregistered int
	pinned       []store.Ref
	// dependants has the partitions of the tasks that have dependencies.
	dependants []int
}

// track starts to track a call with size tasks. A size of 0 means that the call has pinned nothing.
func (p pins) track(call string, size int) {
	if size > 0 && p[call] == nil {
		p[call] = &pinningCall{unregistered: size}
	}
}

// release counts tasks as registered, and removes the pins of each call that has no task left.
func (p pins) release(ctx context.Context, s *store.Store, registered []*store.Registration) error {
	var done pinningCall
	for i := 0; i < len(registered) && len(p) > 0; i++ {
		r := registered[i]
		id := callOf(r.Row)
		call := p[id]
		if call == nil {
			continue
		}
		if r.Pin != 0 {
			call.pinned = append(call.pinned, r.Ref)
		}
		if len(r.DependsOn) > 0 {
			call.dependants = append(call.dependants, s.PartitionOf(r.Ref))
		}
		if call.unregistered--; call.unregistered == 0 {
			done.pinned, done.dependants = append(done.pinned, call.pinned...), append(done.dependants, call.dependants...)
			delete(p, id)
		}
	}
	slices.Sort(done.dependants)
	return s.Unpin(ctx, done.pinned, slices.Compact(done.dependants))
}
