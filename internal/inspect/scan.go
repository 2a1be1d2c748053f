package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/dueq/dueq/internal/store"
)

// A Query says which tasks Scan reads, and how much of each.
type Query struct {
	Filter Filter
	// States, unless it is nil, narrows the filter to some states. It is for bulk operations,
	// and also makes the scan catch the tasks that start or are released while it runs.
	States []store.State
	// Attachments are read with each task, in addition to those that the filter needs.
	Attachments store.Attachment
}

// Scan passes the tasks that match to visit, a page at a time, until visit returns false.
// They come by type, then by state, and then in the order of their index.
func Scan(ctx context.Context, s *store.Store, q Query, visit func([]store.Listed) bool) error {
	groups, err := q.groups(ctx, s)
	if err != nil {
		return err
	}
	f := &q.Filter
	for _, g := range groups {
		for page, err := range s.List(ctx, g.listing) {
			if err != nil {
				return err
			}
			// Ended tasks come newest first.
			tooOld := len(page) > 0 && !f.EndedAfter.IsZero() && page[len(page)-1].Position.Score < float64(f.EndedAfter.UnixMilli())
			if !visit(slices.DeleteFunc(page, func(t store.Listed) bool { return !f.Matches(t.Task) })) {
				return nil
			}
			if tooOld {
				break
			}
		}
	}
	return nil
}

// Count returns how many tasks match a filter. With only Type and State set, it reads no task.
func Count(ctx context.Context, s *store.Store, f Filter) (n int, err error) {
	q := Query{Filter: f}
	if f != (Filter{Type: f.Type, State: f.State}) {
		err = Scan(ctx, s, q, func(page []store.Listed) bool {
			n += len(page)
			return true
		})
		return n, err
	}
	groups, err := q.groups(ctx, s)
	for _, g := range groups {
		n += g.size
	}
	return n, err
}

// A group is the tasks of one type in one state.
type group struct {
	listing store.Listing
	size    int
}

// groups returns the groups that can have a match, in the order of a listing.
func (q *Query) groups(ctx context.Context, s *store.Store) (groups []group, err error) {
	if err := q.Filter.Validate(); err != nil {
		return nil, err
	}
	from, err := parseCursor(q.Filter.Cursor)
	if err != nil {
		return nil, err
	}
	stats, err := s.Stats(ctx, q.Filter.Type)
	for _, t := range stats.Types {
		groups = append(groups, q.groupsOfType(t, from)...)
	}
	return groups, err
}

func (q *Query) groupsOfType(t *store.TypeStats, from cursor) (groups []group) {
	f, isBulk := &q.Filter, q.States != nil
	for _, state := range store.PublicStates {
		listing := store.Listing{Type: t.Type, State: state, Partitions: t.Partitions[state], Attachments: q.attachments()}
		if isBulk && (state == store.Waiting || state == store.Running) {
			// A task may have moved on since it was counted.
			listing.Partitions = slices.Compact(slices.Sorted(slices.Values(slices.Concat(
				t.Partitions[store.Blocked], t.Partitions[store.Waiting], t.Partitions[store.Running],
			))))
		}
		order := cmp.Or(strings.Compare(t.Type, from.taskType), cmp.Compare(state.Number(), from.state))
		if len(listing.Partitions) == 0 || order < 0 || !f.matchesState(state) || isBulk && !slices.Contains(q.States, state) {
			continue
		}
		if order == 0 {
			listing.After = &from.position
		} else if !f.EndedBefore.IsZero() {
			listing.After = &store.Position{Score: float64(f.EndedBefore.UnixMilli() + 1)}
		}
		groups = append(groups, group{listing, t.Counts[state]})
	}
	if isBulk && len(groups) > 1 && groups[1].listing.State == store.Blocked {
		// With Blocked before Waiting, a task that is released meanwhile is met in one group or the other.
		groups[0], groups[1] = groups[1], groups[0]
	}
	return groups
}

func (q *Query) attachments() store.Attachment {
	if needed := q.Filter.Attachments(); !strings.Contains(string(q.Attachments), string(needed)) {
		return needed + q.Attachments
	}
	return q.Attachments
}
