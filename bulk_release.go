package dueq

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/store"
)

// This file has what a bulk operation does about the dependants whose release its batch puts off.

// openBatch names the batch after the operation, so that one which is repeated takes over what
// an earlier call has left, in its order.
func (b *bulk) openBatch(ctx context.Context, name string) (err error) {
	f := *b.filter
	if err := f.validate(); err != nil {
		return err
	}
	f.EndedAfter, f.EndedBefore = f.EndedAfter.UTC(), f.EndedBefore.UTC()
	refs, _ := bridge.NamedTasks(ctx)
	b.batch, err = b.queue.store.OpenBatch(ctx, fmt.Sprintf("%s %v %#v %#v", name, b.states, f, refs))
	return err
}

// takesReleased reports whether the operation is also for Blocked tasks that it would make Waiting.
func (b *bulk) takesReleased() bool { return b.repeats && b.filter.State == Waiting }

// blockedFilter returns the filter for the Blocked tasks that the operation must not let start.
func (b *bulk) blockedFilter() *Filter {
	f := *b.filter
	if b.takesReleased() {
		f.State = Blocked
	}
	return &f
}

// takeReleased acts on the tasks that only the batch still blocks, then on those that only
// these have blocked, and so on. They are never Waiting, so no worker can start them.
func (b *bulk) takeReleased(ctx context.Context) error {
	defer func(f *Filter) { b.filter = f }(b.filter)
	b.filter = b.blockedFilter()

	var next store.Selection
	dependants := map[store.Ref][]*store.Task{}
	var stepErr error
	err := b.queue.scan(ctx, b.filter, b.states, b.filter.parts()+store.Dependencies, func(page []store.Listed) bool {
		for _, t := range page {
			place := &store.Task{Partition: t.Partition, Seq: t.Seq}
			for _, d := range t.DependsOn() {
				if d.AnyOutcome || d.IfExists {
					next.Add(place)
					dependants[d.Ref] = append(dependants[d.Ref], place)
				}
			}
		}
		stepErr = b.endStep(ctx)
		return stepErr == nil
	})
	if err = cmp.Or(stepErr, err); err != nil {
		return err
	}
	for next.Len() > 0 {
		readers := next.Readers(false)
		next = store.Selection{}
		for _, reader := range readers {
			for reader.More() {
				taken, err := b.takeSomeReleased(ctx, reader)
				if err != nil {
					return err
				}
				for _, t := range taken {
					for _, dependant := range dependants[t.Ref] {
						next.Add(dependant)
					}
				}
			}
		}
	}
	return nil
}

// takeSomeReleased is one step of takeReleased. It returns its targets.
func (b *bulk) takeSomeReleased(ctx context.Context, reader *store.SelectionReader) ([]target, error) {
	tasks, err := reader.Read(ctx, b.queue.store, tasksPerStep, b.filter.parts())
	if err == nil {
		tasks, err = b.batch.WouldRelease(ctx, slices.DeleteFunc(tasks, b.excludes))
	}
	if err != nil {
		return nil, err
	}
	targets := make([]target, len(tasks))
	for i, t := range tasks {
		targets[i].Task = t
	}
	return targets, b.step(ctx, store.BlockedStage, []*source{{step: targets}})
}

// releaseGrace is how long an operation may go on releasing dependants after its context has ended.
const releaseGrace = 2 * time.Second

// releaseIfSafe starts the batch of an interrupted operation, unless that could start a task which
// it matches. Otherwise, or if this fails, a repeated call or the batch's timer starts it.
func (b *bulk) releaseIfSafe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseGrace)
	defer cancel()
	safe := true
	err := b.queue.scan(ctx, b.blockedFilter(), []State{Blocked}, b.filter.parts(), func(page []store.Listed) bool {
		safe = len(page) == 0
		return safe
	})
	if err == nil && safe {
		_ = b.batch.Start(ctx)
	}
}
