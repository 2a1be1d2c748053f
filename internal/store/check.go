package store

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/dueq/dueq/internal/async"
)

var checkScript = idempotent("check")

const (
	// keysPerCheck is the most keys that one script checks.
	keysPerCheck = 100
	// checksPerServer lets Redis work on one call while Go reads the reply to another.
	checksPerServer = 2
)

// Problem is a broken invariant.
type Problem struct {
	Kind string
	Ref  Ref // of the task concerned, if that is known
	Text string
}

// Findings are what one step of Check has found.
type Findings struct {
	Problems []Problem
	// Tasks are those that it has met. Scripts cannot read their contents, so the caller must check those.
	Tasks []Task
}

// Check compares all stored data with its invariants, and passes its findings to found, one
// step at a time and possibly twice. It scans each master once, and all at the same time.
func (s *Store) Check(ctx context.Context, found func(Findings)) error {
	var mu sync.Mutex
	foundInTurn := func(f Findings) {
		mu.Lock()
		defer mu.Unlock()
		found(f)
	}
	return s.EachShard(ctx, func(partitions []int) error { return s.checkShard(ctx, partitions, foundInTurn) })
}

func (s *Store) checkShard(ctx context.Context, partitions []int, found func(Findings)) error {
	ids := newIDChecksums()
	err := s.scanPartitions(ctx, partitions, func(names map[int][]string) error {
		for partition := range names {
			names[partition] = ids.setAside(partition, names[partition])
		}
		return s.checkKeys(ctx, names, func(f Findings) {
			ids.add(f.Tasks)
			found(f)
		})
	})
	if err != nil {
		return err
	}
	doubtful, err := s.doubtfulBuckets(ctx, ids)
	if err != nil {
		return err
	}
	return s.checkKeys(ctx, doubtful, found)
}

// checkKeys takes the names of keys by partition.
func (s *Store) checkKeys(ctx context.Context, names map[int][]string, found func(Findings)) error {
	var checks []func() error
	for partition, all := range names {
		for chunk := range slices.Chunk(all, keysPerCheck) {
			checks = append(checks, func() error { return s.checkChunk(ctx, partition, chunk, found) })
		}
	}
	// After an error the other checks would only meet it again.
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	async.Each(len(checks), checksPerServer, func(i int) {
		if ctx.Err() == nil {
			if err := checks[i](); err != nil {
				stop(err)
			}
		}
	})
	return context.Cause(ctx)
}

func (s *Store) checkChunk(ctx context.Context, partition int, names []string, found func(Findings)) error {
	for cursor := "0"; len(names) > 0; {
		reply, err := s.send(ctx, call{script: checkScript, partition: partition, args: append([]any{cursor}, textArgs(names)...)})
		if err != nil {
			return err
		}
		names, cursor = names[reply.number():], reply.text()
		f := Findings{Tasks: reply.tasks(partition)}
		for problems := reply.list(); problems.more(); {
			problem := problems.list()
			kind := problem.text()
			ref, _ := parseKey(problem.text())
			f.Problems = append(f.Problems, Problem{kind, ref, strings.ReplaceAll(problem.text(), sep, " ")})
		}
		found(f)
	}
	return nil
}
