package acceptance

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

func TestHigherPriorityGoesFirstAcrossTypes(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		r.enqueue(dueq.Task{Type: "a", ID: "not due", Priority: 2, Delay: time.Hour})
		for i, priority := range []int{-1, 0, -2, 2, 1} {
			r.enqueue(dueq.Task{Type: []string{"a", "b"}[i%2], ID: strconv.Itoa(priority), Priority: priority})
		}
		wantList(r.t, "order", r.startOrder(5, "a", "b"), "2", "1", "0", "-1", "-2")
	})
}

func TestAFloodOfOneTypeStarvesNoOther(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		r.enqueueN(100, dueq.Task{Type: "flood", RunAt: time.Now().Add(-time.Hour)})
		for i := range 3 {
			r.enqueue(dueq.Task{Type: "a", ID: fmt.Sprint("a", i)})
			r.enqueue(dueq.Task{Type: "b", ID: fmt.Sprint("b", i)})
		}
		order := r.startOrder(12, "flood", "a", "b")
		if !slices.Contains(order, "a2") || !slices.Contains(order, "b2") {
			r.t.Errorf("the first to start were %v", order)
		}
	})
}

func TestTypesOfEqualPriorityShareSlots(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		types := []string{"a", "b", "c"}
		for _, taskType := range types {
			r.enqueueN(20, dueq.Task{Type: taskType})
		}
		h, started := r.parking()
		r.work(dueq.WorkerConfig{Concurrency: 6}, h, types...)
		for range 6 {
			receive(r.t, started)
		}
		for _, taskType := range types {
			expect.Equal(r.t, "slots of "+taskType, r.count(dueq.Filter{Type: taskType, State: dueq.Running}), 2)
		}
	})
}

func TestOnlyAFastTypeGetsTheLargerBatchShare(t *testing.T) {
	t.Parallel()
	const slots = 20
	r := newRig(t, redistest.Target(t), onePartition)
	h, started := r.parking()
	w := r.worker(dueq.WorkerConfig{Concurrency: slots}, h, "a", "b", "c")
	var fastRuns atomic.Int64
	w.Handle("fast", func(context.Context, *dueq.Attempt) error {
		fastRuns.Add(1)
		return dueq.Snooze(0)
	})
	r.enqueueN(2*slots, dueq.Task{Type: "fast"})
	r.run(w)
	r.until("the fast type has run for a while", func() bool { return fastRuns.Load() > 10*slots })

	r.enqueueAll(slices.Repeat([]dueq.Task{{Type: "a"}, {Type: "b"}, {Type: "c"}}, slots)...)
	for range slots {
		receive(t, started)
	}
	for _, taskType := range []string{"a", "b", "c"} {
		if n := r.count(dueq.Filter{Type: taskType, State: dueq.Running}); n == 0 || n > slots/2 {
			t.Errorf("type %s has %d of %d slots", taskType, n, slots)
		}
	}
}

func TestFastTypesTakeTurns(t *testing.T) {
	t.Parallel()
	const flood = 1000
	r := newRig(t, redistest.Target(t), onePartition)
	types := []string{"a", "b", "c", "d", "e", "f"}
	for _, taskType := range types {
		r.enqueueN(flood, dueq.Task{Type: taskType})
	}
	var mu sync.Mutex
	counts, least := map[string]int{}, make(chan int, len(types))
	r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
		mu.Lock()
		defer mu.Unlock()
		if counts[a.Type]++; counts[a.Type] == flood {
			fewest := flood
			for _, taskType := range types {
				fewest = min(fewest, counts[taskType])
			}
			least <- fewest
		}
		return nil
	}, types...)
	// In each round every type gets a batch of 20 slots, or of 3 if the machine has just stalled that
	// type's handler.
	if n := receive(t, least); n < flood/8 {
		t.Errorf("one type had run %d tasks when another had run only %d", flood, n)
	}
}

func TestARetryKeepsItsPlaceAmongManyTypes(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		r.enqueue(dueq.Task{Type: "job", ID: "new"})
		for i := range 40 {
			r.enqueue(dueq.Task{Type: fmt.Sprint("other-", i)})
		}
		retry := r.enqueue(dueq.Task{Type: "job", ID: "retry"})
		r.is(errOf(r.executeWith(retry, failOnPurpose)), errOnPurpose)
		r.ok(r.Reschedule(r.ctx, retry, time.Now().Add(-time.Hour)))
		wantList(r.t, "order", r.startOrder(2, "job"), "retry", "new")
	})
}

func TestATypeRunsByDueTimeAndThenByRegistration(t *testing.T) {
	each(t, func(r *rig) {
		then := time.Now().Add(-time.Hour).Truncate(time.Second)
		r.enqueue(dueq.Task{Type: "job", ID: "now"})
		r.enqueue(dueq.Task{Type: "job", ID: "tie z", RunAt: then})
		retry := r.enqueue(dueq.Task{Type: "job", ID: "tie retry"})
		r.is(errOf(r.executeWith(retry, failOnPurpose)), errOnPurpose)
		r.ok(r.Reschedule(r.ctx, retry, then))
		r.enqueue(dueq.Task{Type: "job", ID: "tie a", RunAt: then})
		r.enqueue(dueq.Task{Type: "job", ID: "before", RunAt: then.Add(-time.Millisecond)})
		r.enqueue(dueq.Task{Type: "job", ID: "epoch", RunAt: time.Unix(0, 0)})
		wantList(r.t, "order", r.startOrder(6, "job"), "epoch", "before", "tie z", "tie retry", "tie a", "now")
	})
}

func TestARetryGoesBehindTasksThatWereDueBeforeIt(t *testing.T) {
	each(t, func(r *rig) {
		r.enqueueN(3, dueq.Task{Type: "job", Backoff: policy.Fixed(0), RunAt: time.Now().Add(-time.Second)})
		h, started := r.parking()
		r.work(dueq.WorkerConfig{Concurrency: 1}, h, "job")
		for i := range 9 {
			p := receive(r.t, started)
			expect.Equal(r.t, "next", fmt.Sprint(p.ID, " ", p.Number), fmt.Sprintf("%05d %d", i%3, i/3+1))
			// Due times are whole milliseconds, and a tie would be decided by order of registration.
			r.nextMillisecond()
			p.finish <- errOnPurpose
		}
	})
}
