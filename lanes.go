package dueq

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
	"github.com/dueq/dueq/policy"
)

// lanesPerPage is how many lanes Lanes returns, and ListLanes reads at a time.
const lanesPerPage = 100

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

func (f *LaneFilter) matches(t *store.Task) bool {
	if t == nil || f.Type != "" && f.Type != t.Type {
		return false
	}
	withKey := Task{Type: t.Type, ShardKey: t.Ref.ShardKey, Executor: t.Executor, Policy: policy.Queue().Per(f.Key)}
	return f.Key == "" || withKey.settings().Lane == t.Lane
}

// Lanes returns up to 100 busy lanes, the longest line first. Its cost is bounded: once it has
// scanned about 200,000 keys of Redis or met 1,000 lanes, it takes a sample that favours long
// lines, and may miss a short one. [Queue.ListLanes] misses none.
func (q *Queue) Lanes(ctx context.Context) ([]LaneStatus, error) {
	lanes, err := q.longestLanes(ctx)
	return lanes, errs.Wrap("lanes", err)
}

func (q *Queue) longestLanes(ctx context.Context) (lanes []LaneStatus, err error) {
	names, err := q.sampleLanes(ctx)
	if err != nil {
		return nil, err
	}
	var busy []store.BusyLane
	for partition := range names {
		slices.Sort(names[partition])
		more, err := q.store.BusyLanes(ctx, partition, slices.Compact(names[partition]))
		if err != nil {
			return nil, err
		}
		busy = append(busy, more...)
	}
	slices.SortFunc(busy, func(a, b store.BusyLane) int {
		return cmp.Or(b.Waiting-a.Waiting, cmp.Compare(a.Next, b.Next), a.Partition-b.Partition)
	})
	busy = busy[:min(len(busy), lanesPerPage)]
	next, err := q.nextTasks(ctx, busy, statusParts)
	for i, t := range next {
		if t != nil {
			lanes = append(lanes, laneStatus(busy[i], t))
		}
	}
	return lanes, err
}

// sampleLanes returns the names of lanes by partition, some perhaps twice. It scans for them within
// a budget, and in the partitions that it has not finished, also draws held tasks.
func (q *Queue) sampleLanes(ctx context.Context) (map[int][]string, error) {
	stats, err := q.store.Stats(ctx, "")
	if err != nil {
		return nil, err
	}
	names, scanned := map[int][]string{}, map[int]bool{}
	stepsLeft, namesLeft := 50, 1000
	// Partitions with held tasks get the budget first. In the others, only a rate can hold a task back.
	for _, partition := range slices.Concat(partitionsWith(stats, store.Held), partitionsWith(stats, store.Waiting)) {
		for cursor := ""; !scanned[partition] && stepsLeft > 0 && namesLeft > 0; stepsLeft-- {
			var found []string
			if found, cursor, err = q.store.ScanLanes(ctx, partition, cursor); err != nil {
				return nil, err
			}
			names[partition], scanned[partition] = append(names[partition], found...), cursor == ""
			namesLeft -= len(found)
		}
	}
	for _, t := range stats.Types {
		for _, partition := range t.Partitions[store.Held] {
			if scanned[partition] {
				continue
			}
			drawn, err := q.store.SampleLanes(ctx, partition, t.Type)
			if err != nil {
				return nil, err
			}
			names[partition] = append(names[partition], drawn...)
		}
	}
	return names, nil
}

