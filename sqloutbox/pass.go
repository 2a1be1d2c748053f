package sqloutbox

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// passResult is what a pass has done.
type passResult struct {
	relayed int
	// unfinished has the partitions that may still have rows, because they failed or were left out.
	unfinished partitionSet
	// redisErr is the error of the first partition that failed.
	redisErr error
	// refusal is the error of the first row that the pass parked.
	refusal error
	// err is set if the pass stopped early.
	err error
}

// A pass relays the rows that were committed when it began, batch by batch: it reads the rows,
// registers their tasks, deletes the rows, and retires their tokens.
//
// One goroutine owns the pass. While register calls the partitions concurrently, a mutex of its own
// guards active and result.
type pass struct {
	relay *relay
	store *store.Store
	// timeout limits the calls to one partition for one batch.
	timeout time.Duration
	// active has the partitions that the pass works on. A partition that fails is removed.
	active partitionSet
	pins   pins
	result passResult
}

func runPass(ctx context.Context, r *relay, partitions partitionSet, timeout time.Duration) passResult {
	p := &pass{relay: r, store: r.engine.Store, timeout: timeout, active: slices.Clone(partitions), pins: pins{}}
	err := p.run(ctx)
	p.result.err = cmp.Or(ctx.Err(), context.Cause(p.store.Lifetime()))
	if p.result.err == nil {
		p.result.err = r.tables.diagnose(ctx, err)
	}
	p.result.unfinished = p.active.complement()
	return p.result
}

// run relays one batch, which is usually all there is. If more rows wait, it notes the highest row
// number and relays up to there, so that the pass ends even while new rows keep coming.
//
// That second stage starts from the lowest row again, because rows are not numbered in the order of
// their commits. A lower row that committed after the first batch may have to precede a higher one.
func (p *pass) run(ctx context.Context) error {
	b, err := p.relayFirstBatch(ctx, nil)
	if err != nil || !b.full {
		return err
	}
	last, err := p.relay.tables.lastNumber(ctx)
	if err != nil {
		return err
	}
	return p.relayUpTo(ctx, last)
}

// relayUpTo goes through the table in narrow windows. Postgres's statistics often still say that
// the table is empty, and without a window it would sort the whole remaining backlog for each
// batch.
func (p *pass) relayUpTo(ctx context.Context, last int64) error {
	const minWidth = 2 * batchRows
	w, width := window{after: math.MinInt64, upTo: last}, int64(minWidth)
	for {
		b, err := p.relayFirstBatch(ctx, &w)
		if err != nil || !b.full && w.upTo == last {
			return err
		}
		if b.full {
			w.after, width = b.last, minWidth
		} else {
			w.after, width = w.upTo, 2*width
		}
		w.upTo = min(w.after+width, last)
	}
}

// relayFirstBatch relays the first rows of a window, or of the table if w is nil. Whenever an epoch
// turns out to be stale, it reads the rows again.
func (p *pass) relayFirstBatch(ctx context.Context, w *window) (batch, error) {
	for !p.active.empty() {
		epochs := p.relay.knownEpochs()
		b, err := p.relay.tables.read(ctx, w, p.active)
		if err != nil {
			return b, err
		}
		if stale, err := p.relayBatch(ctx, &b, epochs); err != nil || !stale {
			return b, err
		}
	}
	return batch{}, nil
}

// relayBatch registers a batch's tasks and deletes their rows. It reports whether an epoch was
// stale, in which case some rows must be read again.
func (p *pass) relayBatch(ctx context.Context, b *batch, epochs []string) (stale bool, err error) {
	tasks, err := p.decode(ctx, b)
	if err != nil {
		return false, err
	}
	var confirmed []*store.Registration
	for rest := tasks; len(rest) > 0 && !stale; {
		n := p.independentPrefix(rest)
		var more []*store.Registration
		more, stale = p.register(ctx, b, rest[:n], epochs)
		confirmed, rest = append(confirmed, more...), rest[n:]
	}
	if len(confirmed) == 0 {
		return stale, nil
	}

	if err := p.relay.tables.delete(ctx, rowsOf(confirmed)); err != nil {
		return false, err
	}
	p.result.relayed += len(confirmed)
	p.afterDelete(ctx, b.source, confirmed)
	return stale, nil
}

func rowsOf(tasks []*store.Registration) []store.RowID {
	rows := make([]store.RowID, len(tasks))
	for i, r := range tasks {
		rows[i] = r.Row
	}
	return rows
}

