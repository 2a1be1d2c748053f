package dueq

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

// Explanation says why a task has not started.
type Explanation struct {
	// Status is the task's own.
	Status *Status
	// Roots are the tasks at the ends of its chains of unmet dependencies, each
	// once. There are none unless it is Blocked.
	Roots []Root
}

// Root is a task that others wait for and that is not Blocked itself, or that closes a cycle.
type Root struct {
	Ref
	// Status is nil if the task is not registered.
	Status *Status
	// Path is the Blocked tasks that lead to it, beginning with the one explained.
	Path []Ref
	// Cycle says that the task is on its own Path, and so can never start.
	Cycle bool
}

// String has a line for the task, and one for each root cause.
func (e *Explanation) String() string {
	lines := []string{errs.Label(e.Status.Ref) + " " + standing(e.Status)}
	for _, root := range e.Roots {
		line := "  " + errs.Label(root.Ref) + " " + standing(root.Status)
		if root.Cycle {
			line = "  " + errs.Label(root.Ref) + " closes a cycle"
		}
		if last := len(root.Path) - 1; last > 0 {
			line += "; " + errs.Label(root.Path[last]) + " waits for it"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// standing says how a task is, which may be nil, on one line.
func standing(s *Status) string {
	switch {
	case s == nil:
		return "is not registered"
	case s.State == Blocked || s.Reason == "" || s.Reason == s.State.String():
		return "is " + s.State.String()
	}
	return fmt.Sprintf("is %v (%q)", s.State, s.Reason)
}

// Explain follows a task's unmet dependencies, and theirs, to the root causes.
func (q *Queue) Explain(ctx context.Context, ref Ref) (*Explanation, error) {
	t, err := q.load(ctx, ref)
	if err != nil {
		return nil, errs.WrapTask("explain", ref, err)
	}
	w := &walk{queue: q, onPath: map[Ref]bool{}}
	if err := w.follow(ctx, t); err != nil {
		return nil, errs.WrapTask("explain", ref, err)
	}
	status, err := q.describe(ctx, t)
	if err != nil {
		return nil, errs.WrapTask("explain", ref, err)
	}
	return &Explanation{status, w.roots}, nil
}

// Dependants yields the tasks that are Blocked on a task, which need not be registered.
// One that is released or blocked meanwhile may make it miss another, or yield it twice.
// It ends after an error.
func (q *Queue) Dependants(ctx context.Context, ref Ref) iter.Seq2[*Status, error] {
	return func(yield func(*Status, error) bool) {
		err := validate.Ref(ref)
		if err == nil {
			err = q.store.Dependants(ctx, store.Ref(ref), statusParts, func(t *store.Task) bool { return yield(statusOf(t), nil) })
		}
		if err != nil {
			yield(nil, errs.WrapTask("list the dependants of", ref, err))
		}
	}
}

// A walk goes depth first through unmet dependencies.
type walk struct {
	queue *Queue
	path  []Ref
	// onPath has every task that has been met, and whether it is on the path now.
	onPath map[Ref]bool
	roots  []Root
}

func (w *walk) follow(ctx context.Context, t *store.Task) error {
	unmet, err := w.queue.store.Unmet(ctx, t)
	if err != nil {
		return err
	}
	w.path, w.onPath[Ref(t.Ref)] = append(w.path, Ref(t.Ref)), true
	// Roots of one task share its path, since there may be thousands.
	var path []Ref
	for _, d := range unmet {
		cycle, met := w.onPath[Ref(d.Ref)]
		if met && !cycle {
			continue
		}
		w.onPath[Ref(d.Ref)] = false
		target, err := w.queue.store.Get(ctx, d.Ref)
		switch {
		case err != nil:
			return err
		case target != nil && target.State == store.Blocked && !cycle:
			if err := w.follow(ctx, target); err != nil {
				return err
			}
			continue
		case path == nil:
			path = slices.Clone(w.path)
		}
		root := Root{Ref: Ref(d.Ref), Path: path, Cycle: cycle}
		if target != nil {
			root.Status = statusOf(target)
		}
		w.roots = append(w.roots, root)
	}
	w.path, w.onPath[Ref(t.Ref)] = w.path[:len(w.path)-1], false
	return nil
}

// describe is statusOf, with the Reason of a Blocked task naming the dependency
// that most needs mending: one that has ended in vain, or else one that is absent.
func (q *Queue) describe(ctx context.Context, t *store.Task) (*Status, error) {
	status := statusOf(t)
	if t.State != store.Blocked {
		return status, nil
	}
	var states []store.State
	unmet, err := q.store.Unmet(ctx, t)
	if err == nil {
		states, err = q.store.States(ctx, refsOf(unmet))
	}
	if err != nil || len(states) == 0 {
		// The plainer Reason will do, so that trouble elsewhere hides no task.
		return status, ctx.Err()
	}
	worst := slices.IndexFunc(states, func(s store.State) bool { return s.Ended() && s != store.Complete })
	if worst < 0 {
		worst = max(slices.Index(states, store.Absent), 0)
	}
	how := "not registered"
	if states[worst] != store.Absent {
		how = stateOf(states[worst]).String()
	}
	status.Reason = waitingFor(errs.Label(unmet[worst].Ref)+", which is "+how, len(unmet))
	return status, nil
}

func waitingFor(first string, total int) string {
	if total > 1 {
		return fmt.Sprintf("waiting for %s, and for %d more", first, total-1)
	}
	return "waiting for " + first
}
