package agent

import (
	"fmt"
	"sync"
	"sync/atomic"
)

// A tally is the handler of every task. It notes which have run, in a bit each,
// so that it adds next to nothing to the worker's memory.
type tally struct {
	Spec
	// first and all are closed when one task has started, and when each has.
	first, all chan struct{}
	begin      sync.Once
	began      int64
	starts     []int64

	seen            []atomic.Uint64
	ran, unexpected atomic.Int64
}

func newTally(spec Spec) *tally {
	t := &tally{
		Spec:  spec,
		first: make(chan struct{}),
		all:   make(chan struct{}),
		seen:  make([]atomic.Uint64, spec.Tasks/64+1),
	}
	if spec.Timed {
		t.starts = make([]int64, spec.Tasks)
	}
	return t
}

func (t *tally) handle(payload []byte) {
	t.begin.Do(func() {
		t.began = now()
		close(t.first)
	})
	if t.Hang {
		select {}
	}
	number, err := numberOf(payload)
	if err != nil || len(payload) != t.PayloadBytes || !t.mark(number) {
		t.unexpected.Add(1)
		return
	}
	if t.Timed {
		t.starts[number] = now()
	}
	if t.ran.Add(1) == int64(t.Tasks) {
		close(t.all)
	}
}

// mark notes a task, and says whether it is one of the run's that has not run before.
func (t *tally) mark(number int) bool {
	if number < 0 || number >= t.Tasks {
		return false
	}
	bit := uint64(1) << (number % 64)
	return t.seen[number/64].Or(bit)&bit == 0
}

func (t *tally) err() error {
	if n := t.unexpected.Load(); n > 0 {
		return fmt.Errorf("%d tasks ran again or had a wrong payload", n)
	}
	return nil
}
