package topology_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

func TestMain(m *testing.M) { redistest.Main(m) }

// testTimeout bounds a whole test. It is long, but less than the minute after which go-redis would
// find a Cluster's new master by itself.
const testTimeout = 55 * time.Second

// A rig is a Queue under test.
type rig struct {
	*dueq.Queue
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, url string, cfg dueq.Config) *rig {
	t.Helper()
	return openWith(t, cfg, func(ctx context.Context, cfg dueq.Config) (*dueq.Queue, error) { return dueq.Open(ctx, url, cfg) })
}

func openWith(t *testing.T, cfg dueq.Config, open func(context.Context, dueq.Config) (*dueq.Queue, error)) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	t.Cleanup(cancel)
	cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	// A failover costs running tasks an attempt, and the default backoff would only slow the test.
	cfg.Prepare = func(_ context.Context, task *dueq.Task) { task.Backoff = policy.Fixed(10 * time.Millisecond) }
	q, err := open(ctx, cfg)
	must(t, err)
	t.Cleanup(func() { _ = q.Close() })
	return &rig{Queue: q, t: t, ctx: ctx}
}

// work runs a worker until the test ends or stop is called. stop returns Run's error.
func (r *rig) work(h dueq.Handler, types ...string) (stop func() error) {
	r.t.Helper()
	w, err := dueq.NewWorker(r.Queue, dueq.WorkerConfig{Lease: 3 * time.Second, ShutdownGrace: time.Second})
	must(r.t, err)
	for _, taskType := range types {
		w.Handle(taskType, h)
	}
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	r.t.Cleanup(func() { _ = stop() })
	return stop
}

func (r *rig) enqueue(task dueq.Task) dueq.Ref {
	r.t.Helper()
	receipt, err := r.Enqueue(r.ctx, task)
	must(r.t, err)
	return receipt.Ref
}

// enqueueUntilConfirmed retries the registration of a task that has an ID, as an application would
// during an outage.
func (r *rig) enqueueUntilConfirmed(task dueq.Task) (ref dueq.Ref) {
	r.t.Helper()
	r.until("a registration is confirmed", func() bool {
		receipt, err := r.Enqueue(r.ctx, task)
		ref = receipt.Ref
		return err == nil || errors.Is(err, dueq.ErrDuplicate)
	})
	return ref
}

// spread registers n tasks of a type, each with a ShardKey of its own.
func (r *rig) spread(n int, task dueq.Task) []dueq.Ref {
	r.t.Helper()
	tasks, refs := make([]dueq.Task, n), make([]dueq.Ref, n)
	for i := range tasks {
		task.ID, task.ShardKey = "task", fmt.Sprint("customer-", i)
		tasks[i], refs[i] = task, dueq.Ref{Type: task.Type, ID: task.ID, ShardKey: task.ShardKey}
	}
	_, err := r.EnqueueMany(r.ctx, tasks)
	must(r.t, err)
	return refs
}

func (r *rig) await(want dueq.State, refs ...dueq.Ref) {
	r.t.Helper()
	for _, ref := range refs {
		status, err := r.Wait(r.ctx, ref)
		must(r.t, err)
		if status.State != want {
			r.t.Fatalf("task %v is %v (%s), want %v", ref, status.State, status.Reason, want)
		}
	}
}

// watch calls Wait in the background. The result is nil if the task ends in the state given.
func (r *rig) watch(want dueq.State, ref dueq.Ref) <-chan error {
	ended := make(chan error, 1)
	go func() {
		status, err := r.Wait(r.ctx, ref)
		if err == nil && status.State != want {
			err = fmt.Errorf("task %v is %v (%s), want %v", ref, status.State, status.Reason, want)
		}
		ended <- err
	}()
	return ended
}

// until polls until a condition holds. Use it only where there is no event to wait for.
func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for ; !holds(); <-tick.C {
		if r.ctx.Err() != nil {
			r.t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (r *rig) check() {
	r.t.Helper()
	problems, err := r.Check(r.ctx)
	must(r.t, err)
	for _, p := range problems {
		r.t.Errorf("Check: %v", p)
	}
}

func succeed(context.Context, *dueq.Attempt) error { return nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
