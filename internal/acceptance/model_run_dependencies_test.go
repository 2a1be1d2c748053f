package acceptance

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
)

// TestDependenciesAgainstModel runs random operations on random graphs, in a Queue
// and in the model of model_dependencies_test.go.
func TestDependenciesAgainstModel(t *testing.T) {
	withOneAndEightPartitions(t, func(t *testing.T, cfg dueq.Config) {
		t.Parallel()
		s, namespaces := redistest.Target(t), 0
		rapid.Check(t, func(rt *rapid.T) {
			for range 3 {
				namespaces++
				cfg.Namespace = fmt.Sprint("graph-", namespaces)
				(&graphTrial{trial: newTrial(t, rt, s, cfg), graph: graph{}}).play()
			}
		})
	})
}

// graphRefs are the tasks of a graph. Each depends only on earlier ones, so there is no cycle.
var graphRefs = func() (refs []dueq.Ref) {
	for i := range 8 {
		refs = append(refs, dueq.Ref{Type: modelTypes[i%2], ID: strconv.Itoa(i), ShardKey: strconv.Itoa(i % 3)})
	}
	return refs
}()

type graphTrial struct {
	*trial
	graph graph
}

func (tr *graphTrial) play() {
	q, g, again := tr.queue, tr.graph, dueq.RerunOptions{EvenIfComplete: true}
	rerun := func(ctx context.Context, ref dueq.Ref) error { return q.Rerun(ctx, ref, again) }
	tr.Repeat(map[string]func(*rapid.T){
		"":                  func(*rapid.T) { tr.compare() },
		"Enqueue":           func(*rapid.T) { tr.enqueue() },
		"EnqueueMany":       func(*rapid.T) { tr.enqueueMany() },
		"EnqueueMany again": func(*rapid.T) { tr.enqueueMany() },
		"Execute":           func(*rapid.T) { tr.execute() },
		"drain":             func(*rapid.T) { tr.drain(modelTypes, func() {}) },
		"Cancel":            func(*rapid.T) { tr.apply(q.Cancel, g.cancel) },
		"Delete":            func(*rapid.T) { tr.apply(q.Delete, g.delete) },
		"MarkComplete":      func(*rapid.T) { tr.apply(q.MarkComplete, g.markComplete) },
		"Rerun":             func(*rapid.T) { tr.apply(rerun, g.rerun) },
		"bulk":              func(*rapid.T) { tr.bulk(tr.ctx) },
		"bulk again":        func(*rapid.T) { tr.bulk(tr.ctx) },
		"drain, bulk":       func(*rapid.T) { tr.drainAroundBulk() },
		"drain, bulk again": func(*rapid.T) { tr.drainAroundBulk() },
	})
	problems, err := q.Check(tr.ctx)
	tr.is(err, nil)
	tr.same("Check", problems, []dueq.Problem{})
}

func (tr *graphTrial) drawRef() dueq.Ref { return drawOne(tr.trial, "Ref", graphRefs...) }

func (tr *graphTrial) drawRare(label string) bool {
	return drawOne(tr.trial, label, false, false, true)
}

func (tr *graphTrial) drawTask(ref dueq.Ref) dueq.Task {
	task := dueq.Task{
		Type: ref.Type, ID: ref.ID, ShardKey: ref.ShardKey,
		Retention: drawOne(tr.trial, "Retention", 0, 0, 30*time.Minute, dueq.Discard),
	}
	if earlier := graphRefs[:slices.Index(graphRefs, ref)]; len(earlier) > 0 {
		task.DependsOn = dueq.Needs(rapid.SliceOfN(rapid.SampledFrom(earlier), 0, 3).Draw(tr.T, "DependsOn")...)
	}
	for i := range task.DependsOn {
		d := &task.DependsOn[i]
		d.IfExists, d.AnyOutcome = tr.drawRare("IfExists"), tr.drawRare("AnyOutcome")
	}
	return task
}

func (tr *graphTrial) enqueue() {
	task := tr.drawTask(tr.drawRef())
	got, err := tr.queue.Enqueue(tr.ctx, task)
	if got.Outcome == dueq.Duplicate {
		tr.is(err, dueq.ErrDuplicate)
	} else {
		tr.is(err, nil)
	}
	tr.same("Receipt", got, tr.graph.enqueue(task)[0])
}

func (tr *graphTrial) enqueueMany() {
	tasks := make([]dueq.Task, drawOne(tr.trial, "tasks", 4, 2, 8))
	for i, ref := range rapid.Permutation(graphRefs).Draw(tr.T, "order")[:len(tasks)] {
		tasks[i] = tr.drawTask(ref)
	}
	got, err := tr.queue.EnqueueMany(tr.ctx, tasks)
	tr.is(err, nil)
	tr.same("Receipts", got, tr.graph.enqueue(tasks...))
}

func (tr *graphTrial) apply(onQueue func(context.Context, dueq.Ref) error, onModel func(dueq.Ref) error) {
	ref := tr.drawRef()
	tr.is(onQueue(tr.ctx, ref), onModel(ref))
}