// partitionsWith returns the partitions that have tasks in a state, in order.
func partitionsWith(stats store.Stats, state store.State) (partitions []int) {
	for _, t := range stats.Types {
		partitions = append(partitions, t.Partitions[state]...)
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

// ListLanes yields each busy lane that matches a filter once, in a fixed order that has no
// meaning. It scans the keys of Redis in small steps, so its cost grows with their number,
// and not with the length of a line. It ends after an error.
func (q *Queue) ListLanes(ctx context.Context, f LaneFilter) iter.Seq2[LaneStatus, error] {
	return func(yield func(LaneStatus, error) bool) {
		if err := q.listLanes(ctx, &f, func(lane LaneStatus) bool { return yield(lane, nil) }); err != nil {
			yield(LaneStatus{}, errs.Wrap("list lanes", err))
		}
	}
}

func (q *Queue) listLanes(ctx context.Context, f *LaneFilter, visit func(LaneStatus) bool) error {
	after, err := parseLaneCursor(f.Cursor)
	if err := cmp.Or(validate.Name("Type", f.Type), err); err != nil {
		return err
	}
	stats, err := q.store.Stats(ctx, f.Type)
	if err != nil {
		return err
	}
	for _, partition := range partitionsWith(stats, store.Waiting) {
		if partition < after.partition {
			continue
		}
		names, err := q.laneNames(ctx, partition, after)
		if err != nil {
			return err
		}
		for page := range slices.Chunk(names, lanesPerPage) {
			lanes, err := q.matchingLanes(ctx, f, partition, page)
			if err != nil {
				return err
			}
			for _, lane := range lanes {
				if !visit(lane) {
					return nil
				}
			}
		}
	}
	return nil
}

// laneNames returns the sorted names of all of a partition's lanes that follow a cursor.
func (q *Queue) laneNames(ctx context.Context, partition int, after laneCursor) (names []string, err error) {
	for cursor, more := "", true; more; more = cursor != "" {
		var found []string
		if found, cursor, err = q.store.ScanLanes(ctx, partition, cursor); err != nil {
			return nil, err
		}
		for _, name := range found {
			if partition > after.partition || name > after.name {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// matchingLanes returns those of a partition's named lanes that are busy and match a filter.
func (q *Queue) matchingLanes(ctx context.Context, f *LaneFilter, partition int, names []string) (lanes []LaneStatus, err error) {
	busy, err := q.store.BusyLanes(ctx, partition, names)
	if err != nil {
		return nil, err
	}
	// A search reads no payloads of the lanes that it passes over.
	next, err := q.nextTasks(ctx, busy, "")
	if err != nil {
		return nil, err
	}
	var matching []store.BusyLane
	for i, t := range next {
		if f.matches(t) {
			matching = append(matching, busy[i])
		}
	}
	next, err = q.nextTasks(ctx, matching, statusParts)
	for i, t := range next {
		if t != nil {
			lane := laneStatus(matching[i], t)
			lane.Cursor = laneCursor{partition, matching[i].Name}.String()
			lanes = append(lanes, lane)
		}
	}
	return lanes, err
}

// nextTasks reads each lane's next task, which is nil if it has gone.
func (q *Queue) nextTasks(ctx context.Context, lanes []store.BusyLane, parts store.Attachment) ([]*store.Task, error) {
	seqs := map[int][]string{}
	for _, lane := range lanes {
		seqs[lane.Partition] = append(seqs[lane.Partition], lane.Next)
	}
	read := map[int][]*store.Task{}
	for partition := range seqs {
		tasks, err := q.store.ReadAll(ctx, partition, seqs[partition], parts)
		if err != nil {
			return nil, err
		}
		read[partition] = tasks
	}
	next := make([]*store.Task, len(lanes))
	for i, lane := range lanes {
		next[i], read[lane.Partition] = read[lane.Partition][0], read[lane.Partition][1:]
	}
	return next, nil
}

func laneStatus(busy store.BusyLane, next *store.Task) LaneStatus {
	lane := LaneStatus{Next: statusOf(next), Waiting: busy.Waiting, Running: busy.Running}
	for _, holder := range slices.SortedFunc(slices.Values(busy.Holders), compareRefs) {
		lane.Holders = append(lane.Holders, Ref(holder))
	}
	return lane
}

// A laneCursor is a place in the listing of lanes.
type laneCursor struct {
	partition int
	name      string
}

const laneCursorLayout = "p%d.%s"

func (c laneCursor) String() string { return fmt.Sprintf(laneCursorLayout, c.partition, c.name) }

func parseLaneCursor(text string) (c laneCursor, err error) {
	if text == "" {
		return c, nil
	}
	if _, err := fmt.Sscanf(text, laneCursorLayout, &c.partition, &c.name); err != nil || c.String() != text {
		return c, errs.Invalid("Cursor", "%.40q did not come from ListLanes", text)
	}
	return c, nil
}
