package bulk

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/inspect"
	"github.com/dueq/dueq/internal/store"
)

// This file handles the dependants whose release an operation has deferred to its batch.

// releaseGrace is how long an operation may go on releasing dependants after its context has ended.
const releaseGrace = 2 * time.Second

// openBatch names the batch after the operation and its filter. So a call that is
// repeated after an interruption takes over the jobs that the earlier call has left.
func (op *operation) openBatch(ctx context.Context) (err error) {
	f := op.filter
	if err := f.Validate(); err != nil {
		return err
	}
	refs, _ := namedTasks(ctx)
	// The fields are spelled out, so that a change to their types cannot change a stored name.
	name := fmt.Sprintf("%s %q %q %q %q %q %q %d %d %q %q", op.name, op.states, f.Type, f.State, f.Executor, f.IDPrefix,
		f.ErrorContains, f.EndedAfter.UnixMilli(), f.EndedBefore.UnixMilli(), f.Cursor, refs)
	if f.Group != "" {
		name += fmt.Sprintf(" %q", f.Group)
	}
	op.batch, err = op.store.OpenBatch(ctx, name)
	return err
}

// includesReleased reports whether the operation also applies to the Blocked tasks that it would make Waiting.
// An operator who was shown the Waiting tasks has not seen those.
func (op *operation) includesReleased() bool {
	return op.repeats && op.filter.State == store.Waiting && op.shown.IsZero()
}

// blockedFilter returns the filter for the Blocked tasks that the operation must not let start.
func (op *operation) blockedFilter() inspect.Filter {
	f := op.filter
	if op.includesReleased() {
		f.State = store.Blocked
	}
	return f
}

// actOnReleased acts on the tasks that the batch would release, then on the tasks that
// this would release, and so on. They never become Waiting, so no worker can start them.
func (op *operation) actOnReleased(ctx context.Context) error {
	defer func(f inspect.Filter) { op.filter = f }(op.filter)
	op.filter = op.blockedFilter()

	candidates, dependants, err := op.findReleasable(ctx)
	if err != nil {
		return err
	}
	for candidates.Len() > 0 {
		readers := candidates.Readers(false)
		candidates = store.Selection{}
		for _, reader := range readers {
			for reader.More() {
				targets, err := op.stepReleased(ctx, reader)
				if err != nil {
					return err
				}
				for _, t := range targets {
					for _, dependant := range dependants[t.Ref] {
						candidates.Add(dependant)
					}
				}
			}
		}
	}
	return nil
}

// findReleasable returns the matching tasks that canceling or deleting a dependency
// can release. It also returns them by that dependency, with only their Partition and Seq.
func (op *operation) findReleasable(ctx context.Context) (all store.Selection, byDependency map[store.Ref][]*store.Task, err error) {
	byDependency = map[store.Ref][]*store.Task{}
	query := inspect.Query{Filter: op.filter, States: op.states, Attachments: store.Dependencies + store.Steps}
	err = op.scan(ctx, query, func(tasks []*store.Task) error {
		for _, t := range tasks {
			location := &store.Task{Partition: t.Partition, Seq: t.Seq}
			dependencies, err := op.waitedFor(ctx, t)
			if err != nil {
				return err
			}
			for _, d := range dependencies {
				if d.AnyOutcome || d.IfExists {
					all.Add(location)
					byDependency[d.Ref] = append(byDependency[d.Ref], location)
				}
			}
		}
		return nil
	})
	return all, byDependency, err
}

// waitedFor returns what a Blocked task depends on, except for the tasks of a fan-out, which only their completion meets.
func (op *operation) waitedFor(ctx context.Context, t *store.Task) ([]store.Dependency, error) {
	switch wait := t.OpenWait(); {
	case wait == nil:
		return t.DependsOn(), nil
	case wait.Digest == store.FanOut:
		return nil, nil
	}
	return op.store.Unmet(ctx, t)
}

// stepReleased is one step of actOnReleased. It returns the tasks that it has acted on.
func (op *operation) stepReleased(ctx context.Context, reader *store.SelectionReader) ([]target, error) {
	tasks, err := reader.Read(ctx, op.store, tasksPerStep, op.needed())
	if err == nil {
		tasks, err = op.batch.WouldRelease(ctx, slices.DeleteFunc(tasks, op.excludes))
	}
	if err != nil {
		return nil, err
	}
	targets := make([]target, len(tasks))
	for i, t := range tasks {
		targets[i].Task = t
	}
	// The tasks that these could hold back, in a lane, have all had their stages.
	return targets, op.step(ctx, store.LastStage, []*source{{targets: targets}})
}

// releaseIfSafe starts the batch of an interrupted operation, unless that could start a task which
// the operation matches. Otherwise, or if this fails, a repeated call or the batch's timer starts it.
func (op *operation) releaseIfSafe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseGrace)
	defer cancel()
	safe := true
	query := inspect.Query{Filter: op.blockedFilter(), States: []store.State{store.Blocked}}
	err := inspect.Scan(ctx, op.store, query, func(page []store.Listed) bool {
		safe = len(page) == 0
		return safe
	})
	if err == nil && safe {
		_ = op.batch.Start(ctx)
	}
}
