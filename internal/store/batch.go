package store

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Stage is a pass of a bulk operation over its tasks. lua/lib/stages.lua decides in which one
// a task is acted on, and answers Later before that.
type Stage int

// The stages that the caller must know.
const (
	// BlockedStage is for Blocked tasks, and must also be given those that others depend on.
	BlockedStage Stage = 1
	// MainStage is for the tasks that no other stage takes.
	MainStage Stage = 2
	// NewestFirstStage is for tasks that leave their places in a line which a worker may be serving.
	// Taking the oldest first would let the worker skip ahead to later ones.
	NewestFirstStage Stage = 3
	LastStage        Stage = 6
)

// Step says how a bulk operation acts on some tasks.
type Step struct {
	Stage Stage
	// InOrder answers Changed for all tasks after one that has changed, so that none overtakes it.
	InOrder bool
}

// renewBatchAfter is well within the minute after which compensation starts a batch.
const renewBatchAfter = 10 * time.Second

// Batch is the work on dependencies that one bulk operation puts off until its end.
type Batch struct {
	store *Store
	name  string
	// renewed has the partitions in which it has jobs, each with a time no later than its last call there.
	renewed map[int]time.Time
}

// NewBatch returns an empty batch.
func (s *Store) NewBatch() *Batch { return &Batch{s, RandomID(20), map[int]time.Time{}} }

// Act applies an action to some tasks of one partition, but not to those that have changed
// since they were read.
func (b *Batch) Act(ctx context.Context, a Action, step Step, tasks []*Task) ([]Answer, error) {
	var targets []any
	for _, t := range tasks {
		targets = append(targets, t.Seq, t.text)
	}
	answers, hasJobs, err := b.store.act(ctx, a, tasks[0].Partition, step, b.name, targets)
	if hasJobs {
		b.renewed[tasks[0].Partition] = tasks[0].Seen
	}
	return answers, err
}

// Renew tells the partitions that the operation has not called lately that it still goes on.
func (b *Batch) Renew(ctx context.Context) error {
	if len(b.renewed) == 0 {
		return nil
	}
	now, err := b.store.Now(ctx)
	if err != nil {
		return err
	}
	for partition, renewed := range b.renewed {
		if now.Sub(renewed) < renewBatchAfter {
			continue
		}
		// Any action renews the batch, also with no targets.
		if _, _, err := b.store.act(ctx, Cancel(), partition, Step{}, b.name, nil); err != nil {
			return err
		}
		b.renewed[partition] = now
	}
	return nil
}

// Start does the work that was put off.
func (b *Batch) Start(ctx context.Context) error {
	partitions := slices.Sorted(maps.Keys(b.renewed))
	if err := b.store.StartBatch(ctx, b.name, partitions); err != nil {
		return err
	}
	for _, partition := range partitions {
		// The work is stored by now, and compensation does what this cannot.
		_ = b.store.Drain(ctx, partition)
	}
	return nil
}
