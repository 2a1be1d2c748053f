package dueq

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// RerunMany is Rerun for the tasks that match a filter, in order of registration. A task that
// depends on another of them is Blocked until that has run again, and later ones may pass it.
// Tasks of different types or partitions that were registered together have no order.
//
// Like the other bulk operations, it works in small steps, and acts on a task only if it still
// matches at that instant. It skips tasks in the wrong state and tasks registered since it began,
// and returns how many it has changed, also after an error.
func (q *Queue) RerunMany(ctx context.Context, f Filter, opts RerunOptions) (int, error) {
	if err := opts.validate(); err != nil {
		return 0, failure("rerun tasks", err)
	}
	b := &bulk{queue: q, filter: &f, states: []State{Failed, Canceled, Ignored}, parts: store.Dependencies}
	if opts.EvenIfComplete {
		b.states = append(b.states, Complete)
	}
	// A task that another caller has rerun, and that has ended again, must not be rerun once more.
	b.skip = func(t *store.Task) bool { return t.At.After(b.began) }
	b.action = func(ctx context.Context, targets []target) (store.Action, error) {
		if opts.Over > 0 && opts.At.IsZero() {
			opts.At = targets[0].Seen
		}
		plans, err := b.planReruns(ctx, targets, opts)
		return store.Rerun(opts.EvenIfComplete, plans...), err
	}
	return b.run(ctx, "rerun tasks")
}

// planReruns gives each target its due time, and finds those whose dependencies are met and
// are not being rerun. Blocking such a task, however briefly, would let later ones pass it.
func (b *bulk) planReruns(ctx context.Context, targets []target, opts RerunOptions) ([]store.RerunPlan, error) {
	needed := map[store.Ref]bool{}
	for _, t := range targets {
		for _, d := range t.DependsOn() {
			needed[d.Ref] = true
		}
	}
	found, err := b.queue.store.Locate(ctx, slices.Collect(maps.Keys(needed)))
	if err != nil {
		return nil, err
	}
	selected := b.selected(store.MainStage)
	unmet := func(d store.Dependency) bool {
		at := found[d.Ref]
		met := at.State == store.Absent || at.State == store.Complete || d.AnyOutcome && at.State.Ended()
		return !met || selected.Has(at.Partition, at.Seq)
	}
	gap := opts.Over / time.Duration(selected.Len())
	plans := make([]store.RerunPlan, len(targets))
	for i, t := range targets {
		dependencies := t.DependsOn()
		plans[i] = store.RerunPlan{
			Due: opts.At.Add(gap * time.Duration(t.position)),
			Met: len(dependencies) > 0 && t.DependsOnIsReadable() && !slices.ContainsFunc(dependencies, unmet),
		}
	}
	return plans, nil
}

// CancelMany is Cancel for the tasks that match a filter. See RerunMany.
//
// It lets none of them start. So it cancels a task only after those that wait for it, for its lane
// or for its slot. It releases the dependants that do not match at its end, in the order of the
// tasks that they depend on; after an error or a crash, compensation does so a minute later.
// A filter for Waiting tasks does not match a Blocked dependant, which therefore runs.
func (q *Queue) CancelMany(ctx context.Context, f Filter) (int, error) {
	b := &bulk{
		queue: q, filter: &f, states: []State{Waiting, Blocked, Running},
		action: always(store.Cancel()), ends: true, eager: true,
	}
	b.skip = func(t *store.Task) bool { return t.State == store.Running && t.Cause != "" }
	// Other tasks take the slots of running ones, and would match in their turn.
	b.repeats = f.State != Running
	return b.run(ctx, "cancel tasks")
}

// DeleteMany is Delete for the tasks that match a filter. Like CancelMany, it lets none of them start.
func (q *Queue) DeleteMany(ctx context.Context, f Filter) (int, error) {
	b := &bulk{
		queue: q, filter: &f, states: []State{Waiting, Blocked, Complete, Failed, Canceled, Ignored},
		action: always(store.Delete()), ends: true, eager: true, repeats: true,
	}
	return b.run(ctx, "delete tasks")
}

// RunNowMany is RunNow for the tasks that match a filter, in order of registration. See RerunMany.
func (q *Queue) RunNowMany(ctx context.Context, f Filter) (int, error) {
	b := &bulk{queue: q, filter: &f, states: []State{Waiting}, action: always(store.Reschedule(time.Time{}))}
	return b.run(ctx, "run tasks")
}

// RescheduleMany is Reschedule for the tasks that match a filter, which then start in order of
// registration. Postponing the tasks of a lane lets none of them start. See RerunMany.
func (q *Queue) RescheduleMany(ctx context.Context, f Filter, at time.Time) (int, error) {
	if err := checkDue(at); err != nil {
		return 0, failure("reschedule tasks", err)
	}
	b := &bulk{queue: q, filter: &f, states: []State{Waiting, Blocked}, action: always(store.Reschedule(at)), due: at}
	return b.run(ctx, "reschedule tasks")
}

// MarkCompleteMany is MarkComplete for the tasks that match a filter. Like CancelMany, it lets
// none of them start.
func (q *Queue) MarkCompleteMany(ctx context.Context, f Filter) (int, error) {
	b := &bulk{
		queue: q, filter: &f, states: []State{Waiting, Blocked, Failed, Canceled, Ignored},
		action: always(store.MarkComplete()), ends: true,
	}
	return b.run(ctx, "complete tasks")
}

type bulkReportKey struct{}

// WithBulkReport returns a context under which RerunMany and the other bulk operations
// call report after each of their steps, with how many tasks they have changed so far.
func WithBulkReport(ctx context.Context, report func(changed int)) context.Context {
	return context.WithValue(ctx, bulkReportKey{}, report)
}
