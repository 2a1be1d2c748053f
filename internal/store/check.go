package store

import (
	"context"
	"strings"
)

var (
	scanScript  = idempotent("scan")
	checkScript = idempotent("check")
)

// Problem is a broken invariant.
type Problem struct {
	Kind string
	Ref  Ref // of the task concerned, if that is known
	Text string
}

// Check compares all stored data with its invariants, and passes each task to
// inspect, since scripts cannot read its content. It may report a problem twice.
func (s *Store) Check(ctx context.Context, report func(Problem), inspect func(*Task)) error {
	for i, p := range s.partitions {
		for cursor, more := "0", true; more; more = cursor != "0" {
			reply, err := s.send(ctx, call{script: scanScript, partition: i, args: []any{cursor, p.prefix + "*"}})
			if err != nil {
				return err
			}
			cursor = reply.text()
			for keys := reply.list(); keys.more(); {
				if err := s.checkKey(ctx, i, strings.TrimPrefix(keys.text(), p.prefix), report, inspect); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *Store) checkKey(ctx context.Context, partition int, name string, report func(Problem), inspect func(*Task)) error {
	for cursor := "0"; ; {
		reply, err := s.send(ctx, call{script: checkScript, partition: partition, args: []any{name, cursor}})
		if err != nil {
			return err
		}
		cursor = reply.text()
		for _, task := range reply.tasks(partition) {
			inspect(&task)
		}
		for problems := reply.list(); problems.more(); {
			problem := problems.list()
			kind := problem.text()
			ref, _ := parseKey(problem.text())
			report(Problem{kind, ref, strings.ReplaceAll(problem.text(), sep, " ")})
		}
		if cursor == "0" {
			return nil
		}
	}
}
