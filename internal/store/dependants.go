package store

import (
	"context"
	"strconv"

	"github.com/dueq/dueq/internal/convert"
	"github.com/dueq/dueq/lua"
)

// Dependants calls visit for each task that is blocked on target, until visit returns false.
func (s *Store) Dependants(ctx context.Context, target Ref, attachments Attachment, visit func(*Task) bool) error {
	prefix := s.partitions[s.PartitionOf(target)].prefix + "edges:"
	for class := range (lua.AnyOutcomeBit | lua.IfExistsBit) + 1 {
		for first, more := int64(0), true; more; first += pageLength {
			page, err := Call(ctx, s, func() ([]string, error) {
				return s.reader.ZRange(ctx, prefix+strconv.Itoa(class)+target.key(), first, first+pageLength-1).Result()
			}, nil)
			if err != nil {
				return err
			}
			if goOn, err := s.visitDependants(ctx, convert.Slice(page, parseEdge), attachments, visit); !goOn {
				return err
			}
			more = len(page) == pageLength
		}
	}
	return nil
}

// An edge names one wait of a Blocked task.
type edge struct {
	partition  int
	seq, token string
}

func parseEdge(text string) edge {
	words := wordsOf(text)
	return edge{int(words.number()), words.text(), words.text()}
}

// visitDependants visits the tasks that some edges name, unless their waits are over, and reports whether to go on.
// A set of edges is sorted by partition, so one call reads many.
func (s *Store) visitDependants(ctx context.Context, edges []edge, attachments Attachment, visit func(*Task) bool) (bool, error) {
	for len(edges) > 0 {
		partition := edges[0].partition
		if partition < 0 || partition >= len(s.partitions) {
			edges = edges[1:]
			continue
		}
		var seqs []string
		for len(seqs) < len(edges) && edges[len(seqs)].partition == partition {
			seqs = append(seqs, edges[len(seqs)].seq)
		}
		tasks, err := s.Read(ctx, partition, AnyType, seqs, attachments)
		if err != nil {
			return false, err
		}
		for i, t := range tasks {
			if t != nil && t.State == Blocked && t.Token == edges[i].token && !visit(t) {
				return false, nil
			}
		}
		edges = edges[len(tasks):]
	}
	return true, nil
}
