package acceptance

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

// executeAll returns the Refs of the tasks that ExecuteNext runs, until it finds none.
func (r *rig) executeAll(w *dueq.Worker) (refs []dueq.Ref) {
	r.t.Helper()
	for {
		s, err := w.ExecuteNext(r.ctx)
		if s == nil {
			r.is(err, dueq.ErrNotFound)
			return refs
		}
		refs = append(refs, s.Ref)
	}
}

func TestExecuteNextTakesWhatRunWouldInItsOrder(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		r.ok(r.Pause(r.ctx, dueq.Scope{Type: "paused"}))
		for _, task := range []dueq.Task{
			{Type: "job", ID: "dependant", DependsOn: []dueq.Dependency{{Type: "job", ID: "low"}}},
			{Type: "job", ID: "low", Priority: -1},
			{Type: "job", ID: "first", Policy: policy.Queue()},
			{Type: "job", ID: "second", Policy: policy.Queue()},
			{Type: "job", ID: "high", Priority: 1},
			{Type: "job", ID: "later", Delay: time.Hour},
			{Type: "job", ID: "elsewhere", Executor: "billing"},
			{Type: "paused", ID: "paused"},
			{Type: "unhandled", ID: "unhandled"},
		} {
			r.enqueue(task)
		}
		var ids []string
		for _, ref := range r.executeAll(r.worker(dueq.WorkerConfig{}, succeed, "job", "paused")) {
			ids = append(ids, ref.ID)
		}
		expect.Equal(r.t, "the order", strings.Join(ids, " "), "high first second low dependant")
	})
}

func TestExecuteNextReturnsTheHandlersErrorWithAStatus(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", Backoff: policy.Fixed(time.Hour)})
		w := r.worker(dueq.WorkerConfig{}, returning(errOnPurpose), "job")
		s, err := w.ExecuteNext(r.ctx)
		r.is(err, errOnPurpose)
		expect.Equal(r.t, "ref", s.Ref, ref)
		expect.Equal(r.t, "cause", s.Cause, dueq.CauseRetrying)
		expect.Equal(r.t, "tasks that ran before the retry was due", len(r.executeAll(w)), 0)
	})
}

func TestExecuteNextClaimsNothingOnceItsContextHasEnded(t *testing.T) {
	each(t, func(r *rig) {
		before := r.get(r.enqueue(dueq.Task{Type: "job"}))
		ctx, cancel := context.WithCancel(r.ctx)
		cancel()
		r.is(errOf(r.worker(dueq.WorkerConfig{}, succeed, "job").ExecuteNext(ctx)), context.Canceled)
		r.unchanged(before)
	})
}

func TestExecuteNextRunsEachTaskOnceForConcurrentCallers(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		const tasks = 24
		for i := range tasks {
			r.enqueue(dueq.Task{Type: "job", ShardKey: fmt.Sprint(i)})
		}
		var calls atomic.Int32
		w := r.worker(dueq.WorkerConfig{}, func(context.Context, *dueq.Attempt) error {
			calls.Add(1)
			return nil
		}, "job")
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() { r.executeAll(w) })
		}
		callers.Wait()
		expect.Equal(r.t, "complete tasks", r.count(dueq.Filter{State: dueq.Complete}), tasks)
		expect.Equal(r.t, "handler calls", int(calls.Load()), tasks)
	})
}

func TestExecuteNextStarvesNoPartition(t *testing.T) {
	const partitions, keys = 4, 12
	eachWith(t, dueq.Config{Partitions: partitions}, func(r *rig) {
		for i := range keys {
			r.enqueue(dueq.Task{Type: "job", ShardKey: fmt.Sprint(i)})
		}
		// No partition is ever empty, since each task registers its successor.
		seen := map[string]bool{}
		w := r.worker(dueq.WorkerConfig{}, func(ctx context.Context, a *dueq.Attempt) error {
			seen[a.ShardKey] = true
			return errOf(r.Enqueue(ctx, dueq.Task{Type: "job", ShardKey: a.ShardKey}))
		}, "job")
		for i := 0; i < partitions*keys && len(seen) < keys; i++ {
			r.ok(errOf(w.ExecuteNext(r.ctx)))
		}
		expect.Equal(r.t, "shard keys that had a turn", len(seen), keys)
	})
}
