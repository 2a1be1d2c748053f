package store

import (
	"context"
	"strings"
)

var checkScript = idempotent("check")

// Problem is a broken invariant.
type Problem struct {
	Kind string
	Ref  Ref // of the task concerned, if that is known
	Text string
}

// Check compares all stored data with its invariants, and passes each problem to report, possibly
// twice. Scripts cannot read a task's content, so Check also passes every task to inspect.
func (s *Store) Check(ctx context.Context, report func(Problem), inspect func(*Task)) error {
	for i := range s.partitions {
		for cursor, more := "", true; more; more = cursor != "" {
			names, next, err := s.scanKeys(ctx, i, "", cursor, 1000)
			if err != nil {
				return err
			}
			cursor = next
			if err := s.checkKeys(ctx, i, names, report, inspect); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) checkKeys(ctx context.Context, partition int, names []string, report func(Problem), inspect func(*Task)) error {
	for cursor := "0"; len(names) > 0; {
		args := append([]any{cursor}, textArgs(names[:min(len(names), 100)])...)
		reply, err := s.send(ctx, call{script: checkScript, partition: partition, args: args})
		if err != nil {
			return err
		}
		names, cursor = names[reply.number():], reply.text()
		for _, task := range reply.tasks(partition) {
			inspect(&task)
		}
		for problems := reply.list(); problems.more(); {
			problem := problems.list()
			kind := problem.text()
			ref, _ := parseKey(problem.text())
			report(Problem{kind, ref, strings.ReplaceAll(problem.text(), sep, " ")})
		}
	}
	return nil
}
