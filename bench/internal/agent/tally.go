package agent

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

var errFirstAttempt = errors.New("the first attempt fails")

// A tally is the handler of every task. It records which tasks have run in two bits each,
// so that it adds almost nothing to the worker's memory. The agent owns it, and handlers call
// it concurrently: the counters and bits are atomic, and each task writes only its own start.
type tally struct {
	Spec
	// first is closed when the first task has started, and all when every task has succeeded.
	first, all chan struct{}
	begin      sync.Once
	began      int64
	starts     []int64

	failed, done                bitset
	ran, unexpected, outOfOrder atomic.Int64
}

func newTally(spec Spec) *tally {
	t := &tally{
		Spec:   spec,
		first:  make(chan struct{}),
		all:    make(chan struct{}),
		failed: newBitset(spec.Tasks),
		done:   newBitset(spec.Tasks),
	}
	if spec.Timed {
		t.starts = make([]int64, spec.Tasks)
	}
	return t
}

func (t *tally) handle(payload []byte) error {
	t.begin.Do(func() {
		t.began = now()
		close(t.first)
	})
	if t.Hang {
		select {}
	}
	number, err := numberOf(payload)
	if err == nil && len(payload) == t.PayloadBytes && number >= 0 && number < t.Tasks {
		return t.attempt(number)
	}
	t.unexpected.Add(1)
	return nil
}

func (t *tally) attempt(number int) error {
	if t.Timed {
		t.starts[number] = now()
	}
	if previous, ok := t.follows(number); ok && !t.done.has(previous) {
		t.outOfOrder.Add(1)
	}
	time.Sleep(t.HandlerTime)
	switch {
	case t.failsOnce(number) && t.failed.add(number):
		return errFirstAttempt
	case !t.done.add(number):
		t.unexpected.Add(1)
	case t.ran.Add(1) == int64(t.Tasks):
		close(t.all)
	}
	return nil
}

func (t *tally) err() error {
	if n := t.unexpected.Load(); n > 0 {
		return fmt.Errorf("%d tasks ran again or had a wrong payload", n)
	}
	if n := t.outOfOrder.Load(); n > 0 {
		return fmt.Errorf("%d tasks started before the task that they follow had run", n)
	}
	return nil
}

// A bitset is a set of task numbers. It is safe for concurrent use.
type bitset []atomic.Uint64

func newBitset(size int) bitset { return make(bitset, size/64+1) }

// add reports whether the number is new to the set.
func (s bitset) add(number int) bool {
	bit := uint64(1) << (number % 64)
	return s[number/64].Or(bit)&bit == 0
}

func (s bitset) has(number int) bool { return s[number/64].Load()&(1<<(number%64)) != 0 }
