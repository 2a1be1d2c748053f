package store

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	getScript       = idempotent("get")
	readScript      = idempotent("read")
	unwatchedScript = idempotent("unwatched")
	watchScript     = idempotent("watch")
)

// Now returns the time by Redis's clock.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	return Call(ctx, s, func() (time.Time, error) { return s.shared.Time(ctx).Result() }, nil)
}

// Get returns the task that ref names, or nil.
func (s *Store) Get(ctx context.Context, ref Ref) (*Task, error) {
	tasks, err := s.show(ctx, call{script: getScript, partition: s.PartitionOf(ref), args: []any{ref.key()}})
	if len(tasks) == 0 || tasks[0] == nil {
		return nil, err
	}
	tasks[0].Ref = ref
	return tasks[0], nil
}

// Read returns one partition's tasks by their seqs, with nil for those that are
// gone. It stops short of the last when it has read enough bytes for one call.
func (s *Store) Read(ctx context.Context, partition int, taskType string, seqs []string, parts Attachment) ([]*Task, error) {
	args := append([]any{string(parts), taskType}, textArgs(seqs)...)
	return s.show(ctx, call{script: readScript, partition: partition, args: args})
}

// AnyType is the type to give to Read for tasks of several types. Only a task that is damaged
// beyond recognition shows it.
const AnyType = "unknown"

// ReadAll is Read for tasks of any type, in as many calls as it takes.
func (s *Store) ReadAll(ctx context.Context, partition int, seqs []string, parts Attachment) (tasks []*Task, err error) {
	for len(tasks) < len(seqs) {
		more, err := s.Read(ctx, partition, AnyType, seqs[len(tasks):], parts)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, more...)
	}
	return tasks, nil
}

func (s *Store) show(ctx context.Context, c call) ([]*Task, error) {
	reply, err := s.send(ctx, c)
	if err != nil {
		return nil, err
	}
	return reply.shown(c.partition), nil
}

// shown reads the result of lua/lib/show.lua.
func (r *reply) shown(partition int) []*Task {
	notes, shown := r.text(), r.tasks(partition)
	for rows := r.list(); rows.more(); {
		row := rows.list()
		blocker := &shown[row.number()-1].Blocker
		blocker.Ref, _ = parseKey(row.text())
		blocker.Role, blocker.Count = Role(row.text()), int(row.number())
	}
	tasks := make([]*Task, len(notes))
	for i, note := range notes {
		if note != '-' {
			tasks[i], shown = &shown[0], shown[1:]
			tasks[i].Paused = note == 'p'
		}
	}
	return tasks
}

// Watch asks for a task's end to be announced to OnEnded. It returns the task's
// seq, or "" if the task has ended or does not exist.
func (s *Store) Watch(ctx context.Context, ref Ref) (string, error) {
	reply, err := s.send(ctx, call{script: watchScript, partition: s.PartitionOf(ref), args: []any{ref.key()}})
	if err != nil {
		return "", err
	}
	return reply.text(), nil
}

// Unwatched returns those of one partition's seqs whose tasks are watched no longer.
func (s *Store) Unwatched(ctx context.Context, partition int, seqs []string) (unwatched []string, err error) {
	if _, sharded := s.shared.(*redis.ClusterClient); sharded {
		// A poll waits for all partitions, so one that is down must not outlast it.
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
