package dueq

import (
	"cmp"
	"context"
	"slices"

	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/store"
)

// list selects the tasks that match.
func (b *bulk) list(ctx context.Context) (err error) {
	if refs, named := bridge.NamedTasks(ctx); named {
		return b.listNamed(ctx, refs)
	}
	scanErr := b.queue.scan(ctx, b.filter, b.states, b.filter.parts(), func(page []store.Listed) bool {
		tasks := make([]*store.Task, len(page))
		for i, t := range page {
			tasks[i] = t.Task
		}
		err = b.consider(ctx, tasks)
		return err == nil
	})
	return cmp.Or(err, scanErr)
}

func (b *bulk) listNamed(ctx context.Context, refs []store.Ref) error {
	found, err := b.queue.store.Locate(ctx, refs)
	if err != nil {
		return err
	}
	seqs := map[int][]string{}
	for _, at := range found {
		seqs[at.Partition] = append(seqs[at.Partition], at.Seq)
	}
	for partition := range seqs {
		for some := range slices.Chunk(seqs[partition], tasksPerStep) {
			tasks, err := b.queue.store.ReadAll(ctx, partition, some, b.filter.parts())
			if err == nil {
				err = b.consider(ctx, tasks)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// consider selects each task that matches for the first stage that must look at it, or acts on it at once.
func (b *bulk) consider(ctx context.Context, tasks []*store.Task) error {
	atOnce := map[int][]target{}
	for _, t := range slices.DeleteFunc(tasks, b.excludes) {
		switch stage := b.stageOf(t); {
		case b.eager && stage == store.MainStage && !t.Awaited && t.State != store.Running:
			atOnce[t.Partition] = append(atOnce[t.Partition], target{Task: t})
		case b.ends && (t.State == store.Blocked || t.Awaited):
			b.selected(store.BlockedStage).Add(t)
		default:
			b.selected(stage).Add(t)
		}
	}
	for _, targets := range atOnce {
		if err := b.apply(ctx, store.MainStage, targets); err != nil {
			return err
		}
	}
	return b.endStep(ctx)
}

// stageOf returns the stage that acts on a task, unless the script chooses another.
func (b *bulk) stageOf(t *store.Task) store.Stage {
	if b.ends && t.Lane != "" && !t.State.Ended() || b.due.After(t.Due) {
		return store.NewestFirstStage
	}
	return store.MainStage
}

func (b *bulk) excludes(t *store.Task) bool {
	return t == nil || t.Created.After(b.began) || !slices.Contains(b.states, stateOf(t.State)) ||
		!b.filter.matches(t) || b.skip != nil && b.skip(t)
}
