package dueq

import (
	"context"
	"iter"
	"slices"

	"github.com/dueq/dueq/internal/convert"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/inspect"
	"github.com/dueq/dueq/internal/store"
)

// LaneStatus is a busy lane: one in which a Policy holds a due task back.
type LaneStatus struct {
	// Next is the task whose turn is next. Its Type, ShardKey, Executor and Policy name the lane.
	Next *Status
	// Waiting is how many due tasks are in its line, Next among them.
	Waiting int
	// Running is how many of its tasks are.
	Running int
	// Holders are the tasks that run, or that keep the lane while they wait to retry.
	// If there are more than five, they may be only some.
	Holders []Ref
	// Cursor, in a LaneFilter, resumes ListLanes after this lane. Only ListLanes sets it.
	Cursor string `json:",omitzero"`
}

// LaneFilter selects lanes. An empty field matches all.
type LaneFilter struct {
	Type string
	// Key is the one that was given to Per, or for tasks without one their URL.
	Key string
	// Cursor is that of a listed LaneStatus, after which to go on.
	Cursor string
}

// Lanes returns up to 100 busy lanes, the longest line first. Its cost is bounded: once it has
// scanned about 200,000 keys of Redis or met 1,000 lanes, it takes a sample that favours long
// lines, and may miss a short one. [Queue.ListLanes] misses none.
func (q *Queue) Lanes(ctx context.Context) ([]LaneStatus, error) {
	lanes, err := inspect.LongestLanes(ctx, q.store)
	return convert.Slice(lanes, laneStatusOf), errs.Wrap("lanes", err)
}

// ListLanes yields each busy lane that matches a filter once, in a fixed order that has no
// meaning. It scans the keys of Redis in small steps, so its cost grows with their number,
// and not with the length of a line. It ends after an error.
func (q *Queue) ListLanes(ctx context.Context, f LaneFilter) iter.Seq2[LaneStatus, error] {
	return func(yield func(LaneStatus, error) bool) {
		err := inspect.ScanLanes(ctx, q.store, inspect.LaneFilter(f), func(lane inspect.Lane) bool {
			status := laneStatusOf(lane)
			status.Cursor = lane.Cursor()
			return yield(status, nil)
		})
		if err != nil {
			yield(LaneStatus{}, errs.Wrap("list lanes", err))
		}
	}
}

func laneStatusOf(lane inspect.Lane) LaneStatus {
	holders := slices.SortedFunc(slices.Values(lane.Holders), store.CompareRefs)
	return LaneStatus{Next: statusOf(lane.NextTask), Waiting: lane.Waiting, Running: lane.Running, Holders: refsOf(holders)}
}
