package compat

import (
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

// The release goes on relaying messages after the upgrade. Its script applies a batch one kind of
// message at a time, and the fence stops the script at a tick's registration. These tests put other
// messages ahead of such a registration.

// Upgrade fences the destination first.
const source, destination = partitions - 1, 0

// eachRelayOrder runs a scenario three times, with its messages stored before, during and after the
// upgrade. storeAndRelay calls a method that stores some messages, stores a tick behind them, and then
// has the release relay as much as it can.
func eachRelayOrder(t *testing.T, scenario func(t *testing.T, n *namespace, storeAndRelay func(method string, args ...any))) {
	t.Helper()
	t.Parallel()
	nothing := func(*namespace) {}
	for name, order := range map[string]struct {
		before, after func(*namespace)
		writer        version
	}{
		"before": {nothing, (*namespace).upgrade, release},
		"during": {(*namespace).upgradeUpToDestination, nothing, current},
		"after":  {(*namespace).upgrade, nothing, current},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t)
			s := n.yearlySchedule(source)
			n.old.do("SetSchedule", s)
			scenario(t, n, func(method string, args ...any) {
				order.before(n)
				n.crashBeforeRelaying(order.writer, method, args...)
				n.crashBeforeRelaying(order.writer, "FireSchedule", s.Name, pastTick)
				order.after(n)
				// Compensate relays even though its sweeps have failed.
				n.old.send("Compensate").isFenced()
			})
			expect.Equal(t, "the tick has arrived", n.new.exists(refAt(s.Tasks[0], pastTick)), true)
			n.upgrade()
			n.expectFenced()
		})
	}
}

// upgradeUpToDestination cuts Upgrade off as soon as the release cannot register in the destination.
func (n *namespace) upgradeUpToDestination() {
	n.t.Helper()
	for commands := int32(1); n.old.send("Enqueue", n.taskIn(destination, "")).wait(nil) == nil; commands++ {
		n.upgradeUntilCut(commands)
	}
}

func TestRelayOfAnAnswerAheadOfATickLosesNothing(t *testing.T) {
	eachRelayOrder(t, func(t *testing.T, n *namespace, storeAndRelay func(string, ...any)) {
		// The answer releases the newcomer. The newcomer cancels its rival, and that releases the dependant.
		lane := under(policy.CancelRunning())
		target := n.old.enqueue(n.taskIn(source, "target"))
		rival := n.old.enqueue(n.taskIn(destination, "rival"), lane)
		n.old.enqueue(n.taskIn(destination, "newcomer"), lane, after(target))
		dependant := n.old.enqueue(n.taskIn(destination, "dependant"), afterAnyEndOf(rival))

		storeAndRelay("MarkComplete", target)
		n.new.do("Compensate")
		expect.Equal(t, "the rival's state", n.new.get(rival).State, dueq.Canceled)
		expect.Equal(t, "the dependant's state", n.new.get(dependant).State, dueq.Waiting)
	})
}

func TestRelayOfAQuestionAheadOfATickLeavesNoEdge(t *testing.T) {
	eachRelayOrder(t, func(t *testing.T, n *namespace, storeAndRelay func(string, ...any)) {
		// If the question is applied again after the target is gone, it stores an edge that no task needs.
		target := n.old.enqueue(n.taskIn(destination, "target"), func(t *dueq.Task) { t.Retention = dueq.Discard })
		dependant := with(n.taskIn(source, "dependant"), after(target))

		storeAndRelay("Enqueue", dependant)
		n.new.do("MarkComplete", target)
		n.new.do("Compensate")
		// The question may also have arrived only now, in which case the dependant waits for the next
		// task with that Ref.
		if n.new.get(refOf(dependant)).State == dueq.Blocked {
			n.new.do("MarkComplete", target)
		}
		n.new.await(refOf(dependant), dueq.Waiting, dueq.CauseDue)
		expectSame(t, "the edges", n.keys("*}:edges:*"), nil)
	})
}