// bulkNamed returns a bulk operation, and what the model does to each task.
func (tr *graphTrial) bulkNamed(operation string) (onQueue bulkOperation, onModel func(dueq.Ref) error) {
	q, g := tr.queue, tr.graph
	switch operation {
	case "Cancel":
		return q.CancelMany, g.cancel
	case "Delete":
		return q.DeleteMany, g.delete
	case "MarkComplete":
		return q.MarkCompleteMany, func(ref dueq.Ref) error {
			if g[ref].state == dueq.Complete {
				return dueq.ErrWrongState
			}
			return g.markComplete(ref)
		}
	}
	return func(ctx context.Context, f dueq.Filter) (int, error) {
		return q.RerunMany(ctx, f, dueq.RerunOptions{EvenIfComplete: true})
	}, g.rerun
}

func (tr *graphTrial) bulk(ctx context.Context) {
	operation := drawOne(tr.trial, "operation", "Cancel", "Delete", "Rerun", "MarkComplete")
	onQueue, onModel := tr.bulkNamed(operation)
	f, want := dueq.Filter{
		Type:  drawOne(tr.trial, "Type", "", "a", "a:b"),
		State: drawOne(tr.trial, "State", 0, 0, 0, dueq.Waiting, dueq.Blocked),
	}, 0
	takesReleased := f.State == dueq.Waiting && (operation == "Cancel" || operation == "Delete")
	for again := true; again; {
		before := want
		for _, ref := range tr.graph.refs(f) {
			if onModel(ref) == nil {
				want++
			}
		}
		tr.graph.release()
		again = takesReleased && want > before
	}
	got, err := onQueue(ctx, f)
	tr.is(err, nil)
	tr.same("tasks changed", got, want)
}

// drainAroundBulk runs a bulk operation beside a worker for one type, so that tasks of the other still wait.
func (tr *graphTrial) drainAroundBulk() {
	handled := drawOne(tr.trial, "handled", modelTypes...)
	tr.drain([]string{handled}, func() {
		tr.compare()
		tr.bulk(tr.waitingForWorker(func(stats *dueq.Stats) bool { return stats.Type(handled).Due == 0 }))
	})
}

// worker returns a worker whose handlers send their Ref to started. The handlers fail for the tasks in
// fails, which are drawn at random.
func (tr *graphTrial) worker(types []string) (w *dueq.Worker, fails map[dueq.Ref]bool, started <-chan dueq.Ref) {
	w, err := dueq.NewWorker(tr.replica, dueq.WorkerConfig{Concurrency: 3, Lease: modelLease})
	tr.is(err, nil)
	fails, starts := map[dueq.Ref]bool{}, make(chan dueq.Ref, len(graphRefs))
	for _, ref := range graphRefs {
		fails[ref] = tr.drawRare("fails")
	}
	for _, taskType := range types {
		w.Handle(taskType, func(_ context.Context, a *dueq.Attempt) error {
			if starts <- a.Ref; fails[a.Ref] {
				return dueq.Permanent(errOnPurpose)
			}
			return nil
		})
	}
	return w, fails, starts
}

func (tr *graphTrial) execute() {
	w, fails, _ := tr.worker(modelTypes)
	ref := tr.drawRef()
	tr.is(errOf(w.Execute(tr.ctx, ref)), tr.graph.execute(ref, fails[ref]))
}

// drain runs a worker until no task is left for it, calls meanwhile, and then waits again until no
// task is left.
func (tr *graphTrial) drain(types []string, meanwhile func()) {
	w, fails, started := tr.worker(types)
	ctx, stop := context.WithCancel(tr.ctx)
	var call sync.WaitGroup
	call.Go(func() { _ = w.Run(ctx) })
	defer call.Wait()
	defer stop()

	tr.follow(types, started, fails)
	meanwhile()
	tr.follow(types, started, fails)
	if len(started) > 0 {
		tr.Fatalf("%v has started, and not in the model", <-started)
	}
}

// follow replays the worker's attempts in the model. It fails if a task starts that the model has not released.
func (tr *graphTrial) follow(types []string, started <-chan dueq.Ref, fails map[dueq.Ref]bool) {
	handled := func(ref dueq.Ref) bool { return slices.Contains(types, ref.Type) }
	for slices.ContainsFunc(tr.graph.refs(dueq.Filter{State: dueq.Waiting}), handled) {
		ref := receive(tr.test, started)
		if n := tr.graph[ref]; n == nil || n.state != dueq.Waiting {
			tr.Fatalf("%v has started, and in the model is %+v", ref, n)
		}
		_ = tr.graph.execute(ref, fails[ref])
		tr.graph.release()
		if _, err := tr.queue.Wait(tr.ctx, ref); err != nil {
			tr.is(err, dueq.ErrNotFound)
		}
	}
}

// compare ends an operation: it relays all messages, and compares every task with the model.
func (tr *graphTrial) compare() {
	tr.graph.release()
	tr.compensate()
	tr.settle()
	got, want := map[dueq.Ref][]any{}, map[dueq.Ref][]any{}
	for status, err := range tr.queue.List(tr.ctx, dueq.Filter{}) {
		tr.is(err, nil)
		got[status.Ref] = []any{status.State, status.Attempts}
	}
	for ref, n := range tr.graph {
		want[ref] = []any{n.state, n.attempts}
	}
	tr.same("states and attempts", got, want)
}
