package compat

import (
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

func TestKilledWorkerIsRecoveredByTheOtherVersion(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		victim := n.join(a.version)
		victim.start(longLease)
		resumable := b.enqueue(n.taskIn(1, "resumable"), retriedAtOnce, under(policy.Queue()))
		first := victim.nextIs(resumable)
		victim.do("Checkpoint", first.Handle, varied)
		once := b.enqueue(n.taskIn(2, "once"), func(t *dueq.Task) { t.MaxAttempts = 1 })
		victim.nextIs(once)
		victim.kill()
		n.expireLeases()

		b.start(dueq.WorkerConfig{})
		second := b.nextIs(resumable)
		expect.Equal(t, "the attempt's number", second.Number, 2)
		expect.Equal(t, "the IdempotencyKey", second.IdempotencyKey, first.IdempotencyKey)
		expectSame(t, "the checkpoint", second.Checkpoint, &varied)
		second.end(success)
		a.await(resumable, dueq.Complete, "")
		a.await(once, dueq.Failed, dueq.CauseLost)
	})
}

func TestReplacedOwnerWritesNothing(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		a.start(longLease)
		ref := b.enqueue(job("1"), retriedAtOnce)
		stale := a.nextIs(ref)
		a.freeze()
		n.expireLeases()
		expect.Equal(t, "the tasks recovered", ask[dueq.Report](b, "Compensate").Recovered, 1)
		owner := b.execute(ref)

		a.thaw()
		stale.expectStopped(dueq.ErrLeaseLost)
		a.send("Checkpoint", stale.Handle, varied).failsWith(dueq.ErrLeaseLost)
		stale.end(permanent)
		a.do("Stop")
		owner.end(success)
		a.await(ref, dueq.Complete, "")
	})
}

func TestShutdownHandsTasksToTheOtherVersion(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *namespace, a, b *process) {
		a.start(dueq.WorkerConfig{ShutdownGrace: time.Millisecond})
		ref := b.enqueue(job("1"))
		interrupted := a.nextIs(ref)
		stop := a.send("Stop")
		interrupted.expectStopped(dueq.ErrShutdown)
		interrupted.end(failure)
		stop.succeeds(nil)

		again := b.execute(ref)
		expect.Equal(t, "the attempt's number", again.Number, 1)
		again.end(success)
	})
}

func TestTimersAreFiredByTheOtherVersion(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		retained := func(id string, retention time.Duration) dueq.Ref {
			ref := a.enqueue(job(id), func(t *dueq.Task) { t.Retention = retention })
			b.execute(ref).end(success)
			return ref
		}
		expect.Equal(t, "the discarded task exists", a.exists(retained("discarded", dueq.Discard)), false)
		kept, shortLived := retained("kept", dueq.Forever), retained("short-lived", time.Millisecond)
		late := b.enqueue(n.taskIn(2, "late"), func(t *dueq.Task) { t.IgnoreAfter = time.Millisecond })

		var trimmed, ignored int
		until(t, "a task is trimmed and another ignored", func() bool {
			report := ask[dueq.Report](a, "Compensate")
			trimmed, ignored = trimmed+report.Trimmed, ignored+report.Ignored
			return trimmed == 1 && ignored == 1
		})
		b.await(late, dueq.Ignored, dueq.CauseExpired)
		b.await(kept, dueq.Complete, "")
		expect.Equal(t, "the trimmed task exists", b.exists(shortLived), false)
	})
}
