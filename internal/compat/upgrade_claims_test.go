package compat

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

// This file tests Upgrade while the release has workers, or holds tasks.

func TestUpgradeRefusesWhileTheReleaseHasAWorker(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.populate()
	n.old.start(dueq.WorkerConfig{Executor: "idle"})
	until(t, "the worker shows itself", func() bool { return len(ask[[]any](n.new, "Workers")) == 1 })
	host, err := os.Hostname()
	must(t, err)

	before := n.snapshot()
	n.new.send("Upgrade").failsWith(dueq.ErrWrongState)
	n.new.send("Upgrade").failsSaying(strconv.Quote(host))
	n.expectUnchanged("a refused Upgrade", before)

	n.old.do("Stop")
	n.upgrade()
	n.expectFenced()
}

func TestUpgradeRefusesWhileTheReleaseKeepsATask(t *testing.T) {
	if testing.Short() {
		t.Skip("Upgrade waits for 20 seconds")
	}
	n := newNamespace(t)
	stored := n.populate()
	n.old.do("NewWorker", replica.WorkerConfig{WorkerConfig: longLease})
	held := n.old.execute(stored[partitions-1]["plain"])
	// A frozen process does not renew its lease, which would change a key.
	n.old.freeze()
	before := n.snapshot()
	upgrade := n.new.send("Upgrade")
	// Upgrade waits while the other tests run.
	t.Parallel()

	upgrade.failsWith(dueq.ErrWrongState)
	n.expectUnchanged("a refused Upgrade", before)
	n.old.thaw()
	held.end(success)
	n.upgrade()
	n.expectFenced()
}

func TestUpgradeWaitsForAnExecute(t *testing.T) {
	t.Parallel()
	// The Execute begins either before Upgrade checks for claims, or just before Upgrade fences the
	// first partition.
	for name, begins := range map[string]match{"early": redistest.CallsScript("fence"), "late": setsFence()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t)
			ref := n.old.enqueue(n.taskIn(partitions-1, "1"))
			proxy := n.server.Proxy(t)
			operator := n.joinAt(proxy.URL(), current)
			arrived, resume := hold(t, proxy, begins)
			waiting := upgradeWaits(proxy)

			upgrade := operator.send("Upgrade")
			receive(t, "Upgrade's script", arrived)
			held := n.old.execute(ref)
			resume()
			receive(t, "Upgrade to look for lost tasks", waiting)
			expect.Equal(t, "the format", n.format(), 1)

			n.old.do("Checkpoint", held.Handle, varied)
			held.end(outcome{Result: &varied})
			upgrade.succeeds(nil)
			status := n.new.await(ref, dueq.Complete, "")
			expect.Equal(t, "the attempts", status.Attempts, 1)
			expectSame(t, "the result", status.Result, &varied)
			n.expectFenced()
		})
	}
}

// upgradeWaits returns a channel that is closed once Upgrade sweeps, as it does while it waits for claims.
func upgradeWaits(proxy *redistest.Proxy) <-chan struct{} {
	sweeps := redistest.CallsScript("sweep")
	return answered(proxy, func(args, _ []string) bool { return sweeps(args) })
}

// setsFence matches the calls of lua/fence.lua that are no dry run.
func setsFence() match {
	fences := redistest.CallsScript("fence")
	// The dry-run flag is the last argument before the namespace's stamp.
	return func(args []string) bool { return fences(args) && args[len(args)-2] == "0" }
}

func TestUpgradeRecoversTasksWhoseLeasesRunOut(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	ref := n.old.enqueue(job("1"), retriedAtOnce)
	victim := n.join(release)
	victim.do("NewWorker", replica.WorkerConfig{WorkerConfig: longLease})
	victim.execute(ref)
	victim.kill()

	proxy := n.server.Proxy(t)
	waiting := upgradeWaits(proxy)
	upgrade := n.joinAt(proxy.URL(), current).send("Upgrade")
	receive(t, "Upgrade to look for lost tasks", waiting)
	n.expireLeases()
	upgrade.succeeds(nil)
	expect.Equal(t, "the failures", len(n.new.await(ref, dueq.Waiting, dueq.CauseRetrying).Failures), 1)
	n.expectFenced()
}

func TestProcessFrozenAcrossTheUpgradeWritesNothing(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"Run", "Execute"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t)
			proxy := n.server.Proxy(t)
			frozen := n.joinAt(proxy.URL(), release)
			frozen.do("NewWorker", replica.WorkerConfig{WorkerConfig: longLease})
			if how == "Run" {
				frozen.do("Start")
			}

			// Each outcome is tried on a plain task, and on one with a lane and a dependant.
			type heldTask struct {
				*attempt
				outcome
			}
			var held []heldTask
			for i, o := range []outcome{success, {Result: &large}, failure, permanent, {Snooze: time.Minute}} {
				id := strconv.Itoa(i)
				plain := n.taskIn(i%partitions, "plain-"+id)
				linked := with(n.taskIn(i%partitions, "linked-"+id), under(policy.Queue().Per(id)))
				n.old.enqueue(n.taskIn((i+1)%partitions, "dependant-"+id), afterAnyEndOf(refOf(linked)), later)
				for _, task := range []dueq.Task{plain, linked} {
					ref := n.old.enqueue(task, retriedAtOnce)
					if how == "Execute" {
						frozen.send("Execute", ref)
					}
					held = append(held, heldTask{frozen.nextIs(ref), o})
				}
			}

			frozen.freeze()
			// A renewal that is still in the proxy would undo the expiry.
			proxy.Cut()
			proxy.Restore()
			n.populate()
			n.expirePresences()
			n.expireLeases()
			n.upgrade()
			expect.Equal(t, "the running tasks", n.new.count(dueq.Running), 0)
			// The old owner thus finds one task ended, and the others waiting.
			n.new.execute(held[0].Ref).end(permanent)
			before := n.snapshot()

			var sent []<-chan struct{}
			for _, h := range held {
				sent = append(sent, answered(proxy, carriesOutcome(h.IdempotencyKey)))
			}
			frozen.thaw()
			for _, h := range held {
				frozen.send("Checkpoint", h.Handle, large).failsWith(dueq.ErrLeaseLost)
				frozen.send("SetProgress", h.Handle, dueq.Progress{Done: 1}).failsWith(dueq.ErrLeaseLost)
				h.end(h.outcome)
			}
			for _, done := range sent {
				receive(t, "an outcome to reach Redis", done)
			}
			// Whether Run reports the outcomes that it has given up depends on the timing.
			_ = frozen.send("Stop").wait(nil)
			n.expectUnchanged("the thawed process", before)
			n.new.expectSound()

			for _, h := range held[1:] {
				again := n.new.execute(h.Ref)
				expect.Equal(t, "the attempt's number", again.Number, 2)
				expect.Equal(t, "the checkpoint", again.Checkpoint, nil)
				again.end(success)
			}
			n.expectFenced()
		})
	}
}

// carriesOutcome matches the release's commands that store an outcome of the task with a given
// IdempotencyKey. That key has the task's seq and its partition.
func carriesOutcome(idempotencyKey string) func(args, reply []string) bool {
	fields := strings.Split(idempotencyKey, "-")
	hasSeq, tag := hasArgument(fields[1]), "{"+fields[2]+"."
	hasVerdict := hasArgument("complete", "retry", "fail", "snooze")
	return func(args, _ []string) bool { return hasVerdict(args) && hasSeq(args) && strings.Contains(args[3], tag) }
}
