package acceptance

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

// executeWith runs one attempt at a task with a handler.
func (r *rig) executeWith(ref dueq.Ref, h dueq.Handler) (*dueq.Status, error) {
	r.t.Helper()
	return r.worker(dueq.WorkerConfig{}, h, ref.Type).Execute(r.ctx, ref)
}

func TestExecuteRunsATaskNowWhateverItsDueTime(t *testing.T) {
	type key struct{}
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", Delay: time.Hour, Payload: "payload"})
		w := r.worker(dueq.WorkerConfig{}, func(ctx context.Context, a *dueq.Attempt) error {
			expect.Equal(r.t, "state", r.get(ref).State, dueq.Running)
			return a.SetResult(ctx.Value(key{}))
		}, "job")
		s, err := w.Execute(context.WithValue(r.ctx, key{}, "the caller's"), ref)
		r.ok(err)
		expect.Equal(r.t, "state", s.State, dueq.Complete)
		var result string
		r.ok(s.DecodeResult(&result))
		expect.Equal(r.t, "result", result, "the caller's")
		r.unchanged(s)
	})
}

func TestExecuteRunsInTheCallersGoroutine(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", MaxAttempts: 1})
		w := r.worker(dueq.WorkerConfig{}, func(context.Context, *dueq.Attempt) error {
			runtime.Goexit()
			return nil
		}, "job")
		var caller sync.WaitGroup
		caller.Go(func() { r.t.Errorf("Execute outlived its goroutine, with %v", errOf(w.Execute(r.ctx, ref))) })
		caller.Wait()
		r.await(ref, dueq.Failed)
	})
}

func TestExecuteTurnsPanicsAndTimeoutsIntoErrors(t *testing.T) {
	eachWith(t, dueq.Config{Logger: new(logBuffer).logger()}, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", Timeout: time.Millisecond, MaxAttempts: 2})
		s, err := r.executeWith(ref, func(ctx context.Context, _ *dueq.Attempt) error {
			<-ctx.Done()
			return ctx.Err()
		})
		r.is(err, dueq.ErrTimeout)
		expect.Equal(r.t, "cause", s.Cause, dueq.CauseRetrying)
		s, err = r.executeWith(ref, func(context.Context, *dueq.Attempt) error { panic("boom") })
		wantWords(r.t, err.Error(), "boom")
		expect.Equal(r.t, "cause", s.Cause, dueq.CauseExhausted)
	})
}

func TestExecuteRefusesATypeThatItDoesNotHandle(t *testing.T) {
	each(t, func(r *rig) {
		before := r.get(r.enqueue(dueq.Task{Type: "job"}))
		s, err := r.worker(dueq.WorkerConfig{}, succeed, "other").Execute(r.ctx, before.Ref)
		r.refuses(err, dueq.ErrInvalid, "job", "handler")
		expect.Equal(r.t, "status", s, nil)
		r.unchanged(before)
	})
}

func TestExecuteAndRunNowRefuseAPausedTask(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", Delay: time.Hour})
		for _, scope := range []dueq.Scope{{}, {Type: "job"}} {
			r.ok(r.Pause(r.ctx, scope))
			before := r.get(ref)
			r.refuses(errOf(r.executeWith(ref, succeed)), dueq.ErrWrongState, "paused")
			r.refuses(r.RunNow(r.ctx, ref), dueq.ErrWrongState, "paused")
			r.unchanged(before)
			r.ok(r.Resume(r.ctx, scope))
		}
		r.ok(errOf(r.executeWith(ref, succeed)))
	})
}

