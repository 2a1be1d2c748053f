package register

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// CheckCycles returns an error if registrations that are made together would wait for each
// other. With the error, it returns the index of one of them.
func CheckCycles(registrations []store.Registration) (index int, err error) {
	if !slices.ContainsFunc(registrations, hasDependencies) {
		return 0, nil
	}
	graph := make(Graph, len(registrations))
	// Of several registrations with one Ref, only the first is stored.
	for i := range slices.Backward(registrations) {
		graph[registrations[i].Ref] = store.TargetsOf(registrations[i].DependsOn)
	}
	cycles := graph.Cycles()
	if len(cycles) == 0 {
		return 0, nil
	}
	index = slices.IndexFunc(registrations, func(r store.Registration) bool { return r.Ref == cycles[0][0] })
	return index, errs.Invalid("DependsOn", "%s", cycles[0])
}

// Graph maps each task to the tasks that it depends on.
type Graph map[store.Ref][]store.Ref

// Cycle is a list of tasks, in which each depends on the next and the last on the first.
type Cycle []store.Ref

// Cycles returns at least one cycle of each group of tasks that wait for each other.
func (g Graph) Cycles() (cycles []Cycle) {
	const unvisited, onPath, done = 0, 1, 2
	var (
		status = map[store.Ref]int{}
		path   []store.Ref
		visit  func(store.Ref)
	)
	visit = func(ref store.Ref) {
		status[ref], path = onPath, append(path, ref)
		for _, next := range g[ref] {
			switch status[next] {
			case unvisited:
				visit(next)
			case onPath:
				cycle := slices.Clone(path[slices.Index(path, next):])
				cycles = append(cycles, cycle)
				// Reporting every cycle through these tasks could take quadratic time.
				for _, member := range cycle {
					status[member] = done
				}
			}
		}
		status[ref], path = done, path[:len(path)-1]
	}
	for _, ref := range slices.SortedFunc(maps.Keys(g), store.CompareRefs) {
		if status[ref] == unvisited {
			visit(ref)
		}
	}
	return cycles
}

// String names the cycle's first few tasks.
func (c Cycle) String() string {
	const shown = 5
	text := "a cycle: "
	for _, ref := range c[:min(len(c), shown)] {
		text += errs.Label(ref) + " needs "
	}
	if len(c) > shown {
		text += fmt.Sprintf("%d more, the last of which needs ", len(c)-shown)
	}
	return text + errs.Label(c[0])
}
