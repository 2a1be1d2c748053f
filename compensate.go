package dueq

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

const (
	// takeoverLease is how long a replica has to store the outcomes of the expired
	// tasks that it has taken over.
	takeoverLease = 5 * time.Second
	// sweepLockTTL is how long a replica that stalls can keep the others from sweeping.
	sweepLockTTL = 2 * time.Second
	// sweepPause lets a steady stream of timers be fired in batches.
	sweepPause = 20 * time.Millisecond
)

var errWorkerLost = fmt.Errorf("%w: the worker was lost during the attempt", ErrLeaseLost)

// Report says what a pass of the compensation loop did.
type Report struct {
	// Recovered counts the tasks that were taken back from lost workers.
	Recovered int
	// Damaged counts the unreadable tasks that were set aside as Failed.
	Damaged int
	// Trimmed counts the ended tasks whose records were dropped.
	Trimmed int
	// Ignored counts the tasks that had not started within their IgnoreAfter.
	Ignored int
	// Fired counts the ticks of schedules.
	Fired int
}

// Compensate makes one full pass of the loop that runs inside every [Worker.Run]:
// it takes back the tasks whose leases have run out, fires timers and schedules,
// relays the outbox and trims ended tasks. It also looks at every Blocked task, and
// releases those that a failover or a restart has cut off from their dependencies.
// It runs no handler, and waits for [Config.Prepare] until ctx ends. After an error,
// the Report says what was done.
func (q *Queue) Compensate(ctx context.Context) (*Report, error) {
	var (
		mu    sync.Mutex
		total Report
	)
	err := q.store.EachShard(ctx, func(partitions []int) error {
		var r Report
		err := q.compensateShard(ctx, partitions, &r)
		mu.Lock()
		defer mu.Unlock()
		total.Recovered += r.Recovered
		total.Damaged += r.Damaged
		total.Trimmed += r.Trimmed
		total.Ignored += r.Ignored
		total.Fired += r.Fired
		return err
	})
	return &total, errs.Wrap("compensate", err)
}

func (q *Queue) compensateShard(ctx context.Context, partitions []int, report *Report) error {
	var failures []error
	p := &pass{report: report, patient: true, unfired: func(err error) { failures = append(failures, err) }, tidy: func(chore func()) { chore() }}
	for _, partition := range partitions {
		for more := true; more; {
			swept, err := q.sweep(ctx, partition, p)
			// A schedule may have more ticks to catch up on.
			more = err == nil && (swept.More || len(swept.DueSchedules) > 0)
			if failures = append(failures, err); store.IsOutage(err) {
				// The other partitions are on the same server, and each would wait for it in turn.
				return errors.Join(failures...)
			}
		}
	}
	for _, partition := range partitions {
		failures = append(failures, q.store.DrainMailbox(ctx, partition))
	}
	_, err := q.audit(ctx, partitions)
	return errors.Join(append(failures, err)...)
}

// A pass is who sweeps: the loop, or a call of Compensate.
type pass struct {
	report *Report
	// patient waits for a slow Prepare, since the context may not outlive the pass.
	patient bool
	// unfired hears of a schedule that cannot fire. That is no reason to stop, and
	// its timer brings it up again.
	unfired func(error)
	// tidy does work that can wait, and need not be done at all.
	tidy func(func())
}

// sweep is one bounded step in one partition.
func (q *Queue) sweep(ctx context.Context, partition int, p *pass) (store.SweepResult, error) {
	report := p.report
	swept, err := q.store.Sweep(ctx, partition, takeoverLease)
	if err != nil {
		return swept, err
	}
	report.Trimmed += swept.Trimmed
	report.Ignored += swept.Ignored
	report.Damaged += swept.Damaged
	q.logDamaged(swept.Damaged)

	recoverErr := q.recoverTasks(ctx, swept.Expired, report)
	for _, name := range swept.DueSchedules {
		f, err := q.fireDue(ctx, name, p.patient)
		report.Fired += f.ticks
		switch {
		case err == nil:
			if len(f.pinned) > 0 {
				p.tidy(func() { q.unpinTick(ctx, name, &f) })
			}
		case store.IsOutage(err) || ctx.Err() != nil:
			return swept, errors.Join(recoverErr, err)
		default:
			p.unfired(err)
		}
	}
	return swept, recoverErr
}

// recoverTasks fails the attempts of tasks that have been taken over from lost workers.
func (q *Queue) recoverTasks(ctx context.Context, expired []store.Task, report *Report) error {
	endings := make([]ending, len(expired))
	for i := range expired {
		t := &expired[i]
		c, err := parseContent(t)
		if endings[i] = judge(t, &c, errWorkerLost); err != nil {
			endings[i] = judge(t, &c, err)
		}
		endings[i].ran = t.ReadAt.Sub(t.Started)
	}
	for len(endings) > 0 {
		outcomes := outcomesOf(endings[:batchLength(endings)])
		states, err := q.store.Finish(ctx, outcomes)
		if err != nil {
			return err
		}
		for i, state := range states {
			q.stored(&endings[i], state)
			if endings[i].Cause == string(CauseDamaged) {
				report.Damaged++
			} else if state != store.Refused {
				report.Recovered++
			}
		}
		endings = endings[len(outcomes):]
	}
	return nil
}

func (q *Queue) logDamaged(count int) {
	if count > 0 {
		q.log.Error("dueq: set aside tasks with unreadable records as failed", "count", count)
	}
}

func (q *Queue) logUnfired(err error) {
	q.log.Error("dueq: a schedule could not fire, and will be tried again", "error", err)
}

// compensate is one partition's loop. It sweeps when the alarm rings, which the
// worker's calls set whenever a timer is near, and so an idle loop costs nothing.
// Once stop has ended it finishes its step, for as long as ctx allows.
func (q *Queue) compensate(ctx, stop context.Context, partition int, timers *alarm) {
	// Unpinning waits for the outbox, which must not hold up ticks and leases.
	chores := make(chan func(), 1000)
	var tidier sync.WaitGroup
	defer tidier.Wait()
	defer close(chores)
	tidier.Go(func() {
		for chore := range chores {
			chore()
		}
	})
	p := &pass{report: &Report{}, unfired: q.logUnfired, tidy: func(chore func()) {
		select {
		case chores <- chore:
		default:
		}
	}}

	for async.Sleep(stop, sweepPause) == nil {
		select {
		case <-timers.rung:
		case <-stop.Done():
			return
		}
		next, err := q.sweepInTurn(ctx, stop, partition, p)
		if err != nil && stop.Err() == nil {
			q.log.Warn("dueq: the compensation loop failed, and will try again", "partition", partition, "error", err)
			_ = async.Sleep(stop, store.PollInterval)
		}
		timers.set(next)
	}
}

// sweepInTurn sweeps unless another replica is doing so, and returns the wait
// until the next timer. The lock only saves work, so a failure to write it, as
// at maxmemory, stops nothing.
func (q *Queue) sweepInTurn(ctx, stop context.Context, partition int, p *pass) (time.Duration, error) {
	switch lock, err := q.store.LockSweep(ctx, partition, sweepLockTTL); {
	case err == nil:
		defer lock.Release(ctx)
	case errors.Is(err, store.ErrNotHeld):
		return Forever, nil
	}

	for began := time.Now(); ; {
		swept, err := q.sweep(ctx, partition, p)
		if err != nil {
			return Forever, err
		}
		if !swept.More && len(swept.DueSchedules) == 0 || stop.Err() != nil || time.Since(began) > sweepLockTTL/2 {
			return swept.NextTimer, nil
		}
	}
}
