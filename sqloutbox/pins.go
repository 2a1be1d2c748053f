package sqloutbox

import (
	"context"
	"slices"

	"github.com/dueq/dueq/internal/store"
)

// pins follows, by their IDs, the calls of Enqueue in which one task depends on another that
// could end and vanish first. That one is pinned until all of the call's tasks are registered.
// If relays share a call's rows, none of them knows when that is, and the pin runs out instead.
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
		id := parseRowID(r.Token).call()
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
