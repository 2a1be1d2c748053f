package store

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

var (
	unwatchedScript = idempotent("unwatched")
	watchScript     = idempotent("watch")
)

// Watch asks Redis to announce a task's end to the listeners of OnEnded. It returns the task's seq, or
// "" if the task has ended or does not exist.
func (s *Store) Watch(ctx context.Context, ref Ref) (string, error) {
	reply, err := s.send(ctx, call{script: watchScript, partition: s.PartitionOf(ref), args: []any{ref.key()}})
	if err != nil {
		return "", err
	}
	return reply.text(), nil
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