// decode returns the registrations of a batch's valid rows, and parks the others.
func (p *pass) decode(ctx context.Context, b *batch) (valid []*store.Registration, err error) {
	for _, r := range b.rows {
		task, refusal := decodeRow(p.relay.engine.Encoder, r.task, r.Token)
		if refusal != nil {
			if err := p.park(ctx, r.RowID, refusal); err != nil {
				return nil, err
			}
			continue
		}
		task.Row, task.DelayStart = r.RowID, delayStart(&task.Registration, r.created, b.readAt)
		p.pins.track(callOf(r.RowID), task.callSize)
		valid = append(valid, &task.Registration)
	}
	return valid, nil
}

// delayStart makes a task's Delay and IgnoreAfter count from its Enqueue, and not from the relay.
//
// IgnoreAfter counts from the due time, so the due time is backdated. In a lane, that could put the
// task ahead of an earlier one, so a task in a lane is backdated only if it has expired and will
// never start.
func delayStart(r *store.Registration, created, now int64) store.DelayStart {
	overdue := time.Duration(now-created)*time.Millisecond - r.Delay
	limit := r.Settings.IgnoreAfter
	backdate := limit > 0 && r.RunAt.IsZero() && (r.Settings.Lane == "" || overdue > limit)
	if r.Delay == 0 && !backdate {
		return store.DelayStart{}
	}
	return store.DelayStart{At: created, Backdate: backdate}
}

func (p *pass) park(ctx context.Context, id store.RowID, refusal error) error {
	if err := p.relay.tables.park(ctx, id, refusal); err != nil {
		return err
	}
	table := p.relay.tables.names[0]
	p.relay.engine.Log.Error("dueq: parked a row of the SQL outbox", "table", table, "row", id.Number, "error", refusal)
	p.result.refusal = cmp.Or(p.result.refusal, fmt.Errorf("row %d of %s is parked: %w", id.Number, table, refusal))
	return nil
}

// independentPrefix returns how many of the first tasks can be sent to their partitions
// concurrently. A dependency with IfExists counts as met if it arrives before its target, so its
// task must wait for an earlier row that holds the target.
func (p *pass) independentPrefix(tasks []*store.Registration) int {
	earlier := map[store.Ref]bool{}
	for i, r := range tasks {
		for _, d := range r.DependsOn {
			if d.IfExists && !d.Expected && earlier[d.Ref] && p.store.PartitionOf(d.Ref) != p.store.PartitionOf(r.Ref) {
				return i
			}
		}
		earlier[r.Ref] = true
	}
	return len(tasks)
}

// register sends tasks to their partitions, and returns those that Redis has confirmed.
func (p *pass) register(ctx context.Context, b *batch, tasks []*store.Registration, epochs []string) (confirmed []*store.Registration, stale bool) {
	var mu sync.Mutex
	p.eachPartition(ctx, tasks, func(ctx context.Context, partition int, tasks []*store.Registration) {
		done, epoch, err := p.store.RegisterRows(ctx, store.Rows{
			Source: b.source, Partition: partition, Epoch: epochs[partition], ReadAt: b.readAt, Registrations: tasks,
		})
		mu.Lock()
		defer mu.Unlock()
		confirmed = append(confirmed, done...)
		switch {
		case err != nil:
			p.active[partition] = false
			p.result.redisErr = cmp.Or(p.result.redisErr, fmt.Errorf("partition %d: %w", partition, err))
		case epoch != epochs[partition]:
			p.relay.setEpoch(partition, epoch)
			stale = true
		}
	})
	return confirmed, stale
}

// afterDelete retires the tokens of deleted rows, and removes their pins. It ignores errors,
// because Run retires leftover tokens, and pins expire.
func (p *pass) afterDelete(ctx context.Context, source string, deleted []*store.Registration) {
	p.eachPartition(ctx, deleted, func(ctx context.Context, partition int, tasks []*store.Registration) {
		_ = p.store.RetireTokens(ctx, source, partition, rowsOf(tasks))
	})
	ctx, cancel := p.store.WithTimeout(ctx, p.timeout)
	defer cancel()
	_ = p.pins.release(ctx, p.store, deleted)
}

// eachPartition calls fn concurrently for the tasks of each active partition, within the pass's timeout.
func (p *pass) eachPartition(ctx context.Context, tasks []*store.Registration, fn func(context.Context, int, []*store.Registration)) {
	byPartition := map[int][]*store.Registration{}
	for _, r := range tasks {
		if partition := p.store.PartitionOf(r.Ref); p.active[partition] {
			byPartition[partition] = append(byPartition[partition], r)
		}
	}
	ctx, cancel := p.store.WithTimeout(ctx, p.timeout)
	defer cancel()
	var calls sync.WaitGroup
	for partition, tasks := range byPartition {
		calls.Go(func() { fn(ctx, partition, tasks) })
	}
	calls.Wait()
}
