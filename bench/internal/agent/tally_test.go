package agent

import "testing"

func TestTallyAcceptsEachTaskOnce(t *testing.T) {
	for name, c := range map[string]struct {
		numbers      []int
		all, spoiled bool
	}{
		"each once":            {numbers: []int{2, 0, 1}, all: true},
		"one missing":          {numbers: []int{0, 2}},
		"one twice":            {numbers: []int{0, 1, 2, 1}, all: true, spoiled: true},
		"twice, for a missing": {numbers: []int{0, 1, 1}, spoiled: true},
		"a stranger":           {numbers: []int{0, 1, 3}, spoiled: true},
	} {
		t.Run(name, func(t *testing.T) {
			tally := newTally(Spec{Tasks: 3, PayloadBytes: 100})
			for _, number := range c.numbers {
				tally.handle(newPayload(number, 100))
			}
			all := false
			select {
			case <-tally.all:
				all = true
			default:
			}
			if all != c.all || (tally.err() != nil) != c.spoiled {
				t.Errorf("all ran: %v, error: %v", all, tally.err())
			}
		})
	}
}
