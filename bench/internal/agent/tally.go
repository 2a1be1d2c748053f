package agent

import (
	"fmt"
	"sync"
	"sync/atomic"
)

// A tally is the handler of every task. It records which tasks have run in one bit each,
// so that it adds almost nothing to the worker's memory. The agent owns it, and handlers call
// it concurrently: the counters and bits are atomic, and each task writes only its own start.
type tally struct {
	Spec
	// first is closed when the first task has started, and all when every task has.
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

// mark records that a task has run. It reports whether the task belongs to this run and had not run before.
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
