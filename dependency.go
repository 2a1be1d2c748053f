package dueq

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

const maxDependencies = 10_000

// Dependency names a task that must be Complete before another starts. It may be
// registered later, and one whose record has gone counts as not registered.
//
// Until then the dependant is Blocked, and spends no attempt. If the dependency
// fails, is canceled or is deleted, the dependant stays Blocked until it is
// completed after all: by Rerun, a new registration or MarkComplete.
type Dependency struct {
	Type, ID, ShardKey string
	// IfExists makes it met if there is no such task, as on a chain's first day.
	IfExists bool
	// AnyOutcome makes it met by any end, not only Complete.
	AnyOutcome bool
	// PreviousTick, in a Schedule, names one of its tasks in the tick before.
	PreviousTick bool
}

// Needs returns a Dependency on each of refs.
func Needs(refs ...Ref) []Dependency {
	dependencies := make([]Dependency, len(refs))
	for i, ref := range refs {
		dependencies[i] = Dependency{Type: ref.Type, ID: ref.ID, ShardKey: ref.ShardKey}
	}
	return dependencies
}

func (d Dependency) ref() Ref { return Ref{d.Type, d.ID, d.ShardKey} }

func dependencyOf(d store.Dependency) Dependency {
	return Dependency{Type: d.Type, ID: d.ID, ShardKey: d.ShardKey, IfExists: d.IfExists, AnyOutcome: d.AnyOutcome}
}

func (t *Task) checkDependencies() error {
	switch {
	case len(t.DependsOn) > maxDependencies:
		return fmt.Errorf("DependsOn is %w: the limit is %d dependencies", ErrTooLarge, maxDependencies)
	case len(t.DependsOn) > 0 && t.Mode != Mode{}:
		return errs.Invalid("DependsOn", "a task with a Mode can have none")
	}
	for i, d := range t.DependsOn {
		err := validate.Ref(d.ref())
		if d.PreviousTick {
			err = errs.Invalid("PreviousTick", "only a Schedule has ticks, and only for its own tasks")
		} else if d.ref() == t.ref() {
			err = errs.Invalid("cycle", "the task depends on itself")
		}
		if err != nil {
			return fmt.Errorf("DependsOn[%d]: %w", i, err)
		}
	}
	return nil
}

func (t *Task) storedDependencies() (stored []store.Dependency) {
	for _, d := range t.DependsOn {
		stored = append(stored, store.Dependency{Ref: store.Ref(d.ref()), IfExists: d.IfExists, AnyOutcome: d.AnyOutcome})
	}
	return stored
}

func hasDependencies(r store.Registration) bool { return len(r.DependsOn) > 0 }

// refuseCycles returns an error if registrations that are made together wait for each
// other, with the index of one of them, or else -1.
func refuseCycles(registrations []store.Registration) (index int, err error) {
	if !slices.ContainsFunc(registrations, hasDependencies) {
		return -1, nil
	}
	needs := make(map[store.Ref][]store.Ref, len(registrations))
	// Of two with one Ref, only the first is stored.
	for i := range slices.Backward(registrations) {
		needs[registrations[i].Ref] = refsOf(registrations[i].DependsOn)
	}
	cycles := findCycles(needs)
	if len(cycles) == 0 {
		return -1, nil
	}
	index = slices.IndexFunc(registrations, func(r store.Registration) bool { return r.Ref == cycles[0][0] })
	return index, errs.Invalid("DependsOn", "%s", describeCycle(cycles[0]))
}

// link looks at the dependencies among registrations that are made together, and pins
// the targets that could otherwise end and vanish before their edges are stored. It
// returns those, and the dependants' partitions.
func (q *Queue) link(registrations []store.Registration) (pinned []store.Ref, partitions []int) {
	if !slices.ContainsFunc(registrations, hasDependencies) {
		return nil, nil
	}
	byRef := make(map[store.Ref]*store.Registration, len(registrations))
	for i := range slices.Backward(registrations) {
		byRef[registrations[i].Ref] = &registrations[i]
	}
	for i := range registrations {
		r := &registrations[i]
		for j := range r.DependsOn {
			target := byRef[r.DependsOn[j].Ref]
			if target == nil || byRef[r.Ref] != r {
				continue
			}
			r.DependsOn[j].Expected = true
			if partition := q.store.PartitionOf(r.Ref); !slices.Contains(partitions, partition) {
				partitions = append(partitions, partition)
			}
			if target.Pin == 0 && target.Settings.MayGoWithin(store.PinSpan) {
				target.Pin, pinned = store.PinSpan, append(pinned, target.Ref)
			}
		}
	}
	return pinned, partitions
}

// findCycles returns a cycle for each knot of a graph.
func findCycles(needs map[store.Ref][]store.Ref) (cycles [][]store.Ref) {
	const onPath, done = 1, 2
	var (
		marks = map[store.Ref]int{}
		path  []store.Ref
		visit func(store.Ref)
	)
	visit = func(ref store.Ref) {
		marks[ref], path = onPath, append(path, ref)
		for _, next := range needs[ref] {
			switch marks[next] {
			case 0:
				visit(next)
			case onPath:
				cycles = append(cycles, slices.Clone(path[slices.Index(path, next):]))
				// Reporting each cycle through these tasks could take quadratic time.
				for _, member := range cycles[len(cycles)-1] {
					marks[member] = done
				}
			}
		}
		marks[ref], path = done, path[:len(path)-1]
	}
	for _, ref := range slices.SortedFunc(maps.Keys(needs), compareRefs) {
		if marks[ref] == 0 {
			visit(ref)
		}
	}
	return cycles
}

func compareRefs(a, b store.Ref) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.ID, b.ID), cmp.Compare(a.ShardKey, b.ShardKey))
}

func describeCycle(cycle []store.Ref) string {
	const shown = 5
	text := "a cycle: "
	for _, ref := range cycle[:min(len(cycle), shown)] {
		text += errs.Label(ref) + " needs "
	}
	if len(cycle) > shown {
		text += fmt.Sprintf("%d more, the last of which needs ", len(cycle)-shown)
	}
	return text + errs.Label(cycle[0])
}
