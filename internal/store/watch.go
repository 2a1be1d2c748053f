package store

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/convert"
)

var (
	unwatchedScript = idempotent("unwatched")
	watchScript     = idempotent("watch")
)

// MaxWatched is the most tasks that one call of Watch takes.
const MaxWatched = batchTasks

// Watched is what Watch has found of a task. It is zero if there is no such task.
type Watched struct {
	// Seq is set if the task has not ended, and Ended otherwise.
	Seq   string
	Ended *Task
}

// Watch asks Redis to announce the ends of some tasks of one partition to the listeners of OnEnded. The
// result is shorter than refs if the ended tasks have too many bytes for one call.
func (s *Store) Watch(ctx context.Context, refs []Ref) (results []Watched, _ error) {
	partition := s.PartitionOf(refs[0])
	reply, err := s.send(ctx, call{script: watchScript, partition: partition, args: textArgs(convert.Slice(refs, Ref.key))})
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
