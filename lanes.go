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
	// Waiting is how many due tasks wait for their turn, including Next.
	Waiting int
	// Running is how many of its tasks are running.
	Running int
	// Holders are the tasks that run, or that keep the lane while they wait to retry. If there are
	// more than five, the list may be incomplete.
	Holders []Ref
	// Cursor, in a LaneFilter, resumes ListLanes after this lane. Only ListLanes sets it.
	Cursor string `json:",omitzero"`
}

// LaneFilter selects lanes. An empty field matches all.
type LaneFilter struct {
	Type string
	// Key is the key that was given to Per. For tasks without such a key, it is their URL.
	Key string
	// Cursor resumes a listing after the lane whose LaneStatus had this Cursor.
	Cursor string
}

// Lanes returns up to 100 busy lanes, starting with the one that has the most waiting tasks.
//
// Its cost is bounded. Once it has scanned about 200,000 keys of Redis or met 1,000 lanes, it takes
// a sample that favours long queues, and so may miss a short one. [Queue.ListLanes] misses none.
func (q *Queue) Lanes(ctx context.Context) ([]LaneStatus, error) {
	lanes, err := inspect.LongestLanes(ctx, q.store)
	return convert.Slice(lanes, laneStatusOf), errs.Wrap("lanes", err)
}

// ListLanes yields each busy lane that matches a filter once, in an arbitrary but fixed order. It
// scans the keys of Redis in small steps, so its cost grows with the number of keys, and not with
// the number of tasks in a lane. The sequence ends after an error.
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
