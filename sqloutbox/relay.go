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

// promptTimeout is how long a partition may keep the other partitions' rows waiting.
const promptTimeout = 500 * time.Millisecond

// Flush returns once the tasks that were committed before the call are in Redis. It works in
// any replica, with or without Run, and concurrent calls share their work.
//
// The exception is a row that is refused as invalid or too large. It is parked: it stays in the
// table with its error. Only the Flush that parks it returns that error, after it has relayed the
// other rows. After any other error the rows that are left stay, for Run or a later Flush.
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

// A relay carries rows to Redis, in passes. Any number of relays can work on one table at once,
// which lua/lib/tokens.lua makes safe. Flush and Run share their Outbox's relay.
//
// A prompt pass gives each call little time. A partition that fails it is lagging, and is left
// to patient passes until one of those succeeds. So a shard that is down holds up no other.
type relay struct {
	engine *engine
	tables *tables

	prompt, patient *sharedPasses

	mu      sync.Mutex // guards what follows
	epochs  []string   // of each partition, as last heard
	lagging partitionSet
}

func newRelay(engine *engine, tables *tables) *relay {
	count := engine.Store.Partitions()
	return &relay{
		engine: engine, tables: tables, prompt: newSharedPasses(), patient: newSharedPasses(),
		epochs: make([]string, count), lagging: make(partitionSet, count),
	}
}

func (r *relay) flush(ctx context.Context) error {
	first := r.passPromptly(ctx)
	if first.err != nil || first.unfinished.empty() {
		return errors.Join(first.err, first.refusal)
	}
	second := r.passPatiently(ctx, first.unfinished)
	return errors.Join(cmp.Or(second.err, second.redisErr), cmp.Or(first.refusal, second.refusal))
}

// passPromptly relays the rows of the partitions that are not lagging.
func (r *relay) passPromptly(ctx context.Context) passResult {
	return r.prompt.share(ctx, nil, func() passResult {
		return r.pass(ctx, r.laggingPartitions().complement(), promptTimeout)
	})
}

// passPatiently relays the rows of some partitions, and waits for Redis as long as Enqueue would.
func (r *relay) passPatiently(ctx context.Context, partitions partitionSet) passResult {
	return r.patient.share(ctx, partitions, func() passResult { return r.pass(ctx, partitions, dueq.Forever) })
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

// sharedPasses runs one pass at a time, and lets the callers who have waited for it share the next.
type sharedPasses struct {
	begun atomic.Uint64
	// turn has a value while a caller runs a pass or reads the last, and so guards what follows.
	turn chan struct{}

	lastNumber     uint64
	lastPartitions partitionSet
	lastResult     passResult
}

func newSharedPasses() *sharedPasses { return &sharedPasses{turn: make(chan struct{}, 1)} }

// share returns the result of a pass that began after the call, and was asked for the same partitions.
func (s *sharedPasses) share(ctx context.Context, partitions partitionSet, pass func() passResult) passResult {
	begunBefore := s.begun.Load()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return passResult{err: ctx.Err()}
	}
	if s.lastNumber > begunBefore && slices.Equal(s.lastPartitions, partitions) {
		return s.lastResult
	}
	number := s.begun.Add(1)
	result := pass()
	// A pass whose context has ended is incomplete, so the next caller runs its own.
	if ctx.Err() == nil {
		s.lastNumber, s.lastPartitions, s.lastResult = number, partitions, result
	}
	return result
}
