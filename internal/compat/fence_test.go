package compat

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

// This file tests what a process of the release can do with a namespace that it opened before the upgrade.

// fenceError matches the errors of Redis with which the fence stops a script.
var fenceError = regexp.MustCompile(`WRONGTYPE|not an integer`)

// isFenced waits for a call, and checks that the fence has stopped it.
func (c call) isFenced() {
	c.process.t.Helper()
	if err := c.wait(nil); err == nil || !fenceError.MatchString(err.Error()) {
		c.process.t.Fatalf("%s by the release: got %v, want it to fail on the fence", c.method, err)
	}
}

// expectNoEffect calls a method of the release, which must fail on the fence and change nothing.
func (n *namespace) expectNoEffect(method string, args ...any) {
	n.t.Helper()
	before := n.snapshot()
	n.old.send(method, args...).isFenced()
	n.expectUnchanged(method, before)
}

func TestFenceStopsRegistrations(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*namespace){
		"empty":     func(*namespace) {},
		"populated": func(n *namespace) { n.populate() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t)
			prepare(n)
			n.upgrade()
			before := n.snapshot()
			var all []dueq.Task
			for partition := range partitions {
				// The tasks with the first prefix are duplicates of those that populate has stored, or
				// join them.
				for _, prefix := range []string{"stored ", "new "} {
					for _, task := range n.everyKind(partition, prefix) {
						n.old.send("Enqueue", task).isFenced()
						all = append(all, task)
					}
				}
				// A target that is registered in the same call as its dependant gets a pin.
				all = append(all, with(n.taskIn(partition, "pinning"), after(refOf(n.taskIn(0, "new Discard")))))
			}
			n.old.send("EnqueueMany", all).isFenced()
			n.expectUnchanged("a registration", before)
			n.new.expectSound()
		})
	}
}

func TestFenceStopsClaims(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	stored := n.populate()
	// Retries are in ready queues of their own. The fence must also hold where no pause was ever set.
	for partition := range partitions {
		n.old.execute(n.old.enqueue(n.taskIn(partition, "retried"), retriedAtOnce)).end(failure)
	}
	n.old.do("Resume", dueq.Scope{})
	proxy := n.server.Proxy(t)
	worker := n.joinAt(proxy.URL(), release)
	n.upgrade()
	before := n.snapshot()

	for _, refs := range stored {
		for kind, ref := range refs {
			cfg := replica.WorkerConfig{URLs: kind == "URL"}
			if kind == "executor" {
				cfg.Executor = "gpu"
			}
			n.old.do("NewWorker", cfg)
			n.old.send("ExecuteNext").isFenced()
			if kind == "dependency" {
				n.old.send("Execute", ref).failsWith(dueq.ErrBlocked)
			} else {
				n.old.send("Execute", ref).isFenced()
			}
		}
	}
	n.expectUnchanged("Execute or ExecuteNext", before)

	lease := strconv.FormatInt(longLease.Lease.Milliseconds(), 10)
	var stopped []<-chan struct{}
	for _, counters := range n.keys("*}:counters") {
		stopped = append(stopped, answered(proxy, func(args, reply []string) bool {
			// A claim names the worker's lease.
			return slices.Contains(args, counters) && slices.Contains(args, lease) && len(reply) == 1 && strings.HasPrefix(reply[0], "WRONGTYPE")
		}))
	}
	expect.Equal(t, "the partitions", len(stopped), partitions)
	worker.start(longLease)
	for _, done := range stopped {
		receive(t, "the worker to meet the fence", done)
	}
	worker.do("Stop")
	n.expectUnchanged("Run", before)
	n.new.expectSound()
}

func TestFenceStopsSweeps(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.upgrade()
	// Every partition gets a lease that has run out, and timers that are due to trim a task,
	// to ignore one, and to let one arrive in its lane.
	victim := n.join(current)
	for partition := range partitions {
		victim.execute(n.new.enqueue(n.taskIn(partition, "lost")))
		n.new.do("MarkComplete", n.new.enqueue(n.taskIn(partition, "short-lived"), func(t *dueq.Task) { t.Retention = time.Millisecond }))
		n.new.enqueue(n.taskIn(partition, "late"), func(t *dueq.Task) { t.IgnoreAfter = time.Millisecond })
		n.new.enqueue(n.taskIn(partition, "arriving"), under(policy.CancelRunning()), func(t *dueq.Task) { t.Delay = time.Millisecond })
	}
	victim.kill()
	n.expireLeases()
	n.awaitTimers(3 * time.Millisecond)

	n.expectNoEffect("Compensate")
	expect.Equal(t, "what the current code then does", ask[dueq.Report](n.new, "Compensate"),
		dueq.Report{Recovered: partitions, Trimmed: partitions, Ignored: partitions})
	n.new.expectSound()
}

