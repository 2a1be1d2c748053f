package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/lua"
)

// Stage is one pass of a bulk operation over its tasks. lua/lib/manage/stages.lua decides the stage in which
// each task is acted on, and answers Later in earlier stages.
type Stage int

// The stages that the caller must know.
const (
	// BlockedStage acts on Blocked tasks. It must also be given the tasks that others depend on.
	BlockedStage Stage = lua.BlockedStage
	// MainStage is for the tasks that no other stage takes.
	MainStage Stage = lua.MainStage
	// NewestFirstStage is for tasks that leave a queue which a worker may be serving. Taking the
	// oldest first would let the worker skip ahead to later tasks.
	NewestFirstStage Stage = lua.NewestFirstStage
	// LastStage is the final stage.
	LastStage Stage = lua.RunningStage
)

// Step holds the options for one call of a bulk operation.
type Step struct {
	Stage Stage
	// InOrder makes every task after a changed task answer Changed too, so that none overtakes it.
	InOrder bool
}

// renewBatchAfter is well within the minute after which compensation starts a batch.
const renewBatchAfter = 10 * time.Second

// Batch is the work on dependencies that one bulk operation defers until its end. Redis stores that
// work as jobs under the batch's name. A Batch is not safe for concurrent use, and is unrelated to the
// batcher of registrations.
type Batch struct {
	store *Store
	name  string
	// renewed has an entry for each partition in which the batch has jobs. The value is a time no
	// later than the batch's last call to that partition.
	renewed map[int]time.Time
}

// OpenBatch returns the batch for an operation's description. The batch takes over any jobs that
// earlier operations with the same description have left.
func (s *Store) OpenBatch(ctx context.Context, operation string) (*Batch, error) {
	digest := sha256.Sum256([]byte(operation))
	b := &Batch{s, hex.EncodeToString(digest[:10]), map[int]time.Time{}}
	exists, err := readEach(ctx, s, s.partitions, func(pipe redis.Pipeliner, p *partition) *redis.IntCmd {
		return pipe.Exists(ctx, p.prefix+"batch:"+b.name)
	})
	if err != nil {
		return nil, err
	}
	for partition, found := range exists {
		if found.Val() > 0 {
			b.renewed[partition] = time.Time{}
		}
	}
	return b, nil
}

// HasJobs reports whether any work has been deferred.
func (b *Batch) HasJobs() bool { return len(b.renewed) > 0 }

// WouldRelease returns the Blocked tasks whose remaining needs will all be met when the batch starts.
func (b *Batch) WouldRelease(ctx context.Context, tasks []*Task) (released []*Task, err error) {
	s := b.store
	unmet, err := readEach(ctx, s, tasks, func(pipe redis.Pipeliner, t *Task) *redis.ZSliceCmd {
		return pipe.ZRangeWithScores(ctx, s.partitions[t.Partition].prefix+"needs:"+t.Seq, 0, -1)
	})
	if err != nil {
		return nil, err
	}
	needs := map[redis.Z]bool{}
	for _, ofTask := range unmet {
		for _, need := range ofTask.Val() {
			needs[need] = true
		}
	}
	deferred, err := b.deferredNeeds(ctx, slices.Collect(maps.Keys(needs)))
	if err != nil {
		return nil, err
	}
	staysUnmet := func(need redis.Z) bool { return !deferred[need] }
	for i, t := range tasks {
		if needs := unmet[i].Val(); len(needs) > 0 && !slices.ContainsFunc(needs, staysUnmet) {
			released = append(released, t)
		}
	}
	return released, nil
}

// deferredNeeds returns the needs whose release the batch has deferred. Each need is a member of
// a task's set of needs, where the score is the target's partition.
func (b *Batch) deferredNeeds(ctx context.Context, needs []redis.Z) (map[redis.Z]bool, error) {
	s := b.store
	needs = slices.DeleteFunc(needs, func(need redis.Z) bool { return int(need.Score) < 0 || int(need.Score) >= len(s.partitions) })
	// The set of a deferred release contains the name of its batch's timer: see lua/lib/manage/stages.lua.
	timer := "[B" + b.name
	counts, err := readEach(ctx, s, needs, func(pipe redis.Pipeliner, need redis.Z) *redis.IntCmd {
		return pipe.ZLexCount(ctx, fmt.Sprint(s.partitions[int(need.Score)].prefix, "job:", need.Member), timer, timer)
	})
	deferred := make(map[redis.Z]bool, len(counts))
	for i, count := range counts {
		deferred[needs[i]] = count.Val() > 0
	}
	return deferred, err
}

// Act applies an action to tasks of one partition. It skips the tasks that have changed since they
// were read.
func (b *Batch) Act(ctx context.Context, a Action, step Step, tasks []*Task) ([]Answer, error) {
	var targets []any
	for _, t := range tasks {
		targets = append(targets, t.Seq, t.text)
	}
	answers, hasJobs, err := b.store.act(ctx, a, tasks[0].Partition, step, b.name, targets)
	if hasJobs {
		b.renewed[tasks[0].Partition] = tasks[0].ReadAt
	}
	return answers, err
}

// Renew keeps compensation from starting the batch early, by calling each partition that the operation
// has not called lately.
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
		// Any action renews the batch, even with no targets.
		if _, _, err := b.store.act(ctx, Cancel(), partition, Step{}, b.name, nil); err != nil {
			return err
		}
		b.renewed[partition] = now
	}
	return nil
}

// Start does the deferred work.
func (b *Batch) Start(ctx context.Context) error {
	partitions := slices.Sorted(maps.Keys(b.renewed))
	if err := b.store.StartBatch(ctx, b.name, partitions); err != nil {
		return err
	}
	for _, partition := range partitions {
		// The work is stored by now, so compensation finishes it if this relay fails.
		_ = b.store.DrainMailbox(ctx, partition)
	}
	return nil
}

// StartBatch starts the jobs that are deferred under a batch's name in the given partitions.
func (s *Store) StartBatch(ctx context.Context, batch string, partitions []int) error {
	messages := make([]Message, len(partitions))
	for i, partition := range partitions {
		messages[i] = Message{partition, "b" + batch}
	}
	return s.deliverOwn(ctx, messages)
}
