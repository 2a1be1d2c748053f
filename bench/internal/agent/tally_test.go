package agent

import "testing"

func TestTallyAcceptsEachTaskOnceAndInOrder(t *testing.T) {
	retry, pairs := Workload{Features: []Feature{Retry}}, Workload{Features: []Feature{Pairs}}
	twoLanes := Workload{Features: []Feature{Queue}, Lanes: 2}
	for name, c := range map[string]struct {
		workload     Workload
		numbers      []int
		failures     int
		all, wantErr bool
	}{
		"each once":            {numbers: []int{2, 0, 1}, all: true},
		"one missing":          {numbers: []int{0, 2}},
		"one twice":            {numbers: []int{0, 1, 2, 1}, all: true, wantErr: true},
		"twice, for a missing": {numbers: []int{0, 1, 1}, wantErr: true},
		"an unknown task":      {numbers: []int{0, 1, 3}, wantErr: true},
		"retried":              {workload: retry, numbers: []int{0, 1, 2, 0}, failures: 1, all: true},
		"not retried":          {workload: retry, numbers: []int{0, 1, 2}, failures: 1},
		"lanes in order":       {workload: twoLanes, numbers: []int{1, 0, 2}, all: true},
		"a lane out of order":  {workload: twoLanes, numbers: []int{1, 2, 0}, all: true, wantErr: true},
		"a pair in order":      {workload: pairs, numbers: []int{2, 0, 1}, all: true},
		"a pair out of order":  {workload: pairs, numbers: []int{1, 0, 2}, all: true, wantErr: true},
	} {
		t.Run(name, func(t *testing.T) {
			tally := newTally(Spec{Tasks: 3, PayloadBytes: 100, Workload: c.workload})
			failures := 0
			for _, number := range c.numbers {
				if tally.handle(newPayload(number, 100)) != nil {
					failures++
				}
			}
			all := false
			select {
			case <-tally.all:
				all = true
			default:
			}
			if all != c.all || failures != c.failures || (tally.err() != nil) != c.wantErr {
				t.Errorf("all ran: %v, failures: %d, error: %v", all, failures, tally.err())
			}
		})
	}
}
