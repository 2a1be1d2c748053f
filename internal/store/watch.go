package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/convert"
)

var (
	unwatchedScript = idempotent("unwatched")
	watchScript     = idempotent("watch")
)

// Watched is what Watch has found of a task. It is zero if there is no such task.
type Watched struct {
	// Seq is set if the task has not ended, and Ended otherwise.
	Seq   string
	Ended *Task
	// damage is the error that this task alone has caused.
	damage error
}

// Watch asks Redis to announce a task's end to the listeners of OnEnded. Concurrent calls for one partition
// share round trips, so that any number of them use one connection and leave the others to the application.
func (s *Store) Watch(ctx context.Context, ref Ref) (Watched, error) {
	watched, err := s.partitions[s.PartitionOf(ref)].watches.Do(ctx, ref)
	if err != nil {
		return watched, cmp.Or(s.Err(), err)
	}
	return watched, watched.damage
}

// watchFirst watches the first of some tasks of one partition.
func (s *Store) watchFirst(refs []Ref) ([]Watched, error) {
	refs = refs[:min(len(refs), batchTasks)]
	results, err := s.watchAll(refs)
	switch {
	case !IsBadData(err):
		return results, err
	case len(refs) == 1:
		return []Watched{{damage: err}}, nil
	}
	// One task's damage must not fail the others.
	return s.watchFirst(refs[:len(refs)/2])
}

// watchAll returns fewer results than refs if the ended tasks have too many bytes for one call.
func (s *Store) watchAll(refs []Ref) (results []Watched, _ error) {
	partition := s.PartitionOf(refs[0])
	reply, err := s.send(s.life, call{script: watchScript, partition: partition, args: textArgs(convert.Slice(refs, Ref.key))})
	if err != nil {
		return nil, err
	}
	seqs, ended := reply.list(), reply.list().shownTasks(partition)
	for _, ref := range refs {
		w := Watched{Seq: seqs.text()}
		if w.Seq == "" {
			if len(ended) == 0 {
				break
			}
			if w.Ended, ended = ended[0], ended[1:]; w.Ended != nil {
				w.Ended.Ref = ref
			}
		}
		results = append(results, w)
	}
	return results, nil
}

// Unwatched returns the seqs, among those given for one partition, whose tasks are no longer watched,
// usually because they have ended.
func (s *Store) Unwatched(ctx context.Context, partition int, seqs []string) (unwatched []string, err error) {
	if _, sharded := s.shared.(*redis.ClusterClient); sharded {
		// A poll waits for all partitions, so a partition that is down must not delay the next poll.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, PollInterval)
		defer cancel()
	}
	for batch := range slices.Chunk(seqs, 4*batchTasks) {
		reply, err := s.send(ctx, call{script: unwatchedScript, partition: partition, args: textArgs(batch)})
		if err != nil {
			return unwatched, err
		}
		for reply.more() {
			unwatched = append(unwatched, reply.text())
		}
	}
	return unwatched, nil
}
