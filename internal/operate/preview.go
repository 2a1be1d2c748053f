package operate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/bulk"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/inspect"
	"github.com/dueq/dueq/internal/store"
)

// This file has what an operator is shown before an action on many tasks.

// Shown keeps an action to the tasks that were counted.
type Shown = bulk.Shown

// BeginCount returns the time for Shown.At. Count the tasks after it has returned.
func BeginCount(ctx context.Context, q *dueq.Queue) (time.Time, error) {
	now, err := bridge.Open(q).Store.Now(ctx)
	if err == nil {
		// A task's times are whole milliseconds, so this one must be over for the count to have all of it.
		err = async.Sleep(ctx, time.Millisecond)
	}
	return now.Truncate(time.Millisecond), errs.Wrap("count", err)
}

// ConfirmShown returns an error if a task is no longer the one that was shown by its name. It leaves an absent task to the action.
func ConfirmShown(ctx context.Context, q *dueq.Queue, ref dueq.Ref, shown Shown) error {
	if shown.IsZero() {
		return nil
	}
	t, err := bridge.Open(q).Store.Get(ctx, store.Ref(ref))
	if t != nil && !shown.Includes(t) {
		err = fmt.Errorf("%w: %s has changed since it was shown, so look again before you confirm", dueq.ErrWrongState, errs.Label(ref))
	}
	return err
}

// A StateCount is a number of tasks in a state.
type StateCount struct {
	State dueq.State
	Count int
}

// StateCounts are the tasks that an action would change.
type StateCounts []StateCount

// Total returns the sum of the counts.
func (counts StateCounts) Total() (total int) {
	for _, in := range counts {
		total += in.Count
	}
	return total
}

// String lists the counts, as in "3 failed, 1,200 complete".
func (counts StateCounts) String() string {
	return strings.Join(Mapped(counts, func(in StateCount) string { return fmt.Sprint(Number(in.Count), " ", in.State) }), ", ")
}

// countingOrder goes from Blocked to Running, so that a task which moves on meanwhile is not missed. Complete
// tasks come last, because they are the most numerous and would use up a page's budget.
var countingOrder = []dueq.State{dueq.Failed, dueq.Canceled, dueq.Ignored, dueq.Blocked, dueq.Waiting, dueq.Running, dueq.Complete}

// CountBy counts the tasks that match a filter in each state to which the action applies, and leaves out the zeros.
func (a Action) CountBy(ctx context.Context, f dueq.Filter, count func(context.Context, dueq.State) (int, error)) (counts StateCounts, _ error) {
	for _, state := range countingOrder {
		if f.State != 0 && f.State != state || !a.Applies(state) {
			continue
		}
		n, err := count(ctx, state)
		if err != nil {
			return nil, err
		}
		if n > 0 {
			counts = append(counts, StateCount{state, n})
		}
	}
	return counts, nil
}

// Dependants are the blocked tasks that wait for the targets of an action, and are no targets themselves.
type Dependants struct {
	inspect.Dependants
	// Fate says what the action does to them.
	Fate string
}

// Sentence says how many they are. It is empty if there are surely none.
func (d Dependants) Sentence() string {
	switch {
	case d.Count == 0 && d.Partial:
		return "Other tasks may be blocked on them: the search for those stopped early."
	case d.Count == 0:
		return ""
	case d.Partial:
		return "The action affects at least " + Counted(d.Count, "blocked dependant") + "."
	}
	return "The action affects " + Counted(d.Count, "blocked dependant") + "."
}

// Dependants finds those of the tasks that refs name, or else of those that match a filter. It reads about
// budget tasks at most, and none for an action that leaves dependants as they are.
func (a Action) Dependants(ctx context.Context, q *dueq.Queue, refs []dueq.Ref, f dueq.Filter, budget int) (d Dependants, err error) {
	if d.Fate = a.dependantsFate; d.Fate == "" {
		return d, nil
	}
	inner := bridge.Open(q)
	if len(refs) > 0 {
		d.Dependants, err = inspect.DependantsOf(ctx, inner.Store, storeRefs(refs), budget)
		return d, errs.Wrap("find dependants", err)
	}
	states := slices.DeleteFunc(slices.Clone(store.PublicStates), func(s store.State) bool { return !a.Applies(dueq.State(s.Number())) })
	filter, err := inner.EngineFilter(f)
	if err == nil {
		d.Dependants, err = inspect.DependantsOfMatching(ctx, inner.Store, filter, states, budget)
	}
	return d, errs.Wrap("find dependants", err)
}

func storeRefs(refs []dueq.Ref) []store.Ref {
	return Mapped(refs, func(ref dueq.Ref) store.Ref { return store.Ref(ref) })
}

// PublicRefs converts the store's Refs.
func PublicRefs(refs []store.Ref) []dueq.Ref {
	return Mapped(refs, func(ref store.Ref) dueq.Ref { return dueq.Ref(ref) })
}
