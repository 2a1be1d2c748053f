package compat

import (
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

func inMode(mode dueq.Mode, value payload) dueq.Task {
	return job("", carrying(value), func(t *dueq.Task) { t.Mode = mode })
}

// expectJoined registers a task that must join an earlier one.
func (p *process) expectJoined(t dueq.Task, earlier dueq.Ref, how dueq.Outcome) {
	p.t.Helper()
	expect.Equal(p.t, "the receipt", ask[dueq.Receipt](p, "Enqueue", t), dueq.Receipt{Ref: earlier, Outcome: how})
}

func TestMergeJoinsTheOtherVersionsTask(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *namespace, a, b *process) {
		for _, value := range []payload{varied, large} {
			task := inMode(dueq.Merge(time.Hour), value)
			ref := a.enqueue(task)
			b.expectJoined(task, ref, dueq.Merged)

			running := b.execute(ref)
			expectSame(t, "the payloads", running.Payloads, []payload{value})
			successor := a.enqueue(task)
			running.end(success)
			b.expectJoined(task, successor, dueq.Merged)
		}
	})
}

func TestMergeByCollectsFromBothVersions(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *namespace, a, b *process) {
		mode := dueq.MergeBy("key", time.Hour)
		values := []payload{{Int: 1}, varied, large}
		ref := a.enqueue(inMode(mode, values[0]))
		// Each payload comes from both versions, and is collected once.
		for _, value := range values {
			b.expectJoined(inMode(mode, value), ref, dueq.Merged)
			a.expectJoined(inMode(mode, value), ref, dueq.Merged)
		}
		running := a.execute(ref)
		expectSame(t, "the payloads", running.Payloads, values)
		running.end(success)
	})
}

func TestUpdateReplacesTheOtherVersionsTask(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *namespace, a, b *process) {
		mode := dueq.Update("key").Within(time.Minute)
		ref := a.enqueue(inMode(mode, large), later)
		due := a.get(ref).Due
		b.expectJoined(with(inMode(mode, varied), later), ref, dueq.Updated)
		expect.Equal(t, "Within has kept the due time", a.get(ref).Due.Equal(due), true)

		predecessor := a.execute(ref)
		expectSame(t, "the payload", predecessor.Payloads, []payload{varied})
		successor := b.enqueue(inMode(mode, payload{Int: 3}))
		a.await(successor, dueq.Waiting, dueq.CausePredecessor)
		b.start(dueq.WorkerConfig{})
		predecessor.end(failure)
		b.await(ref, dueq.Canceled, dueq.CauseSuperseded)
		b.nextIs(successor).end(success)
		a.await(successor, dueq.Complete, "")
	})
}
