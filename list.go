package dueq

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

// Filter selects tasks. An empty field matches all.
//
// Type, State and the two times are served by indexes. The other fields are
// compared with each task that those leave.
type Filter struct {
	Type     string
	State    State
	Executor string
	IDPrefix string
	// ErrorContains is looked for in the error of the last failed attempt.
	ErrorContains string
	// EndedAfter and EndedBefore match only tasks that have ended.
	EndedAfter, EndedBefore time.Time
	// Cursor is that of a listed Status, after which to go on.
	Cursor string
}

func (f *Filter) validate() error {
	if int(f.State) >= len(stateNames) {
		return errs.Invalid("State", "there is no %v", f.State)
	}
	return cmp.Or(
		validate.Name("Type", f.Type), validate.Name("Executor", f.Executor),
		validate.Key("IDPrefix", f.IDPrefix),
		validate.Time("EndedAfter", f.EndedAfter), validate.Time("EndedBefore", f.EndedBefore),
	)
}

func (f *Filter) matchesState(state State) bool {
	return (f.State == 0 || f.State == state) && (state.Ended() || f.EndedAfter.IsZero() && f.EndedBefore.IsZero())
}

func (f *Filter) matches(t *store.Task) bool {
	if !f.matchesState(stateOf(t.State)) || !strings.HasPrefix(t.Ref.ID, f.IDPrefix) ||
		f.Executor != "" && f.Executor != t.Executor ||
		!f.EndedAfter.IsZero() && !t.At.After(f.EndedAfter) ||
		!f.EndedBefore.IsZero() && !t.At.Before(f.EndedBefore) {
		return false
	}
	if f.ErrorContains == "" {
		return true
	}
	failures := t.Failures()
	return len(failures) > 0 && strings.Contains(failures[len(failures)-1].Error, f.ErrorContains)
}

// parts returns those that matches needs.
func (f *Filter) parts() store.Attachment {
	if f.ErrorContains != "" {
		return store.History
	}
	return ""
}

// statusParts are those that a Status shows.
const statusParts = store.Content + store.Collected + store.Result + store.History + store.Progress +
	store.Dependencies + store.Needs

// List yields the tasks that match a filter: by type, then by state, and within
// those waiting tasks by when they can next start, and ended ones newest first. It reads in small
// steps, so a task that changes meanwhile may be missed or seen twice. It ends
// after an error.
func (q *Queue) List(ctx context.Context, f Filter) iter.Seq2[*Status, error] {
	return func(yield func(*Status, error) bool) {
		err := q.scan(ctx, &f, nil, statusParts, func(page []store.Listed) bool {
			for _, t := range page {
				status := statusOf(t.Task)
				status.Cursor = cursor{t.Type, status.State, t.Position}.String()
				if !yield(status, nil) {
					return false
				}
			}
			return true
		})
		if err != nil {
			yield(nil, errs.Wrap("list", err))
		}
	}
}

// Count returns how many tasks match a filter. With only Type and State set, it
// reads no task.
func (q *Queue) Count(ctx context.Context, f Filter) (int, error) {
	n, err := q.count(ctx, &f)
	return n, errs.Wrap("count", err)
}

func (q *Queue) count(ctx context.Context, f *Filter) (n int, err error) {
	if *f != (Filter{Type: f.Type, State: f.State}) {
		err = q.scan(ctx, f, nil, f.parts(), func(page []store.Listed) bool {
			n += len(page)
			return true
		})
		return n, err
	}
	groups, err := q.groups(ctx, f, nil)
	for _, g := range groups {
		n += g.size
	}
	return n, err
}

// A group is the tasks of one type in one state.
type group struct {
	store.Listing
	size int
}

// groups returns those that the filter can match, in the order of a listing. If
// states is not nil, they are in one of those.
func (q *Queue) groups(ctx context.Context, f *Filter, states []State) ([]group, error) {
	if err := f.validate(); err != nil {
		return nil, err
	}
	from, err := parseCursor(f.Cursor)
	if err != nil {
		return nil, err
	}
	stats, err := q.store.Stats(ctx, f.Type)
	var groups []group
	for _, t := range stats.Types {
		first := len(groups)
		for state := Waiting; state <= Ignored; state++ {
			stored := storedStates[state]
			order := cmp.Or(strings.Compare(t.Type, from.taskType), cmp.Compare(state, from.state))
			g := group{store.Listing{Type: t.Type, State: stored, Partitions: t.Partitions[stored]}, t.Counts[stored]}
			if (state == Waiting || state == Running) && states != nil {
				// A bulk operation must also catch the tasks that have moved on since they were counted.
				g.Partitions = slices.Compact(slices.Sorted(slices.Values(slices.Concat(
					t.Partitions[store.Blocked], t.Partitions[store.Waiting], t.Partitions[store.Running],
				))))
			}
			if len(g.Partitions) == 0 || order < 0 || !f.matchesState(state) || states != nil && !slices.Contains(states, state) {
				continue
			}
			if order == 0 {
				g.After = &from.place
			} else if !f.EndedBefore.IsZero() {
				g.After = &store.Position{Score: float64(f.EndedBefore.UnixMilli() + 1)}
			}
			groups = append(groups, g)
		}
		if states != nil {
			// A task that is released meanwhile must be met in one group or the other.
			blockedFirst(groups[first:])
		}
	}
	return groups, err
}

// blockedFirst lists a type's Blocked tasks before its Waiting ones.
func blockedFirst(groups []group) {
	if len(groups) > 1 && groups[1].State == store.Blocked {
		groups[0], groups[1] = groups[1], groups[0]
	}
}

// scan passes the tasks that match to visit, a page at a time, until it returns false.
func (q *Queue) scan(ctx context.Context, f *Filter, states []State, parts store.Attachment, visit func([]store.Listed) bool) error {
	groups, err := q.groups(ctx, f, states)
	if err != nil {
		return err
	}
	for _, g := range groups {
		g.Attachments = parts
		for page, err := range q.store.List(ctx, g.Listing) {
			if err != nil {
				return err
			}
			tooOld := len(page) > 0 && !f.EndedAfter.IsZero() && page[len(page)-1].Position.Score < float64(f.EndedAfter.UnixMilli())
			if !visit(slices.DeleteFunc(page, func(t store.Listed) bool { return !f.matches(t.Task) })) {
				return nil
			}
			if tooOld {
				break
			}
		}
	}
	return nil
}

// A cursor is a place in a listing.
type cursor struct {
	taskType string
	state    State
	place    store.Position
}

const cursorLayout = "%d %g %d %q %q"

func (c cursor) String() string {
	text := fmt.Appendf(nil, cursorLayout, c.state, c.place.Score, c.place.Partition, c.place.Seq, c.taskType)
	return base64.RawURLEncoding.EncodeToString(text)
}

func parseCursor(encoded string) (c cursor, err error) {
	if encoded == "" {
		return c, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if err == nil {
		_, err = fmt.Sscanf(string(text), cursorLayout, &c.state, &c.place.Score, &c.place.Partition, &c.place.Seq, &c.taskType)
	}
	if err != nil || math.IsNaN(c.place.Score) {
		return c, errs.Invalid("Cursor", "%.40q did not come from List", encoded)
	}
	return c, nil
}
