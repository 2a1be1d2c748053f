package sqloutbox

import (
	"context"
	"slices"

	"github.com/dueq/dueq/internal/store"
)

// pins tracks the calls of Enqueue that have pinned a task, by the calls' IDs.
//
// A call pins a task that another of its tasks depends on, if the first could end and lose its
// record before the second is registered. The pin comes off once one pass has registered all of
// the call's tasks. If several passes share them, it runs out after an hour instead.
type pins map[string]*pinningCall

type pinningCall struct {
	unregistered int
	pinned       []store.Ref
	// dependants has the partitions of the tasks that have dependencies.
	dependants []int
}

// expect notes a call with size tasks. A size of 0 says that it has pinned none.
func (p pins) expect(call string, size int) {
	if size > 0 && p[call] == nil {
		p[call] = &pinningCall{unregistered: size}
	}
}

// release notes that tasks are registered, and takes off the pins of the calls that they complete.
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
