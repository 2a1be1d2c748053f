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
	// After a poll that found rows, the next follows after minPollInterval. The interval then
	// doubles up to maxPollInterval.
	minPollInterval = 5 * time.Millisecond
	maxPollInterval = 250 * time.Millisecond
	// retryInterval is how often Run retries a step that failed, and asks for the lock.
	retryInterval = time.Second
	// lockTTL is how long a replica that has died or frozen keeps the others from polling.
	lockTTL         = 5 * time.Second
	cleanUpInterval = 10 * time.Second
)

// Run relays committed rows until ctx ends, and then returns nil. Call it in every replica. One
// replica at a time polls the table, and if that replica dies or freezes, another takes over within
// 15 seconds. Run also deletes the keys of [Outbox.Once] whose retention is over.
//
// Run returns [dueq.ErrInvalid] at once for a wrong Dialect or a missing table, and
// [dueq.ErrClosed] once the Queue is closed. During an outage of the database or Redis, it logs the
// errors and keeps trying. In a namespace of format 1, it waits for [dueq.Queue.Upgrade].
func (o *Outbox) Run(ctx context.Context) error {
	life := o.engine.Store.Lifetime()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(life, stop)()
	r := &runner{
		outbox:        o,
		startFailed:   warning{text: "dueq: the SQL outbox's relay cannot start, and will try again"},
		pollFailed:    warning{text: "dueq: the SQL outbox's relay failed, and will try again"},
		catchUpFailed: warning{text: "dueq: rows of the SQL outbox are held up, and will be tried again"},
		cleanUpFailed: warning{text: "dueq: cleaning up after the SQL outbox failed, and will be tried again"},
	}
	return errs.Wrap("run the outbox", cmp.Or(r.run(ctx), context.Cause(life)))
}

// A runner is the state of one call of Run, whose goroutine owns it. The loops that lead
// starts use only outbox and the warnings, which are safe for concurrent use.
type runner struct {
	outbox *Outbox
	source string
	lock   *store.Lock // nil unless it is held

	startFailed, pollFailed, catchUpFailed, cleanUpFailed warning
}

// A warning is a log message with a rate limit of its own.
type warning struct {
	text    string
	limiter async.LogLimiter
}

func (r *runner) run(ctx context.Context) error {
	for ; ctx.Err() == nil; _ = async.Sleep(ctx, retryInterval) {
		switch err := r.prepare(ctx); {
		case errors.Is(err, dueq.ErrInvalid):
			return err
		case err != nil:
			r.warn(ctx, &r.startFailed, err)
		case r.acquireLock(ctx):
			r.lead(ctx)
		}
	}
	return nil
}

// prepare checks the tables and the namespace's format, and reads the source. Once it has
// succeeded, further calls do nothing.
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

// acquireLock takes or refreshes the lock, and reports false only if another replica holds it. The
// lock merely saves queries, so polling goes on if it cannot be written, as when its shard is down.
func (r *runner) acquireLock(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, retryInterval)
	defer cancel()
	if r.lock != nil && !errors.Is(r.lock.Refresh(ctx), store.ErrNotHeld) {
		return true
	}
	var err error
	r.lock, err = r.outbox.engine.Store.LockRelay(ctx, r.source, lockTTL)
	return !errors.Is(err, store.ErrNotHeld)
}

// lead polls the table, catches up on lagging partitions and cleans up, until another replica has
// the lock or a poll's query fails. It then releases the lock, since another replica may still
// reach the database.
func (r *runner) lead(ctx context.Context) {
	term, end := context.WithCancel(ctx)
	var loops sync.WaitGroup
	loops.Go(func() {
		defer end()
		r.warn(term, &r.pollFailed, r.poll(term))
	})
	loops.Go(func() {
		r.repeat(term, retryInterval, &r.catchUpFailed, r.relayLagging)
	})
	loops.Go(func() {
		interval := max(min(cleanUpInterval, r.outbox.keyRetention), retryInterval)
		r.repeat(term, interval, &r.cleanUpFailed, r.cleanUp)
	})
	for async.Sleep(term, retryInterval) == nil {
		if !r.acquireLock(term) {
			break
		}
	}
	end()
	loops.Wait()

	if r.lock != nil {
		releaseCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retryInterval)
		defer cancel()
		r.lock.Release(releaseCtx)
		r.lock = nil
	}
}

func (r *runner) poll(ctx context.Context) error {
	for wait := maxPollInterval; ; {
		result := r.outbox.relay.quickPass(ctx)
		if wait = min(2*wait, maxPollInterval); result.relayed > 0 {
			wait = minPollInterval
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
	result := relay.catchUpPass(ctx, relay.laggingPartitions())
	return cmp.Or(result.err, result.redisErr)
}

func (r *runner) cleanUp(ctx context.Context) error {
	return errors.Join(r.outbox.tables.trimKeys(ctx), r.retireOrphans(ctx))
}

// retireOrphans retires the tokens that a relay left behind because it stopped right after deleting
// their rows.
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
func (r *runner) repeat(ctx context.Context, interval time.Duration, w *warning, step func(context.Context) error) {
	for ; ctx.Err() == nil; _ = async.Sleep(ctx, interval) {
		r.warn(ctx, w, step(ctx))
	}
}

// warn logs err with a warning, unless err is nil, Run is ending, or the warning was logged recently.
// Closing the Queue fails calls a moment before it ends ctx.
func (r *runner) warn(ctx context.Context, w *warning, err error) {
	if err != nil && ctx.Err() == nil && r.outbox.engine.Store.Err() == nil && w.limiter.Allow() {
		r.outbox.engine.Log.Warn(w.text, "table", r.outbox.tables.names[0], "error", err)
	}
}
