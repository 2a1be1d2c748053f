package compat

import (
	"strconv"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

func retriedAtOnce(t *dueq.Task) { t.Backoff = policy.Fixed(0) }

// longLease cannot run out during a test. See expireLeases.
var longLease = dueq.WorkerConfig{Lease: time.Hour}

func TestAttemptsAlternateBetweenVersions(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *namespace, a, b *process) {
		ref := a.enqueue(job("1"), func(t *dueq.Task) { t.Backoff = policy.Fixed(time.Hour) })
		first := b.execute(ref)
		progress := dueq.Progress{Done: 3, Total: 10}
		b.do("Checkpoint", first.Handle, varied)
		b.do("SetProgress", first.Handle, progress)
		expect.Equal(t, "the progress", a.await(ref, dueq.Running, "").Progress, progress)
		a.send("Execute", ref).failsWith(dueq.ErrBusy)
		first.end(failure)
		status := a.await(ref, dueq.Waiting, dueq.CauseRetrying)
		expect.Equal(t, "the error", status.Failures[0].Error, failure.Error)
		expect.Equal(t, "the backoff", status.Due.Sub(status.Failures[0].EndedAt).Round(time.Second), time.Hour)

		resume := func(p *process, number int, checkpoint payload) *attempt {
			t.Helper()
			next := p.execute(ref)
			expect.Equal(t, "the attempt's number", next.Number, number)
			expect.Equal(t, "the IdempotencyKey", next.IdempotencyKey, first.IdempotencyKey)
			expectSame(t, "the checkpoint", next.Checkpoint, &checkpoint)
			return next
		}
		second := resume(a, 2, varied)
		a.do("Checkpoint", second.Handle, large)
		second.end(outcome{Snooze: time.Hour})
		b.await(ref, dueq.Waiting, dueq.CauseSnoozed)

		resume(b, 2, large).end(outcome{Error: "busy", RetryAfter: time.Millisecond})
		a.start(dueq.WorkerConfig{})
		a.nextIs(ref).end(success)
		status = b.await(ref, dueq.Complete, "")
		expect.Equal(t, "the attempts", status.Attempts, 3)
		expect.Equal(t, "the failures", len(status.Failures), 2)
	})
}

func TestAttemptsFailByTheOtherVersionsSettings(t *testing.T) {
	eachWay(t, func(_ *testing.T, _ *namespace, a, b *process) {
		b.start(dueq.WorkerConfig{})
		exhausted := a.enqueue(job("exhausted"), retriedAtOnce, func(t *dueq.Task) { t.MaxAttempts = 2 })
		b.nextIs(exhausted).end(failure)
		b.nextIs(exhausted).end(failure)
		a.await(exhausted, dueq.Failed, dueq.CauseExhausted)

		slow := a.enqueue(job("slow"), func(t *dueq.Task) { t.Timeout = 10 * time.Millisecond })
		running := b.nextIs(slow)
		running.expectStopped(dueq.ErrTimeout)
		running.end(permanent)
		a.await(slow, dueq.Failed, dueq.CausePermanent)
	})
}

func TestTasksStartByPriorityAndDueTime(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *namespace, a, b *process) {
		// Both versions register on the same indexes, so they must agree on the scores.
		var refs []dueq.Ref
		for priority := -2; priority <= 2; priority++ {
			for age, p := range []*process{a, b} {
				ref := p.enqueue(job(""), func(t *dueq.Task) {
					t.Priority, t.RunAt = priority, time.Now().Add(-time.Duration(age)*time.Hour)
				})
				refs = append([]dueq.Ref{ref}, refs...)
			}
		}
		b.start(dueq.WorkerConfig{Concurrency: 1})
		for _, ref := range refs {
			b.nextIs(ref).end(success)
		}

		const delay = 100 * time.Millisecond
		delayed := a.enqueue(job("delayed"), func(t *dueq.Task) { t.Delay = delay })
		b.nextIs(delayed).end(success)
		status := a.await(delayed, dueq.Complete, "")
		expect.Equal(t, "it waited for its delay", status.StartedAt.Sub(status.CreatedAt) >= delay, true)
	})
}

func TestExecuteNextTakesTheOtherVersionsTask(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		ref := a.enqueue(n.taskIn(partitions-1, "1"))
		execution := b.send("ExecuteNext")
		b.nextIs(ref).end(success)
		execution.succeeds(nil)
		expect.Equal(t, "the state", a.get(ref).State, dueq.Complete)
	})
}

func TestBothVersionsShareABacklog(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		const count, slots = 400, 8
		var tasks []dueq.Task
		for i := range count {
			tasks = append(tasks, n.taskIn(i%partitions, strconv.Itoa(i)))
		}
		a.start(dueq.WorkerConfig{Concurrency: slots})
		b.start(dueq.WorkerConfig{Concurrency: slots})
		// Both versions register all the tasks at the same time.
		created := 0
		for _, registration := range []call{a.send("EnqueueMany", tasks), b.send("EnqueueMany", tasks)} {
			var receipts []dueq.Receipt
			registration.succeeds(&receipts)
			for _, receipt := range receipts {
				if receipt.Outcome == dueq.Created {
					created++
				}
			}
		}
		expect.Equal(t, "the tasks created", created, count)

		// The workers take turns. Neither can hold more than its slots, so each gets half.
		started := map[dueq.Ref]bool{}
		finish := func(running *attempt) {
			expect.Equal(t, "the task has started before", started[running.Ref], false)
			started[running.Ref] = true
			running.end(success)
		}
		for range count/2 - slots {
			finish(a.next())
			finish(b.next())
		}
		var last []*attempt
		for range slots {
			last = append(last, a.next(), b.next())
		}
		for _, running := range last {
			finish(running)
		}
		until(t, "all are complete", func() bool { return a.count(dueq.Complete) == count })
	})
}
