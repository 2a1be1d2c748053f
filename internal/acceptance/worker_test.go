package acceptance

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

var errOnPurpose = errors.New("failed on purpose")

// A parked attempt is an attempt whose handler waits for the test to send the error that it returns.
type parked struct {
	*dueq.Attempt
	ctx    context.Context
	finish chan<- error
}

// parking returns a handler that ignores its context and waits until it is told to finish or the test
// ends. The channel receives each attempt as it starts.
func (r *rig) parking() (dueq.Handler, <-chan parked) {
	started := make(chan parked, 1000)
	return func(ctx context.Context, a *dueq.Attempt) error {
		finish := make(chan error, 1)
		started <- parked{a, ctx, finish}
		select {
		case err := <-finish:
			return err
		case <-r.t.Context().Done():
			return nil
		}
	}, started
}

// cause waits for the handler's context to end, and returns the cause.
func (p parked) cause(t testing.TB) error {
	t.Helper()
	receive(t, p.ctx.Done())
	return context.Cause(p.ctx)
}

// startOrder runs n tasks in one slot, and returns their IDs in the order in which they started.
func (r *rig) startOrder(n int, types ...string) (ids []string) {
	r.t.Helper()
	h, started := r.parking()
	r.work(dueq.WorkerConfig{Concurrency: 1}, h, types...)
	for range n {
		p := receive(r.t, started)
		ids = append(ids, p.ID)
		p.finish <- nil
	}
	return ids
}

func (r *rig) awaitCount(f dueq.Filter, n int) {
	r.t.Helper()
	r.until(fmt.Sprintf("%d tasks match %+v", n, f), func() bool { return r.count(f) == n })
}

// A concurrencyCounter counts the handlers that run at once.
type concurrencyCounter struct{ now atomic.Int32 }

func (c *concurrencyCounter) enter(t testing.TB, limit int32) (leave func()) {
	if n := c.now.Add(1); n > limit {
		t.Errorf("%d run at once, and the limit is %d", n, limit)
	}
	return func() { c.now.Add(-1) }
}

func panicOf(fn func()) (p any) {
	defer func() { p = recover() }()
	fn()
	return nil
}

func TestWorkerMistakesAreRefusedByName(t *testing.T) {
	each(t, func(r *rig) {
		for field, cfg := range map[string]dueq.WorkerConfig{
			"invalid Concurrency": {Concurrency: -1},
			"RetryConcurrency":    {Concurrency: 2, RetryConcurrency: 3},
			"Lease":               {Lease: time.Second - 1},
			"ShutdownGrace":       {ShutdownGrace: -1},
		} {
			r.refuses(errOf(dueq.NewWorker(r.Queue, cfg)), dueq.ErrInvalid, field)
		}
		r.refuses(errOf(dueq.NewWorker(nil, dueq.WorkerConfig{})), dueq.ErrInvalid, "Queue")

		w := r.worker(dueq.WorkerConfig{}, succeed, "taken")
		for taskType, h := range map[string]dueq.Handler{"": succeed, "a\n": succeed, "taken": succeed, "nil": nil} {
			err, _ := panicOf(func() { w.Handle(taskType, h) }).(error)
			r.refuses(err, dueq.ErrInvalid, strconv.Quote(taskType))
		}
	})
}

func TestAWorkerRunsOnceAtATimeAndCanRunAgain(t *testing.T) {
	each(t, func(r *rig) {
		w := r.worker(dueq.WorkerConfig{}, succeed, "job")
		for range 2 {
			stop := r.run(w)
			r.await(r.enqueue(dueq.Task{Type: "job"}), dueq.Complete)
			r.is(w.Run(r.ctx), dueq.ErrWrongState)
			r.ok(stop())
		}
	})
}

func TestAWorkerClaimsOnlyTheTypesThatItHandlesSoFar(t *testing.T) {
	each(t, func(r *rig) {
		later, prefixed := r.enqueue(dueq.Task{Type: "later"}), r.enqueue(dueq.Task{Type: "job:more"})
		w := r.worker(dueq.WorkerConfig{}, succeed)
		r.run(w)
		r.until("the worker is in Run", func() bool { return len(r.workerList()) == 1 })
		w.Handle("job", succeed)
		r.await(r.enqueue(dueq.Task{Type: "job"}), dueq.Complete)
		expect.Equal(r.t, "attempts", r.get(later).Attempts, 0)
		w.Handle("later", succeed)
		r.await(later, dueq.Complete)
		expect.Equal(r.t, "attempts", r.get(prefixed).Attempts, 0)
	})
}

func TestAWorkerClaimsNoMoreThanItsFreeSlots(t *testing.T) {
	each(t, func(r *rig) {
		r.enqueueN(25, dueq.Task{Type: "job"})
		h, started := r.parking()
		r.work(dueq.WorkerConfig{}, h, "job")
		for range 19 {
			receive(r.t, started)
		}
		for waiting := 5; waiting >= 0; waiting-- {
			p := receive(r.t, started)
			expect.Equal(r.t, "running", r.count(dueq.Filter{State: dueq.Running}), 20)
			expect.Equal(r.t, "waiting", r.count(dueq.Filter{State: dueq.Waiting}), waiting)
			p.finish <- nil
		}
	})
}

