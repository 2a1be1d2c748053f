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

// OpenBatch returns the batch of an operation, with the jobs that earlier calls with the
// same description have left.
func (s *Store) OpenBatch(ctx context.Context, operation string) (*Batch, error) {
	digest := sha256.Sum256([]byte(operation))
	b := &Batch{s, hex.EncodeToString(digest[:10]), map[int]time.Time{}}
	return direct(ctx, s, func() (*Batch, error) {
		pipe, found := s.reader.Pipeline(), make([]*redis.IntCmd, len(s.partitions))
		for i := range found {
			found[i] = pipe.Exists(ctx, s.partitions[i].prefix+"batch:"+b.name)
		}
		_, err := pipe.Exec(ctx)
		for i := range found {
			if found[i].Val() > 0 {
				b.renewed[i] = time.Time{}
			}
		}
		return b, err
	})
}

// HasJobs reports whether any work has been put off.
func (b *Batch) HasJobs() bool { return len(b.renewed) > 0 }

// WouldRelease returns those of some Blocked tasks whose unmet needs are all met once the batch starts.
func (b *Batch) WouldRelease(ctx context.Context, tasks []*Task) ([]*Task, error) {
	s := b.store
	return direct(ctx, s, func() (released []*Task, err error) {
		pipe, needs := s.reader.Pipeline(), make([]*redis.ZSliceCmd, len(tasks))
		for i, t := range tasks {
			needs[i] = pipe.ZRangeWithScores(ctx, s.partitions[t.Partition].prefix+"needs:"+t.Seq, 0, -1)
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return nil, err
		}
		// The set of a release that is put off has the name of its batch's timer: see lua/lib/stages.lua.
		putOff, timer := map[any]*redis.IntCmd{}, "[B"+b.name
		for _, unmet := range needs {
			for _, need := range unmet.Val() {
				if p := int(need.Score); p >= 0 && p < len(s.partitions) && putOff[need.Member] == nil {
					putOff[need.Member] = pipe.ZLexCount(ctx, fmt.Sprint(s.partitions[p].prefix, "job:", need.Member), timer, timer)
				}
			}
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return nil, err
		}
		stays := func(need redis.Z) bool { return putOff[need.Member] == nil || putOff[need.Member].Val() == 0 }
		for i, t := range tasks {
			if unmet := needs[i].Val(); len(unmet) > 0 && !slices.ContainsFunc(unmet, stays) {
				released = append(released, t)
			}
		}
		return released, nil
	})
}

// Act applies an action to some tasks of one partition, but not to those that have changed
// since they were read.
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
		_ = b.store.DrainMailbox(ctx, partition)
	}
	return nil
}
