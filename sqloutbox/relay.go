package sqloutbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/errs"
)

// quickTimeout is how long one partition may keep the other partitions' rows waiting.
const quickTimeout = 500 * time.Millisecond

// Flush returns once the tasks that were committed before the call are in Redis. It works in any
// replica, with or without [Outbox.Run], and concurrent calls share their work.
//
// The exception is a row that is refused as invalid or too large. Such a row is parked: it stays in
// the table with its error. Only the Flush that parks the row returns that error, after it has
// relayed the other rows. After any other error, the remaining rows wait for Run or a later Flush.
func (o *Outbox) Flush(ctx context.Context) error {
	err := o.engine.Store.RequireUpgrade(ctx)
	if err == nil {
		err = o.relay.flush(ctx)
	}
	return errs.Wrap("flush the outbox", err)
}

// A partitionSet has a flag for each partition of the namespace.
type partitionSet []bool

func (s partitionSet) empty() bool { return !slices.Contains(s, true) }

func (s partitionSet) members(yield func(partition int) bool) {
	for partition, member := range s {
		if member && !yield(partition) {
			return
		}
	}
}

func (s partitionSet) complement() partitionSet {
	others := make(partitionSet, len(s))
	for partition, member := range s {
		others[partition] = !member
	}
	return others
}

// A relay moves rows to Redis, in passes. Any number of relays can work on one table at once, which
// lua/lib/register/tokens.lua makes safe.
//
// There are two kinds of pass. A quick pass allows each partition quickTimeout. A partition that
// fails a quick pass is lagging, and is left to catch-up passes, which wait longer, until one of
// them succeeds. So a shard that is down delays no other shard.
//
// An Outbox owns the relay, and its calls of Flush and Run use it concurrently. mu guards epochs
// and lagging.
type relay struct {
	engine *engine
	tables *tables

	quick, catchUp *sharedPasses

	mu      sync.Mutex
	epochs  []string // the last known epoch of each partition
	lagging partitionSet
}

func newRelay(engine *engine, tables *tables) *relay {
	count := engine.Store.Partitions()
	return &relay{
		engine: engine, tables: tables, quick: newSharedPasses(), catchUp: newSharedPasses(),
		epochs: make([]string, count), lagging: make(partitionSet, count),
	}
}

func (r *relay) flush(ctx context.Context) error {
	first := r.quickPass(ctx)
	if first.err != nil || first.unfinished.empty() {
		return errors.Join(first.err, first.refusal)
	}
	second := r.catchUpPass(ctx, first.unfinished)
	return errors.Join(cmp.Or(second.err, second.redisErr), cmp.Or(first.refusal, second.refusal))
}

// quickPass relays the rows of the partitions that are not lagging.
func (r *relay) quickPass(ctx context.Context) passResult {
	return r.quick.share(ctx, nil, func() passResult {
		return r.pass(ctx, r.laggingPartitions().complement(), quickTimeout)
	})
}

// catchUpPass relays the rows of the given partitions, and waits for Redis as long as Queue.Enqueue would.
func (r *relay) catchUpPass(ctx context.Context, partitions partitionSet) passResult {
	return r.catchUp.share(ctx, partitions, func() passResult { return r.pass(ctx, partitions, dueq.Forever) })
}

func (r *relay) pass(ctx context.Context, partitions partitionSet, timeout time.Duration) passResult {
	result := runPass(ctx, r, partitions, timeout)
	if result.err != nil {
		return result
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for partition := range partitions.members {
		r.lagging[partition] = result.unfinished[partition]
	}
	return result
}

func (r *relay) laggingPartitions() partitionSet {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lagging)
}

func (r *relay) knownEpochs() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.epochs)
}

func (r *relay) setEpoch(partition int, epoch string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.epochs[partition] = epoch
}

// sharedPasses runs one pass at a time, and lets the callers that have waited for one pass share
// the result of the next. A relay owns it.
type sharedPasses struct {
	started atomic.Uint64
	// turn is a lock whose wait can be canceled. It guards the fields below, and a caller holds it
	// while running a pass or reading the last result.
	turn chan struct{}

	lastNumber     uint64
	lastPartitions partitionSet
	lastResult     passResult
}

func newSharedPasses() *sharedPasses { return &sharedPasses{turn: make(chan struct{}, 1)} }

// share returns the result of a pass that started after the call, for the same partitions. It runs
// pass itself unless another caller has already run such a pass.
func (s *sharedPasses) share(ctx context.Context, partitions partitionSet, pass func() passResult) passResult {
	startedBefore := s.started.Load()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return passResult{err: ctx.Err()}
	}
	if s.lastNumber > startedBefore && slices.Equal(s.lastPartitions, partitions) {
		return s.lastResult
	}
	number := s.started.Add(1)
	result := pass()
	// A pass whose context has ended is incomplete, so the next caller runs its own.
	if ctx.Err() == nil {
		s.lastNumber, s.lastPartitions, s.lastResult = number, partitions, result
	}
	return result
}
