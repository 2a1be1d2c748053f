package sqloutbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

const (
	// After a poll that has found rows the next follows soon. The wait then doubles.
	shortestPoll = 5 * time.Millisecond
	longestPoll  = 250 * time.Millisecond
	// retryInterval is how often Run tries again what has failed, and asks for the lock.
	retryInterval = time.Second
	// lockSpan is how long a replica that dies or freezes keeps the others from polling.
	lockSpan         = 5 * time.Second
	cleanUpInterval  = 10 * time.Second
	warningsInterval = 10 * time.Second
)

// Run relays committed rows until ctx ends, and then returns nil. Call it in every replica: one
// at a time polls the table, and if that dies or freezes another goes on within 15 seconds.
// It also deletes the keys of Once whose retention is over.
//
// It returns ErrInvalid at once for a wrong Dialect or a missing table, and ErrClosed once the
// Queue is closed. It logs and outlasts an outage of the database or Redis, and in a namespace
// of format 1 it waits for [dueq.Queue.Upgrade].
func (o *Outbox) Run(ctx context.Context) error {
	life := o.engine.Store.Lifetime()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(life, stop)()
	r := &runner{outbox: o, warned: map[string]time.Time{}}
	return errs.Wrap("run the outbox", cmp.Or(r.run(ctx), context.Cause(life)))
}

// A runner is one call of Run.
type runner struct {
	outbox *Outbox
	// Only Run's own goroutine uses these two.
	source string
	lock   *store.Lock // nil unless it is held

	mu     sync.Mutex
	warned map[string]time.Time // when each warning was last logged
}

func (r *runner) run(ctx context.Context) error {
	for ; ctx.Err() == nil; _ = async.Sleep(ctx, retryInterval) {
		switch err := r.prepare(ctx); {
		case errors.Is(err, dueq.ErrInvalid):
			return err
		case err != nil:
			r.warn(ctx, "dueq: the SQL outbox's relay cannot start, and will try again", err)
		case r.mayPoll(ctx):
			r.lead(ctx)
		}
	}
	return nil
}

// prepare does nothing once it has succeeded.
func (r *runner) prepare(ctx context.Context) (err error) {
	o := r.outbox
	if err = o.tables.verify(ctx); err == nil {
		err = o.engine.Store.RequireUpgrade(ctx)
	}
	if err == nil && r.source == "" {
		r.source, err = o.tables.source(ctx)
	}
	return err
}

// mayPoll takes or refreshes the lock, and reports false if another replica has it. The lock
// only saves queries, so a failure to write it, as when its shard is down, stops nothing.
func (r *runner) mayPoll(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, retryInterval)
	defer cancel()
	if r.lock != nil && !errors.Is(r.lock.Refresh(ctx), store.ErrNotHeld) {
		return true
	}
	var err error
	r.lock, err = r.outbox.engine.Store.LockRelay(ctx, r.source, lockSpan)
	return !errors.Is(err, store.ErrNotHeld)
}

// lead polls until another replica has the lock, or a query fails. It then releases the lock, since
// another replica may still reach the database.
func (r *runner) lead(ctx context.Context) {
	term, end := context.WithCancel(ctx)
	var loops sync.WaitGroup
	loops.Go(func() {
		defer end()
		r.warn(term, "dueq: the SQL outbox's relay failed, and will try again", r.poll(term))
	})
	loops.Go(func() {
		r.repeat(term, retryInterval, "dueq: rows of the SQL outbox are held up, and will be tried again", r.relayLagging)
	})
	loops.Go(func() {
		interval := max(min(cleanUpInterval, r.outbox.keyRetention), retryInterval)
		r.repeat(term, interval, "dueq: cleaning up after the SQL outbox failed, and will be tried again", r.cleanUp)
	})
	for async.Sleep(term, retryInterval) == nil {
		if !r.mayPoll(term) {
			break
		}
	}
	end()
	loops.Wait()

	if r.lock != nil {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), retryInterval)
		defer cancel()
		r.lock.Release(leaving)
		r.lock = nil
	}
}

func (r *runner) poll(ctx context.Context) error {
	for wait := longestPoll; ; {
		result := r.outbox.relay.passPromptly(ctx)
		if wait = min(2*wait, longestPoll); result.relayed > 0 {
			wait = shortestPoll
		}
		if result.err != nil {
			return result.err
		}
		if err := async.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func (r *runner) relayLagging(ctx context.Context) error {
	relay := r.outbox.relay
	result := relay.passPatiently(ctx, relay.laggingPartitions())
	return cmp.Or(result.err, result.redisErr)
}

func (r *runner) cleanUp(ctx context.Context) error {
	return errors.Join(r.outbox.tables.trimKeys(ctx), r.retireOrphans(ctx))
}

// retireOrphans retires the tokens that relays have left behind by stopping after they had deleted rows.
func (r *runner) retireOrphans(ctx context.Context) error {
	s, tables := r.outbox.engine.Store, r.outbox.tables
	source, err := tables.source(ctx)
	if err != nil {
		return err
	}
	retire := func(partition int, rows []store.RowID) error {
		present, err := tables.present(ctx, rows)
		if err != nil {
			return err
		}
		return s.RetireTokens(ctx, source, partition, slices.DeleteFunc(rows, func(row store.RowID) bool { return present[row] }))
	}
	return s.EachShard(ctx, func(partitions []int) error {
		for _, partition := range partitions {
			if err := s.UnretiredRows(ctx, source, partition, func(rows []store.RowID) error { return retire(partition, rows) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// repeat calls step until ctx ends, and warns of its failures.
func (r *runner) repeat(ctx context.Context, interval time.Duration, warning string, step func(context.Context) error) {
	for ; ctx.Err() == nil; _ = async.Sleep(ctx, interval) {
		r.warn(ctx, warning, step(ctx))
	}
}

// warn logs an error, unless it comes from the end of ctx or the same warning was logged just before.
func (r *runner) warn(ctx context.Context, warning string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && ctx.Err() == nil && time.Since(r.warned[warning]) >= warningsInterval {
		r.warned[warning] = time.Now()
		r.outbox.engine.Log.Warn(warning, "table", r.outbox.tables.names[0], "error", err)
	}
}