func TestReplicasRunEachAttemptOnceWithinTheirConcurrency(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		const n = 120
		tasks := make([]dueq.Task, n)
		for i := range tasks {
			tasks[i] = dueq.Task{Type: "job", ShardKey: strconv.Itoa(i), Priority: i%5 - 2, Backoff: policy.Fixed(0)}
		}
		var calls atomic.Int32
		for range 2 {
			var all, retries concurrencyCounter
			r.replica(r.server.URL(), dueq.Config{}).work(dueq.WorkerConfig{Concurrency: 5, RetryConcurrency: 2}, func(ctx context.Context, a *dueq.Attempt) error {
				calls.Add(1)
				defer all.enter(r.t, 5)()
				if a.Number == 1 {
					return errors.Join(errOnPurpose, a.SetProgress(ctx, 1, 2))
				}
				defer retries.enter(r.t, 2)()
				return a.SetProgress(ctx, 2, 2)
			}, "job")
		}
		r.ok(errOf(r.EnqueueMany(r.ctx, tasks)))
		r.awaitCount(dueq.Filter{State: dueq.Complete}, n)
		expect.Equal(r.t, "handler calls", calls.Load(), 2*n)
	})
}

func TestRetriesLeaveRoomForFirstAttempts(t *testing.T) {
	each(t, func(r *rig) {
		r.enqueueN(6, dueq.Task{Type: "job", Backoff: policy.Fixed(0), Priority: 1})
		park, retries := r.parking()
		r.work(dueq.WorkerConfig{Concurrency: 3, RetryConcurrency: 2}, func(ctx context.Context, a *dueq.Attempt) error {
			switch {
			case a.ID == "fresh":
				return nil
			case a.Number == 1:
				return errOnPurpose
			}
			return park(ctx, a)
		}, "job")
		r.awaitCount(dueq.Filter{ErrorContains: "on purpose"}, 6)
		r.await(r.enqueue(dueq.Task{Type: "job", ID: "fresh"}), dueq.Complete)
		expect.Equal(r.t, "running", r.count(dueq.Filter{State: dueq.Running}), 2)
		for range 6 {
			receive(r.t, retries).finish <- nil
		}
		r.awaitCount(dueq.Filter{State: dueq.Complete}, 7)
	})
}

func TestNoTaskStartsBeforeItIsDue(t *testing.T) {
	each(t, func(r *rig) {
		const n = 40
		early := make(chan time.Duration, n)
		r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
			now := time.Now()
			var due time.Time
			err := a.Decode(&due)
			early <- due.Sub(now)
			return err
		}, "job")
		never := []dueq.Ref{
			r.enqueue(dueq.Task{Type: "job", Delay: dueq.Forever}),
			r.enqueue(dueq.Task{Type: "job", RunAt: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)}),
		}
		for i := range n {
			delay := time.Duration(i+1) * 4900 * time.Microsecond
			due := time.Now().Add(delay)
			task := dueq.Task{Type: "job", Payload: due, Delay: delay}
			if i%2 == 0 {
				task.RunAt, task.Delay = due, 0
			}
			r.enqueue(task)
		}
		for range n {
			if d := receive(r.t, early); d > 0 {
				r.t.Errorf("a task started %v early", d)
			}
		}
		for _, ref := range never {
			expect.Equal(r.t, "cause", r.get(ref).Cause, dueq.CauseScheduled)
		}
	})
}

func TestMiddlewareWrapsInTheOrderGiven(t *testing.T) {
	each(t, func(r *rig) {
		var trace []string
		layer := func(name string) func(dueq.Handler) dueq.Handler {
			return func(next dueq.Handler) dueq.Handler {
				return func(ctx context.Context, a *dueq.Attempt) error {
					trace = append(trace, name+"(")
					defer func() { trace = append(trace, ")"+name) }()
					return next(ctx, a)
				}
			}
		}
		w := r.worker(dueq.WorkerConfig{}, succeed, "before")
		w.Use(layer("a"), layer("b"))
		w.Use(layer("c"))
		w.Handle("after", succeed)

		r.ok(errOf(w.Execute(r.ctx, r.enqueue(dueq.Task{Type: "before"}))))
		stop := r.run(w)
		r.await(r.enqueue(dueq.Task{Type: "after"}), dueq.Complete)
		r.ok(stop())
		expect.Equal(r.t, "trace", strings.Join(trace, ""), strings.Repeat("a(b(c()c)b)a", 2))
	})
}

func TestMiddlewareWrapsEachHandlerOnce(t *testing.T) {
	each(t, func(r *rig) {
		var built, ran []string
		named := func(name string) func(dueq.Handler) dueq.Handler {
			return func(next dueq.Handler) dueq.Handler {
				built = append(built, name)
				return func(ctx context.Context, a *dueq.Attempt) error {
					ran = append(ran, name)
					return next(ctx, a)
				}
			}
		}
		w := r.worker(dueq.WorkerConfig{}, succeed, "first")
		execute := func(taskType string) { r.ok(errOf(w.Execute(r.ctx, r.enqueue(dueq.Task{Type: taskType})))) }
		w.Use(named("outer"))
		execute("first")
		w.Handle("second", succeed)
		execute("second")
		w.Use(named("inner"))
		execute("first")
		wantList(r.t, "the middleware that was built", built, "outer", "outer", "inner", "inner")
		wantList(r.t, "the middleware that ran", ran, "outer", "outer", "outer", "inner")
	})
}
