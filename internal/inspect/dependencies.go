package inspect

import (
	"context"
	"slices"

	"github.com/dueq/dueq/internal/store"
)

// A RootCause is a task that others wait for and that is not Blocked itself, or that closes a cycle.
type RootCause struct {
	Ref store.Ref
	// Task is nil if it is not registered.
	Task *store.Task
	// Path is the Blocked tasks that lead to it. Causes whose paths end in the same task share one slice.
	Path  []store.Ref
	Cycle bool
}

// RootCauses follows a task's unmet dependencies, and theirs, and returns each root cause once.
func RootCauses(ctx context.Context, s *store.Store, t *store.Task) ([]RootCause, error) {
	w := &dependencyWalk{store: s, onPath: map[store.Ref]bool{}}
	err := w.follow(ctx, t)
	return w.causes, err
}

// A dependencyWalk goes depth first through unmet dependencies.
type dependencyWalk struct {
	store *store.Store
	path  []store.Ref
	// onPath has every task that has been visited, and says whether it is on the path now.
	onPath map[store.Ref]bool
	causes []RootCause
}

func (w *dependencyWalk) follow(ctx context.Context, t *store.Task) error {
	unmet, err := w.store.Unmet(ctx, t)
	if err != nil {
		return err
	}
	w.path, w.onPath[t.Ref] = append(w.path, t.Ref), true
	// One task can have thousands of root causes, so they share a copy of the path.
	var path []store.Ref
	for _, d := range unmet {
		cycle, visited := w.onPath[d.Ref]
		if visited && !cycle {
			continue
		}
		w.onPath[d.Ref] = false
		target, err := w.store.Get(ctx, d.Ref)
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
		w.causes = append(w.causes, RootCause{Ref: d.Ref, Task: target, Path: path, Cycle: cycle})
	}
	w.path, w.onPath[t.Ref] = w.path[:len(w.path)-1], false
	return nil
}

// Unmet sums up a Blocked task's unmet dependencies.
type Unmet struct {
	Count int
	// Worst is the one that most needs an operator: one that has ended without
	// completing, or else one that is not registered, or else the first.
	Worst      store.Ref
	WorstState store.State
}

// SumUpUnmet reads the states of a task's unmet dependencies. Count is 0 if it has none.
func SumUpUnmet(ctx context.Context, s *store.Store, t *store.Task) (Unmet, error) {
	unmet, err := s.Unmet(ctx, t)
	if err != nil {
		return Unmet{}, err
	}
	states, err := s.States(ctx, store.TargetsOf(unmet))
	if err != nil || len(states) == 0 {
		return Unmet{}, err
	}
	worst := slices.IndexFunc(states, func(s store.State) bool { return s.Ended() && s != store.Complete })
	if worst < 0 {
		worst = max(slices.Index(states, store.Absent), 0)
	}
	return Unmet{Count: len(unmet), Worst: unmet[worst].Ref, WorstState: states[worst]}, nil
}
