package sqloutbox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/store"
)

// passResult is what a pass has done.
type passResult struct {
	relayed int
	// unfinished has the partitions that it was not asked for, or that failed. redisErr is the first failure.
	unfinished partitionSet
	redisErr   error
	// refusal is the error of the first row that it has parked.
	refusal error
	// err says why it has stopped early.
	err error
}

// A pass relays the rows that were committed when it began, batch by batch: it reads them,
// registers their tasks, deletes them, and retires their tokens. One goroutine owns it.
type pass struct {
	relay *relay
	store *store.Store
	// timeout limits the calls to one partition for one batch.
	timeout time.Duration
	// active has the partitions that it works on, and loses those that fail.
	active partitionSet
	pins   pins
	result passResult
}

func runPass(ctx context.Context, r *relay, partitions partitionSet, timeout time.Duration) passResult {
	p := &pass{relay: r, store: r.engine.Store, timeout: timeout, active: slices.Clone(partitions), pins: pins{}}
	err := p.run(ctx)
	if p.result.err = cmp.Or(ctx.Err(), context.Cause(p.store.Life())); p.result.err == nil {
		p.result.err = r.tables.explain(ctx, err)
	}
	p.result.unfinished = p.active.complement()
	return p.result
}

// run begins at the lowest row, since numbers are not in the order of commits. It moves up from
// there only within a bound that it has fixed before: a row above the bound may have to follow a
// lower one that was not committed yet when the pass went by.
func (p *pass) run(ctx context.Context) error {
	for rest := wholeTable; !p.active.empty(); {
		epochs := p.relay.knownEpochs()
		b, err := p.relay.tables.read(ctx, rest, p.active)
		if err != nil {
			return err
		}
		switch stale, err := p.relayBatch(ctx, &b, epochs); {
		case err != nil:
			return err
		case stale:
		case !b.full:
			return nil
		case rest == wholeTable:
			if rest.upTo, err = p.relay.tables.lastNumber(ctx); err != nil {
				return err
			}
		default:
			rest.after = b.last
		}
	}
	return nil
}

// relayBatch reports whether an epoch was stale, so that some rows must be read again.
func (p *pass) relayBatch(ctx context.Context, b *batch, epochs []string) (stale bool, err error) {
	tasks, err := p.decode(ctx, b.rows)
	if err != nil {
		return false, err
	}
	var confirmed []*store.Registration
	for rest := tasks; len(rest) > 0 && !stale; {
		n := p.independent(rest)
		var more []*store.Registration
		more, stale = p.register(ctx, b, rest[:n], epochs)
		confirmed, rest = append(confirmed, more...), rest[n:]
	}
	if len(confirmed) == 0 {
		return stale, nil
	}

	ids := make([]rowID, len(confirmed))
	for i, r := range confirmed {
		ids[i] = parseRowID(r.Token)
	}
	if err := p.relay.tables.delete(ctx, ids); err != nil {
		return false, err
	}
	p.result.relayed += len(ids)
	p.tidy(ctx, b.source, confirmed)
	return stale, nil
}

// decode returns the registrations of the rows that are valid, and parks the others.
func (p *pass) decode(ctx context.Context, rows []row) ([]*store.Registration, error) {
	decoded := make([]bridge.DecodedTask, len(rows))
	var valid []*store.Registration
	for i, r := range rows {
		task := &decoded[i]
		var refusal error
		if *task, refusal = p.relay.engine.Decode(r.task, r.token); refusal != nil {
			if err := p.park(ctx, r.rowID, refusal); err != nil {
				return nil, err
			}
			continue
		}
		if task.Token = r.String(); task.Delay > 0 {
			task.DelayFrom = r.created
		}
		p.pins.expect(r.call(), task.CallSize)
		valid = append(valid, &task.Registration)
	}
	return valid, nil
}

func (p *pass) park(ctx context.Context, id rowID, refusal error) error {
	if err := p.relay.tables.park(ctx, id, refusal); err != nil {
		return err
	}
	table := p.relay.tables.names[0]
	p.relay.engine.Log.Error("dueq: parked a row of the SQL outbox", "table", table, "row", id.number, "error", refusal)
	p.result.refusal = cmp.Or(p.result.refusal, fmt.Errorf("row %d of %s is parked: %w", id.number, table, refusal))
	return nil
}

// independent returns how many of the first tasks can go to their partitions at the same time.
// A dependency with IfExists is met if it arrives before its target, so it waits for an earlier
// row that has that target.
func (p *pass) independent(tasks []*store.Registration) int {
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

// tidy does what may fail once the rows are deleted: Run retires the tokens that are left, and pins run out.
func (p *pass) tidy(ctx context.Context, source string, deleted []*store.Registration) {
	p.eachPartition(ctx, deleted, func(ctx context.Context, partition int, tasks []*store.Registration) {
		tokens := make([]string, len(tasks))
		for i, r := range tasks {
			tokens[i] = r.Token
		}
		_ = p.store.RetireTokens(ctx, source, partition, tokens)
	})
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	_ = p.pins.release(ctx, p.store, deleted)
}

// eachPartition calls fn for the tasks of each active partition, side by side and within the timeout.
func (p *pass) eachPartition(ctx context.Context, tasks []*store.Registration, fn func(context.Context, int, []*store.Registration)) {
	byPartition := map[int][]*store.Registration{}
	for _, r := range tasks {
		if partition := p.store.PartitionOf(r.Ref); p.active[partition] {
			byPartition[partition] = append(byPartition[partition], r)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	var calls sync.WaitGroup
	for partition, tasks := range byPartition {
		calls.Go(func() { fn(ctx, partition, tasks) })
	}
	calls.Wait()
}
