package compat

import (
	"strconv"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/expect"
)

func TestDependenciesCrossPartitionsAndVersions(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		present, absent := a.enqueue(n.taskIn(0, "present")), n.taskIn(1, "absent")
		dependant := b.enqueue(n.taskIn(2, "dependant"), after(present, refOf(absent)))
		cleanup := a.enqueue(n.taskIn(3, "cleanup"), afterAnyEndOf(dependant))
		optional := a.enqueue(n.taskIn(3, "optional"), func(t *dueq.Task) {
			t.DependsOn = []dueq.Dependency{{Type: replica.Type, ID: "never", IfExists: true}}
		})
		b.await(optional, dueq.Waiting, dueq.CauseDue)
		a.send("Execute", dependant).failsWith(dueq.ErrBlocked)
		n.expectAgreement("Explain", cleanup)
		n.expectAgreement("Dependants", present)

		a.execute(present).end(success)
		a.await(dependant, dueq.Blocked, dueq.CauseDependency)
		b.execute(a.enqueue(absent)).end(success)
		a.await(dependant, dueq.Waiting, dueq.CauseDue)
		b.execute(dependant).end(permanent)
		a.await(cleanup, dueq.Waiting, dueq.CauseDue)

		// Each version also removes the edges that the other has stored.
		missing := refOf(n.taskIn(1, "missing"))
		b.do("Cancel", a.enqueue(n.taskIn(0, "withdrawn"), after(missing)))
		until(t, "nothing waits for the missing task", func() bool { return len(ask[[]any](a, "Dependants", missing)) == 0 })
	})
}

func TestMessagesAreRelayedByTheOtherVersion(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		// Releasing this many dependants takes a job, which the crash leaves half done.
		const count = 500
		target := with(n.taskIn(0, "target"), func(t *dueq.Task) { t.Retention = dueq.Discard })
		tasks := []dueq.Task{target}
		for i := range count {
			tasks = append(tasks, with(n.taskIn(i%partitions, strconv.Itoa(i)), after(refOf(target))))
		}
		a.do("EnqueueMany", tasks)
		a.do("Compensate")
		n.crashBeforeRelaying(a.version, "MarkComplete", refOf(target))
		expect.Equal(t, "some are still blocked", b.count(dueq.Blocked) > 0, true)

		b.do("Compensate")
		until(t, "all are released", func() bool { return a.count(dueq.Waiting) == count })
	})
}
