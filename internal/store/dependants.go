package store

import (
	"context"
	"strconv"

	"github.com/dueq/dueq/lua"
)

// Dependants calls visit for each task that is blocked on target, until visit returns false.
func (s *Store) Dependants(ctx context.Context, target Ref, attachments Attachment, visit func(*Task) bool) error {
	prefix := s.partitions[s.PartitionOf(target)].prefix + "edges:"
	for class := range (lua.AnyOutcomeBit | lua.IfExistsBit) + 1 {
		for first, more := int64(0), true; more; first += pageLength {
			edges, err := Call(ctx, s, func() ([]string, error) {
				return s.reader.ZRange(ctx, prefix+strconv.Itoa(class)+target.key(), first, first+pageLength-1).Result()
			}, nil)
			if err != nil {
				return err
			}
			for _, edge := range edges {
				task, err := s.dependant(ctx, edge, attachments)
				if err != nil || task != nil && !visit(task) {
					return err
				}
			}
			more = len(edges) == pageLength
		}
	}
	return nil
}

// dependant returns the task that an edge names, or nil if that wait is over.
func (s *Store) dependant(ctx context.Context, edge string, attachments Attachment) (*Task, error) {
	words := wordsOf(edge)
	partition, seq, token := int(words.number()), words.text(), words.text()
	if partition < 0 || partition >= len(s.partitions) {
		return nil, nil
	}
	tasks, err := s.Read(ctx, partition, AnyType, []string{seq}, attachments)
	if err != nil || tasks[0] == nil || tasks[0].State != Blocked || tasks[0].Token != token {
		return nil, err
	}
	return tasks[0], nil
}
