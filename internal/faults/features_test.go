package faults

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/dueq/dueq"
)

// A feature is something that makes a task more than plain.
type feature string

const (
	usesMode       feature = "a mode"
	usesLane       feature = "a lane"
	usesDependency feature = "a dependency"
	usesSteps      feature = "steps"
	usesQuota      feature = "a quota"
	usesOutbox     feature = "the SQL outbox"
)

var features = []feature{usesMode, usesLane, usesDependency, usesSteps, usesQuota, usesOutbox}

// typesUsing leaves out the tasks that only serve a feature of another task, such as a fan-out's children.
var typesUsing = map[feature][]string{
	usesMode:       {merged, updated, echoed},
	usesLane:       {queued, limited, rated, ousting, yielding},
	usesDependency: {dependent},
	usesSteps:      {saga, fanOut, stepped},
	usesQuota:      tenantTypes,
}

// The least percentages of a long round's tasks that must use some feature, and that must use each one.
const percentWithAny, percentWithEach = 50, 4

// addFeatures counts each task that has a final Status under at most one feature. A task that came
// through the outbox counts for that, whatever else it uses.
func (f *figures) addFeatures(h *history) {
	relayed := map[dueq.Ref]bool{}
	for _, s := range h.Starts {
		if s.Jobs[0].Transaction != 0 {
			relayed[s.Ref] = true
		}
	}
	for _, final := range h.Finals {
		i := slices.IndexFunc(features, func(u feature) bool { return slices.Contains(typesUsing[u], final.Type) })
		switch {
		case final.Type == fleeting:
		case relayed[final.Ref]:
			f.count("with a feature", string(usesOutbox), 1)
		case i >= 0:
			f.count("with a feature", string(features[i]), 1)
		}
	}
}

// mostPercentStalled bounds the seconds of a long round in which every worker has a stall. The checker
// leaves those out of a group's wait, so with many of them it would miss a group that starves.
const mostPercentStalled = 20

// shortfalls describes the ways in which a round has proved too little.
func (f *figures) shortfalls() (found []string) {
	tasks := f.sum("tasks")
	require := func(percent, n int, what feature) {
		if 100*n < percent*tasks {
			found = append(found, fmt.Sprintf("%d of %d tasks used %s; want at least %d%%", n, tasks, what, percent))
		}
	}
	require(percentWithAny, f.sum("with a feature"), "a feature")
	for _, u := range features {
		require(percentWithEach, f.sum("with a feature", string(u)), u)
	}
	if stalled, seconds := f.sum("seconds", "stalled"), f.sum("seconds"); 100*stalled > mostPercentStalled*seconds {
		found = append(found, fmt.Sprintf("every worker had a stall in %d of %d seconds; want at most %d%%", stalled, seconds, mostPercentStalled))
	}
	return found
}

func TestEachTaskCountsForAtMostOneFeature(t *testing.T) {
	h := withOutbox(&history{PartitionOf: func(dueq.Ref) int { return 0 }})
	for _, taskType := range []string{plain, fleeting, child, merged, queued, rated, dependent, stepped, invoice} {
		h.addTask(taskType, taskType, job{}, 100, 110)
	}
	want := map[string]int{"a mode": 1, "a lane": 2, "a dependency": 1, "steps": 1, "a quota": 1, "the SQL outbox": 8}
	if f := figuresOf(h, nil, nil); !maps.Equal(f.rows["with a feature"], want) || f.sum("tasks") != 17 {
		t.Errorf("the figures are\n%v\nwant 17 tasks, of which %v", f, want)
	}
}

func TestALongRoundMustHaveEachFeatureAndFewStalls(t *testing.T) {
	for name, c := range map[string]struct {
		tasks, withQuota, stalled int
		want                      []string
	}{
		"just enough":        {100, 5, 20, nil},
		"too many are plain": {103, 6, 0, []string{"51 of 103 tasks used a feature; want at least 50%"}},
		"one is rare":        {96, 3, 0, []string{"3 of 96 tasks used a quota; want at least 4%"}},
		"too many stalls":    {100, 5, 21, []string{"every worker had a stall in 21 of 100 seconds; want at most 20%"}},
	} {
		t.Run(name, func(t *testing.T) {
			var f figures
			f.count("tasks", "", c.tasks)
			f.count("seconds", "stalled", c.stalled)
			f.count("seconds", "working", 100-c.stalled)
			for _, u := range features {
				f.count("with a feature", string(u), 9)
			}
			f.rows["with a feature"][string(usesQuota)] = c.withQuota
			if got := f.shortfalls(); !slices.Equal(got, c.want) {
				t.Errorf("the shortfalls are %q; want %q", got, c.want)
			}
		})
	}
}
