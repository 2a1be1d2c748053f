package acceptance

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

func TestShutdownLetsHandlersFinishAndClaimsNoMore(t *testing.T) {
	type key struct{}
	each(t, func(r *rig) {
		refs := r.enqueueN(2, dueq.Task{Type: "job"})
		h, started := r.parking()
		w := r.worker(dueq.WorkerConfig{Concurrency: 1, ShutdownGrace: time.Hour}, h, "job")
		ctx, cancel := context.WithCancel(context.WithValue(r.ctx, key{}, "of Run"))
		defer cancel()
		done := make(chan error, 1)
		go func() { done <- w.Run(ctx) }()

		p := receive(r.t, started)
		expect.Equal(r.t, "value", p.ctx.Value(key{}), "of Run")
		cancel()
		r.ok(p.Checkpoint(p.ctx, "still the owner"))
		r.ok(p.ctx.Err())
		p.finish <- nil
		r.ok(receive(r.t, done))
		expect.Equal(r.t, "state", r.get(refs[0]).State, dueq.Complete)
		expect.Equal(r.t, "handlers started since", len(started), 0)
		expect.Equal(r.t, "attempts", r.get(refs[1]).Attempts, 0)
	})
}

// lateContext is a context that has ended before anything which waits for it is woken, as on a busy machine.
type lateContext struct {
	context.Context
	ended atomic.Bool
}

func (c *lateContext) Err() error {
	if c.ended.Load() {
		return context.Canceled
	}
	return nil
}

func TestNoTaskStartsOnceRunsContextHasEnded(t *testing.T) {
	each(t, func(r *rig) {
		refs := r.enqueueN(2, dueq.Task{Type: "job"})
		inner, wake := context.WithCancel(r.ctx)
		defer wake()
		ctx := &lateContext{Context: inner}
		w := r.worker(dueq.WorkerConfig{Concurrency: 1}, func(context.Context, *dueq.Attempt) error {
			ctx.ended.Store(true)
			return nil
		}, "job")
		done := make(chan error, 1)
		go func() { done <- w.Run(ctx) }()

		// The call that stores the first outcome would also claim the second task.
		r.await(refs[0], dueq.Complete)
		expect.Equal(r.t, "attempts", r.wantState(refs[1], dueq.Waiting, dueq.CauseDue).Attempts, 0)
		wake()
		r.ok(receive(r.t, done))
	})
}

func TestShutdownHandsTasksBackAfterTheGrace(t *testing.T) {
	each(t, func(r *rig) {
		const grace = 100 * time.Millisecond
		ref := r.enqueue(dueq.Task{Type: "job", MaxAttempts: 1})
		h, started := r.parking()
		stop := r.work(dueq.WorkerConfig{ShutdownGrace: grace}, h, "job")
		first := receive(r.t, started)

		began, done := time.Now(), make(chan error, 1)
		go func() { done <- stop() }()
		r.is(first.cause(r.t), dueq.ErrShutdown)
		expect.Equal(r.t, "the grace has passed", time.Since(began) >= grace, true)
		first.finish <- first.ctx.Err()
		r.ok(receive(r.t, done))
		s := r.get(ref)
		expect.Equal(r.t, "cause, attempts and failures", fmt.Sprint(s.Cause, " ", s.Attempts, len(s.Failures)), "due 0 0")

		r.work(dueq.WorkerConfig{}, h, "job")
		second := receive(r.t, started)
		expect.Equal(r.t, "number", second.Number, 1)
		expect.Equal(r.t, "idempotency key", second.IdempotencyKey, first.IdempotencyKey)
	})
}

func TestShutdownDoesNotWaitForEverForAHandler(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job"})
		h, started := r.parking()
		stop := r.work(dueq.WorkerConfig{Lease: time.Second, ShutdownGrace: time.Millisecond}, h, "job")
		p := receive(r.t, started)
		r.ok(stop())
		expect.Equal(r.t, "state", r.get(ref).State, dueq.Waiting)
		r.is(p.Checkpoint(r.ctx, "too late"), dueq.ErrLeaseLost)
	})
}
