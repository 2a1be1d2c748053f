package operate

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// stepPrefix returns the Ref of a schedule's i-th task, with the ID as it is before the tick.
func stepPrefix(s dueq.Schedule, i int) store.Ref {
	ref, _ := Step(s, i, time.Unix(0, 0))
	ref.ID = ref.ID[:strings.LastIndex(ref.ID, "@")+1]
	return store.Ref(ref)
}

// tickOf returns the tick in a task's ID, in whichever zone, if the task is one of the step that has the prefix.
func tickOf(ref, prefix store.Ref) (tick time.Time, isOwn bool) {
	text, found := strings.CutPrefix(ref.ID, prefix.ID)
	tick, err := time.Parse(time.RFC3339, text)
	return tick, found && err == nil && ref.Type == prefix.Type && ref.ShardKey == prefix.ShardKey
}

// IsStep reports whether a task is a schedule's i-th, at any tick.
func IsStep(s dueq.Schedule, i int, ref dueq.Ref) bool {
	_, isOwn := tickOf(store.Ref(ref), stepPrefix(s, i))
	return isOwn
}

// A TickHistory is a schedule's latest ticks. Nothing records which ticks have fired, so
// it joins those of the cron expression with those in the IDs of the steps' latest tasks.
type TickHistory struct {
	// Ticks are in the schedule's zone, the latest first.
	Ticks []time.Time

	schedule dueq.Schedule
	// found has the tasks that the search has met, by the Unix time of their tick and by step.
	found map[int64]map[int]dueq.Ref
}

// ReadTickHistory returns n ticks at or before upTo. They include the ticks of an earlier expression or zone, as
// far as those have one of the given steps among the last depth tasks of its type in some state.
func ReadTickHistory(ctx context.Context, q *dueq.Queue, s dueq.Schedule, steps []int, upTo time.Time, n, depth int) (*TickHistory, error) {
	h := &TickHistory{schedule: s, found: map[int64]map[int]dueq.Ref{}}
	planned := Ticks(s, upTo, n)
	if err := h.search(ctx, bridge.Open(q).Store, steps, planned, depth); err != nil {
		return nil, errs.WrapSchedule("read the ticks of", s.Name, err)
	}
	maps.DeleteFunc(h.found, func(tick int64, _ map[int]dueq.Ref) bool { return tick > upTo.Unix() })
	h.choose(planned, n)
	return h, nil
}

func (h *TickHistory) search(ctx context.Context, st *store.Store, steps []int, planned []time.Time, depth int) error {
	stepOf := map[store.Ref]int{}
	for _, step := range steps {
		if h.schedule.Tasks[step].Mode != (dueq.Mode{}) {
			continue
		}
		latest, err := st.Latest(ctx, stepPrefix(h.schedule, step), depth)
		if err != nil {
			return err
		}
		for _, ref := range latest {
			h.add(step, ref)
		}
		for _, tick := range planned {
			ref, _ := Step(h.schedule, step, tick)
			stepOf[store.Ref(ref)] = step
		}
	}
	// The planned ticks' tasks are found however many other tasks their types have, and also while they run.
	located, err := st.Locate(ctx, slices.Collect(maps.Keys(stepOf)))
	for ref := range located {
		h.add(stepOf[ref], ref)
	}
	return err
}

// add notes a task, if it is one of the step's.
func (h *TickHistory) add(step int, ref store.Ref) {
	if tick, isOwn := tickOf(ref, stepPrefix(h.schedule, step)); isOwn {
		if h.found[tick.Unix()] == nil {
			h.found[tick.Unix()] = map[int]dueq.Ref{}
		}
		h.found[tick.Unix()][step] = dueq.Ref(ref)
	}
}

// choose sets Ticks. A planned tick without tasks is a gap, or is from before the expression was set. A few of
// those always show, and the others only if there is room, so that they do not push out the ticks that fired.
func (h *TickHistory) choose(planned []time.Time, n int) {
	var fired, empty []time.Time
	var changed time.Time // the latest tick of an earlier expression
	for _, second := range slices.Backward(slices.Sorted(maps.Keys(h.found))) {
		tick := time.Unix(second, 0).In(zoneOf(h.schedule))
		if fired = append(fired, tick); changed.IsZero() && !IsTick(h.schedule, tick) {
			changed = tick
		}
	}
	for _, tick := range planned {
		if h.found[tick.Unix()] == nil && tick.After(changed) {
			empty = append(empty, tick)
		}
	}
	h.Ticks = slices.Concat(fired, empty[:min(len(empty), max(n-len(fired), n/4))])
	slices.SortFunc(h.Ticks, func(a, b time.Time) int { return b.Compare(a) })
	h.Ticks = h.Ticks[:min(len(h.Ticks), n)]
}

// Step is like the function Step, but also knows the IDs from when the schedule had another zone.
func (h *TickHistory) Step(i int, tick time.Time) (ref dueq.Ref, known bool) {
	if ref, found := h.found[tick.Unix()][i]; found {
		return ref, true
	}
	return Step(h.schedule, i, tick)
}

// IsTick reports whether a time is a tick of a schedule's present expression.
func IsTick(s dueq.Schedule, at time.Time) bool {
	tick, found := nextTick(s, at.Add(-time.Nanosecond))
	return found && tick.Equal(at)
}
