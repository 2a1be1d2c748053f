package dueqtest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/errs"
)

const (
	// longestAttempt is in real time.
	longestAttempt = 30 * time.Second
	// spareAttempts is how many one RunDue makes beyond the tasks that it began with.
	spareAttempts = 1000
	// mostRepeats is how often one RunDue starts one task.
	mostRepeats = 100
)

var errExited = errors.New("its handler ended its goroutine, as t.Fatal does")

// RunDue runs tasks until none is due, and returns an Event for each attempt, in order.
// It fires the ticks and timers that are due, and also runs what the tasks make due, such
// as dependants and follow-ups. The clock does not move, so a retry waits for Advance.
//
// Tasks run one at a time, by the rules of [dueq.Worker.Run], on q.Worker and any other
// workers of the Queue that are given. One that none of them handles stays Waiting. A
// handler's error or panic fails its attempt, and not the test.
//
// The test fails if an attempt takes 30 seconds, or if there is no end: one task
// starts 100 times, or there are 1,000 more attempts than tasks waited at first.
func (q *Queue) RunDue(others ...*dueq.Worker) []dueq.Event {
	q.t.Helper()
	q.takeEvents()
	q.compensate()
	stats, err := q.Stats(q.context())
	q.must(err)
	r := run{Queue: q, starts: map[dueq.Ref]int{}, most: stats.Waiting + stats.Blocked + spareAttempts}
	workers := append([]*dueq.Worker{q.Worker}, others...)
	if slices.ContainsFunc(workers, func(w *dueq.Worker) bool { return w == nil || w.Queue() != q.Queue }) {
		q.t.Fatalf("dueqtest: RunDue: a worker is not one of this Queue")
	}
	for {
		before := r.attempts
		for _, w := range workers {
			r.drain(w)
		}
		if r.attempts == before {
			return q.takeEvents()
		}
		q.compensate()
	}
}

// context is the test's, but also serves in its Cleanup.
func (q *Queue) context() context.Context { return context.WithoutCancel(q.t.Context()) }

// compensate also delivers the outbox, which is otherwise left to the background.
func (q *Queue) compensate() {
	q.t.Helper()
	_, err := q.Compensate(q.context())
	q.must(err)
}

func (q *Queue) record(e dueq.Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.events = append(q.events, e)
}

func (q *Queue) takeEvents() (events []dueq.Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	events, q.events = q.events, nil
	return events
}

// A run is one call of RunDue.
type run struct {
	*Queue
	starts         map[dueq.Ref]int
	attempts, most int
}

func (r *run) drain(w *dueq.Worker) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.context())
	defer cancel()
	for {
		status := r.executeNext(ctx, w)
		if status == nil {
			return
		}
		ref := status.Ref
		r.attempts++
		if r.starts[ref]++; r.starts[ref] == mostRepeats {
			r.t.Fatalf("dueqtest: RunDue: %s has started %d times while the clock stood still; "+
				"does it snooze or retry with no wait?", errs.Label(ref), mostRepeats)
		}
		if r.attempts > r.most {
			r.t.Fatalf("dueqtest: RunDue: there is no end after %d attempts, the last at %s; "+
				"do tasks register each other with no Delay?", r.attempts, errs.Label(ref))
		}
	}
}

// executeNext returns nil if no task is due. It gives the attempt a goroutine, so that the
// test can end even if the handler does not.
func (r *run) executeNext(ctx context.Context, w *dueq.Worker) *dueq.Status {
	r.t.Helper()
	var (
		status *dueq.Status
		err    = errExited
		done   = make(chan struct{})
	)
	go func() {
		defer close(done)
		status, err = w.ExecuteNext(ctx)
	}()
	r.await(done)
	switch {
	case errors.Is(err, errExited):
		culprit := "a task"
		if events := r.takeEvents(); len(events) > 0 {
			culprit = errs.Label(events[len(events)-1].Ref)
		}
		r.t.Fatalf("dueqtest: RunDue: %s: %v", culprit, err)
	case status == nil && !errors.Is(err, dueq.ErrNotFound):
		r.must(err)
	}
	return status
}

// await fails the test if a task is still running when its patience ends.
func (r *run) await(done <-chan struct{}) {
	r.t.Helper()
	for {
		limit := r.patience()
		select {
		case <-done:
			return
		case <-time.After(limit):
		}
		// With none running, it is the claim or the outcome that is slow.
		for s, err := range r.List(r.context(), dueq.Filter{State: dueq.Running}) {
			r.must(err)
			r.t.Fatalf("dueqtest: RunDue: %s: its handler has not returned after %v; tasks run one at a time, "+
				"so it cannot wait for another", errs.Label(s.Ref), limit.Round(time.Millisecond))
		}
	}
}

func (r *run) patience() time.Duration {
	if t, ok := r.t.(interface{ Deadline() (time.Time, bool) }); ok {
		if deadline, ok := t.Deadline(); ok {
			// The timeout of go test would end all tests, and name no task.
			return min(longestAttempt, max(time.Until(deadline)*9/10, 100*time.Millisecond))
		}
	}
	return longestAttempt
}
