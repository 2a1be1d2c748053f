package compat

import (
	"maps"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/expect"
)

var farFuture = time.Date(2090, 1, 1, 0, 0, 0, 0, time.UTC)

func TestTaskIsManagedByTheOtherVersion(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *namespace, a, b *process) {
		ref := a.enqueue(job("1"))
		b.do("Reschedule", ref, farFuture)
		expect.Equal(t, "it is due then", a.get(ref).Due.Equal(farFuture), true)
		b.do("RunNow", ref)
		a.await(ref, dueq.Waiting, dueq.CauseDue)

		first := a.execute(ref)
		b.send("Delete", ref).failsWith(dueq.ErrBusy)
		b.do("Cancel", ref)
		first.expectStopped(dueq.ErrCanceled)
		first.end(failure)
		b.await(ref, dueq.Canceled, dueq.CauseCanceled)

		b.do("Rerun", ref, dueq.RerunOptions{})
		a.await(ref, dueq.Waiting, dueq.CauseDue)
		b.do("MarkComplete", ref)
		a.await(ref, dueq.Complete, dueq.CauseMarked)

		a.do("Rerun", ref, dueq.RerunOptions{EvenIfComplete: true})
		second := b.execute(ref)
		expect.Equal(t, "the IdempotencyKey is new", second.IdempotencyKey != first.IdempotencyKey, true)
		second.end(failure)
		third := a.execute(ref)
		expect.Equal(t, "the new IdempotencyKey", third.IdempotencyKey, second.IdempotencyKey)
		third.end(success)

		b.do("Delete", ref)
		a.enqueue(job("1"))
	})
}

func TestBulkOperationsChangeTheOtherVersionsTasks(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		for partition := range partitions {
			a.enqueue(n.taskIn(partition, "1"))
		}
		all := dueq.Filter{Type: replica.Type}
		change := func(p *process, state dueq.State, method string, args ...any) {
			t.Helper()
			expect.Equal(t, "the tasks changed by "+method, ask[int](p, method, args...), partitions)
			expect.Equal(t, "the tasks that are "+state.String(), a.count(state), partitions)
			n.expectAgreement("List", all)
		}
		change(b, dueq.Waiting, "RescheduleMany", all, farFuture)
		change(a, dueq.Waiting, "RunNowMany", all)
		change(b, dueq.Canceled, "CancelMany", all)
		change(a, dueq.Waiting, "RerunMany", all, dueq.RerunOptions{At: farFuture, Over: time.Hour})
		change(b, dueq.Complete, "MarkCompleteMany", all)
		expect.Equal(t, "the tasks deleted", ask[int](a, "DeleteMany", all), partitions)
	})
}

func TestPausesHoldTheOtherVersionBack(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		ref := b.enqueue(n.taskIn(partitions-1, "1"))
		for _, scope := range []dueq.Scope{{}, {Type: replica.Type}} {
			b.do("Resume", dueq.Scope{})
			a.do("Pause", scope)
			expectSame(t, "the pauses", ask[dueq.Stats](b, "Stats").Paused, []dueq.Scope{scope})
			b.await(ref, dueq.Waiting, dueq.CausePaused)
			b.send("Execute", ref).failsWith(dueq.ErrWrongState)
			b.send("ExecuteNext").failsWith(dueq.ErrNotFound)
		}
		a.do("Pause", dueq.Scope{Executor: "gpu"})
		b.await(b.enqueue(job("2"), func(t *dueq.Task) { t.Executor = "gpu" }), dueq.Waiting, dueq.CausePaused)

		b.start(dueq.WorkerConfig{})
		a.do("Resume", dueq.Scope{Type: replica.Type})
		b.nextIs(ref).end(success)
	})
}

// beginWait calls Wait, and returns once Wait has set its flag on the task.
func (n *namespace) beginWait(p *process, ref dueq.Ref) call {
	n.t.Helper()
	before := n.snapshot()
	waiting := p.send("Wait", ref)
	until(n.t, "Wait has flagged the task", func() bool { return !maps.Equal(n.snapshot(), before) })
	return waiting
}

func TestWaitSeesTheOtherVersionEndATask(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		ref := b.enqueue(job("1"))
		waiting := n.beginWait(a, ref)
		b.execute(ref).end(outcome{Result: &varied})

		var status replica.Status
		waiting.succeeds(&status)
		expectSame(t, "the result", status.Result, &varied)
	})
}

func TestLocksExcludeTheOtherVersion(t *testing.T) {
	eachWay(t, func(_ *testing.T, _ *namespace, a, b *process) {
		const name = "report {daily}"
		a.do("Lock", name)
		b.send("Lock", name).failsWith(dueq.ErrLocked)
		a.do("Unlock")
		b.do("Lock", name)
		b.do("Unlock")
	})
}

func TestWorkersAndActivityShowTheOtherVersion(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		b.start(dueq.WorkerConfig{Concurrency: 7})
		b.nextIs(a.enqueue(job("1"))).end(success)
		until(t, "the worker shows itself", func() bool {
			workers := ask[[]dueq.WorkerStatus](a, "Workers")
			return len(workers) == 1 && workers[0].PID == b.cmd.Process.Pid && workers[0].Concurrency == 7
		})
		n.expectAgreement("Workers")
		until(t, "the attempt is counted", func() bool {
			completed := 0
			for _, tally := range ask[dueq.Activity](a, "Activity", 10*time.Minute).Types[replica.Type] {
				completed += tally.Completed
			}
			return completed == 1
		})
	})
}