func TestOnlyOneOfManyExecutesAndWorkersRunsATask(t *testing.T) {
	each(t, func(r *rig) {
		var calls atomic.Int32
		w := r.worker(dueq.WorkerConfig{Concurrency: 1}, func(context.Context, *dueq.Attempt) error {
			calls.Add(1)
			return nil
		}, "job")
		refs := r.enqueueN(20, dueq.Task{Type: "job"})
		r.run(w)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for _, ref := range refs {
					if _, err := w.Execute(r.ctx, ref); err != nil && !errors.Is(err, dueq.ErrBusy) && !errors.Is(err, dueq.ErrWrongState) {
						r.t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		r.awaitCount(dueq.Filter{State: dueq.Complete}, len(refs))
		expect.Equal(r.t, "handler calls", int(calls.Load()), len(refs))
	})
}

func TestExecuteTakesNoSlot(t *testing.T) {
	each(t, func(r *rig) {
		w := r.worker(dueq.WorkerConfig{Concurrency: 1}, succeed, "inner")
		inner := r.enqueue(dueq.Task{Type: "inner", Delay: time.Hour})
		w.Handle("outer", func(ctx context.Context, _ *dueq.Attempt) error { return errOf(w.Execute(ctx, inner)) })
		r.run(w)
		r.await(r.enqueue(dueq.Task{Type: "outer"}), dueq.Complete)
		expect.Equal(r.t, "state", r.get(inner).State, dueq.Complete)
	})
}

func TestExecuteHandsTheTaskBackIfItsCallerLeaves(t *testing.T) {
	each(t, func(r *rig) {
		// The caller may be a handler or hold a lock, so its context may end with one of dueq's own causes.
		for _, cause := range []error{context.Canceled, dueq.ErrShutdown, dueq.ErrTimeout, dueq.ErrCanceled, dueq.ErrLeaseLost} {
			ctx, cancel := context.WithCancelCause(r.ctx)
			s, err := r.worker(dueq.WorkerConfig{}, func(ctx context.Context, _ *dueq.Attempt) error {
				cancel(cause)
				<-ctx.Done()
				return ctx.Err()
			}, "job").Execute(ctx, r.enqueue(dueq.Task{Type: "job", MaxAttempts: 1}))
			r.is(err, context.Canceled)
			if s.State != dueq.Waiting || s.Attempts != 0 {
				r.t.Errorf("after the cause %q the task is %v with %d attempts", cause, s.State, s.Attempts)
			}
		}
	})
}

func TestExecuteStoresASuccessThoughItsCallerHasLeft(t *testing.T) {
	each(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		s, err := r.worker(dueq.WorkerConfig{}, func(context.Context, *dueq.Attempt) error {
			cancel()
			return nil
		}, "job").Execute(ctx, r.enqueue(dueq.Task{Type: "job"}))
		r.ok(err)
		expect.Equal(r.t, "state", s.State, dueq.Complete)
	})
}

func TestAHandlerThatReturnsAnInterruptedExecutesErrorHasFailed(t *testing.T) {
	each(t, func(r *rig) {
		inner := r.enqueue(dueq.Task{Type: "inner"})
		s, _ := r.executeWith(r.enqueue(dueq.Task{Type: "outer", MaxAttempts: 1}), func(ctx context.Context, _ *dueq.Attempt) error {
			ctx, giveUp := context.WithCancel(ctx)
			defer giveUp()
			return errOf(r.worker(dueq.WorkerConfig{}, func(ctx context.Context, _ *dueq.Attempt) error {
				giveUp()
				return ctx.Err()
			}, "inner").Execute(ctx, inner))
		})
		expect.Equal(r.t, "state of the inner task", r.get(inner).State, dueq.Waiting)
		expect.Equal(r.t, "state of the outer task", s.State, dueq.Failed)
	})
}

func TestCancelReachesExecute(t *testing.T) {
	each(t, func(r *rig) {
		s, err := r.executeWith(r.enqueue(dueq.Task{Type: "job"}), func(ctx context.Context, a *dueq.Attempt) error {
			r.ok(r.replica(r.server.URL(), dueq.Config{}).Cancel(r.ctx, a.Ref))
			receive(r.t, ctx.Done())
			return ctx.Err()
		})
		r.is(err, dueq.ErrCanceled)
		expect.Equal(r.t, "state", s.State, dueq.Canceled)
	})
}

func TestRunNowBringsATaskOrItsRetryForward(t *testing.T) {
	each(t, func(r *rig) {
		overdue := r.get(r.enqueue(dueq.Task{Type: "unhandled", RunAt: time.Now().Add(-time.Hour)}))
		r.ok(r.RunNow(r.ctx, overdue.Ref))
		r.unchanged(overdue)

		r.work(dueq.WorkerConfig{}, returning(dueq.RetryAfter(time.Hour, errOnPurpose)), "job")
		ref := r.enqueue(dueq.Task{Type: "job", Delay: time.Hour, MaxAttempts: 2})
		r.ok(r.RunNow(r.ctx, ref))
		r.until("the first attempt has failed", func() bool { return r.get(ref).Cause == dueq.CauseRetrying })
		r.ok(r.RunNow(r.ctx, ref))
		expect.Equal(r.t, "attempts", r.await(ref, dueq.Failed).Attempts, 2)
	})
}
