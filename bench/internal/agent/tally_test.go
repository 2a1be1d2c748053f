package agent

import "testing"

func TestTallyAcceptsEachTaskOnce(t *testing.T) {
	for name, c := range map[string]struct {
		numbers      []int
		all, wantErr bool
	}{
		"each once":            {numbers: []int{2, 0, 1}, all: true},
		"one missing":          {numbers: []int{0, 2}},
		"one twice":            {numbers: []int{0, 1, 2, 1}, all: true, wantErr: true},
		"twice, for a missing": {numbers: []int{0, 1, 1}, wantErr: true},
		"an unknown task":      {numbers: []int{0, 1, 3}, wantErr: true},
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
			if all != c.all || (tally.err() != nil) != c.wantErr {
				t.Errorf("all ran: %v, error: %v", all, tally.err())
			}
		})
	}
}