func TestFenceStopsPausesAndBulkOperations(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	stored := n.populate()
	n.old.do("Cancel", stored[0]["plain"])
	n.upgrade()

	all := dueq.Filter{Type: replica.Type}
	n.expectNoEffect("Pause", dueq.Scope{})
	n.expectNoEffect("Resume", dueq.Scope{})
	n.expectNoEffect("RunNow", stored[0]["Merge"])
	n.expectNoEffect("RunNowMany", all)
	n.expectNoEffect("RescheduleMany", all, farFuture)
	n.expectNoEffect("RerunMany", all, dueq.RerunOptions{})
	n.expectNoEffect("CancelMany", all)
	n.expectNoEffect("MarkCompleteMany", all)
	n.expectNoEffect("DeleteMany", all)
	// Without the fence, this call would register the task.
	n.expectNoEffect("MarkComplete", n.awaited(0))
	n.new.expectSound()
}

// A change of a schedule reads the schedule first. The fence must stop that read, and also a write
// whose read came before the upgrade.
func TestFenceStopsChangesOfSchedules(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"SetSchedule", "PauseSchedule", "ResumeSchedule", "FireSchedule", "DeleteSchedule"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t)
			s := n.yearlySchedule(1)
			n.old.do("SetSchedule", s)
			args := []any{s.Name}
			switch method {
			case "SetSchedule":
				s.Cron = everySecond
				args[0] = s
			case "ResumeSchedule":
				n.old.do("PauseSchedule", s.Name)
			case "FireSchedule":
				args = append(args, pastTick)
			}
			proxy := n.server.Proxy(t)
			slow := n.joinAt(proxy.URL(), release)
			// Only the script that writes has the bare name as an argument.
			arrived, resume := hold(t, proxy, hasArgument(s.Name))
			write := slow.send(method, args...)
			receive(t, "the write", arrived)

			n.upgrade()
			before := n.snapshot()
			resume()
			write.isFenced()
			n.expectUnchanged("the delayed write", before)
			n.expectNoEffect(method, args...)
			n.new.expectSound()
		})
	}
}

// These operations meet no part of the fence, so they must work completely on every kind of task.
func TestUnfencedOperationsWorkWhole(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	stored := n.populate()[0]
	dependants := map[string]dueq.Ref{}
	for kind, ref := range stored {
		dependants[kind] = n.old.enqueue(n.taskIn(2, "after "+kind), after(ref))
	}
	n.upgrade()

	for _, kind := range slices.Sorted(maps.Keys(stored)) {
		ref := stored[kind]
		n.old.do("Reschedule", ref, farFuture)
		expect.Equal(t, kind+" is due then", n.new.get(ref).Due.Equal(farFuture), true)
		if kind != "Discard" {
			n.old.do("Cancel", ref)
			n.new.await(ref, dueq.Canceled, dueq.CauseCanceled)
			n.old.do("Rerun", ref, dueq.RerunOptions{})
			expect.Equal(t, kind+" has ended", n.new.get(ref).State.Ended(), false)
		}
		n.old.do("MarkComplete", ref)
		n.new.await(dependants[kind], dueq.Waiting, dueq.CauseDue)
		if kind != "Discard" {
			n.old.do("Delete", ref)
		}
		expect.Equal(t, kind+" exists", n.new.exists(ref), false)
	}

	running := n.new.execute(dependants["plain"])
	n.old.do("Cancel", running.Ref)
	running.expectStopped(dueq.ErrCanceled)
	running.end(failure)
	n.expectFenced()
}

// Execute ends an overdue task before it reads the pauses, and Wait sets a flag on a task so that the
// task's end is published.
func TestUnfencedSideEffectsWorkWhole(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	overdue := n.old.enqueue(n.taskIn(0, "overdue"), func(t *dueq.Task) { t.IgnoreAfter = time.Millisecond })
	dependant := n.old.enqueue(n.taskIn(1, "dependant"), afterAnyEndOf(overdue))
	n.upgrade()
	n.awaitTimers(3 * time.Millisecond)

	n.old.send("Execute", overdue).failsWith(dueq.ErrWrongState)
	n.new.await(overdue, dueq.Ignored, dueq.CauseExpired)
	n.new.await(dependant, dueq.Waiting, dueq.CauseDue)

	waiting := n.beginWait(n.old, dependant)
	n.new.do("Cancel", dependant)
	// Every read of a task also reads the pauses, and so meets the fence.
	waiting.isFenced()
	n.expectFenced()
}
