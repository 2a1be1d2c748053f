package agent

import "testing"

func TestMixedWorkloadKeepsEachFeaturesShape(t *testing.T) {
	w := Workload{Features: []Feature{Plain, Retry, Queue, Update, Pairs}, Lanes: 10}
	tasks, failing, dependants, lastInLane := map[Feature]int{}, 0, 0, map[int]int{}
	for number := range 1000 {
		feature := w.feature(number)
		tasks[feature]++
		if w.failsOnce(number) {
			failing++
		}
		previous, follows := w.follows(number)
		switch {
		case feature == Queue:
			if last, ok := lastInLane[w.lane(number)]; follows != ok || ok && previous != last {
				t.Fatalf("task %d follows %d (%v), but the last in its lane is %d (%v)", number, previous, follows, last, ok)
			}
			lastInLane[w.lane(number)] = number
		case follows && w.feature(previous) == Pairs:
			dependants++
		}
	}
	for _, feature := range w.Features {
		if tasks[feature] != 200 {
			t.Errorf("%d tasks have %s, want 200", tasks[feature], feature)
		}
	}
	if failing != 10 || dependants != 100 || len(lastInLane) != 10 {
		t.Errorf("%d failing tasks, %d dependants and %d lanes, want 10, 100 and 10", failing, dependants, len(lastInLane))
	}
}
