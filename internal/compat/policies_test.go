package compat

import (
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

func under(p policy.Execution) func(*dueq.Task) { return func(t *dueq.Task) { t.Policy = p } }

func TestQueueKeepsItsOrderAcrossVersions(t *testing.T) {
	eachWay(t, func(_ *testing.T, _ *namespace, a, b *process) {
		lane := under(policy.Queue().Per("key"))
		first, second, third := a.enqueue(job("1"), lane, retriedAtOnce), b.enqueue(job("2"), lane), a.enqueue(job("3"), lane)
		holder := a.execute(first)
		b.start(dueq.WorkerConfig{})
		b.await(second, dueq.Waiting, dueq.CauseLane)
		// The holder keeps the lane through its retry.
		holder.end(failure)
		for _, ref := range []dueq.Ref{first, second, third} {
			b.nextIs(ref).end(success)
		}
		a.await(third, dueq.Complete, "")
	})
}

func TestLimitCountsBothVersions(t *testing.T) {
	eachWay(t, func(_ *testing.T, n *namespace, a, b *process) {
		lane := under(policy.Limit(2))
		first, second := a.execute(b.enqueue(job("1"), lane)), b.execute(a.enqueue(job("2"), lane))
		third := a.enqueue(job("3"), lane)
		b.send("Execute", third).failsWith(dueq.ErrBusy)
		n.expectAgreement("Lanes")
		first.end(success)
		b.execute(third).end(success)
		second.end(success)
	})
}

func TestRatesCountBothVersions(t *testing.T) {
	eachWay(t, func(_ *testing.T, _ *namespace, a, b *process) {
		for _, rule := range []policy.Execution{
			policy.Rate(1, time.Hour), policy.Delay(time.Hour), policy.Queue().Rate(1, time.Hour), policy.Limit(5).Rate(1, time.Hour),
		} {
			lane := under(rule.Per(rule.String()))
			a.execute(a.enqueue(job(""), lane)).end(success)
			held := b.enqueue(job(""), lane)
			b.send("Execute", held).failsWith(dueq.ErrBusy)
			a.await(held, dueq.Waiting, dueq.CauseLane)
		}
	})
}

func TestCancelRunningStopsTheOtherVersionsHandler(t *testing.T) {
	eachWay(t, func(_ *testing.T, _ *namespace, a, b *process) {
		lane := under(policy.CancelRunning())
		holder := a.execute(a.enqueue(job("1"), lane))
		b.start(dueq.WorkerConfig{})
		newcomer := b.enqueue(job("2"), lane)
		holder.expectStopped(dueq.ErrCanceled)
		holder.end(failure)
		b.await(holder.Ref, dueq.Canceled, dueq.CauseSuperseded)
		b.nextIs(newcomer).end(success)
		a.await(newcomer, dueq.Complete, "")
	})
}

func TestIgnoreIfRunningSeesTheOtherVersionsHandler(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *namespace, a, b *process) {
		lane := under(policy.IgnoreIfRunning())
		holder := a.execute(a.enqueue(job("1"), lane))
		a.await(b.enqueue(job("2"), lane), dueq.Ignored, dueq.CauseTaken)

		// This task arrives in its lane by a timer, which the other version fires.
		delayed := a.enqueue(job("3"), lane, func(t *dueq.Task) { t.Delay = 50 * time.Millisecond })
		b.start(dueq.WorkerConfig{})
		a.await(delayed, dueq.Ignored, dueq.CauseTaken)
		holder.end(success)
		expect.Equal(t, "the holder's state", b.get(holder.Ref).State, dueq.Complete)
	})
}

func TestParallelTasksRunInBothVersionsAtOnce(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *namespace, a, b *process) {
		rule := under(policy.Parallel())
		first, second := a.execute(b.enqueue(job("1"), rule)), b.execute(a.enqueue(job("2"), rule))
		expect.Equal(t, "the running tasks", a.count(dueq.Running), 2)
		first.end(success)
		second.end(success)
	})
}
