package dueq

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func (e permanentError) Is(target error) bool { return target == ErrPermanent }

// Permanent makes a handler's error fail the task now, whatever attempts it has
// left. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type retryError struct {
	error
	after time.Duration
}

func (e retryError) Unwrap() error { return e.error }

// RetryAfter makes a handler's error lead to a retry after d instead of the
// task's Backoff. The attempt counts, even if err is nil.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("asked to be retried after %v", d)
	}
	return retryError{err, d}
}

type snoozeError time.Duration

func (e snoozeError) Error() string { return fmt.Sprintf("snoozed for %v", time.Duration(e)) }

func (e snoozeError) Is(target error) bool { return target == ErrSnoozed }

// Snooze returns an error with which a handler has its task run again after d.
// The attempt does not count.
func Snooze(d time.Duration) error { return snoozeError(d) }

// Event is an attempt whose outcome has been stored.
type Event struct {
	Ref
	// Namespace is the Queue's, so that one Observe can serve several.
	Namespace string
	// Attempt is its number, counted from 1.
	Attempt int
	// State is the task's now: Waiting if it will run again.
	State State
	// Err is nil after a success. It matches ErrLeaseLost if the task was taken
	// back from a lost worker.
	Err error
	// Counted is false after a snooze or a hand-back at shutdown.
	Counted bool
	// Waited is from when the task was due until it started, and Ran from then on.
	Waited, Ran time.Duration
}

// An ending is an attempt's outcome on its way to Redis.
type ending struct {
	store.Outcome
	err error
	ran time.Duration
	// execution is nil for an attempt that this process did not start.
	execution  *execution
	place      int // in its claim
	rejections rejections
}

// judge decides what an attempt's error means for its task.
func judge(t *store.Task, c *content, err error) ending {
	e := ending{Outcome: store.Outcome{Task: t, Verdict: store.Succeed}, err: err}
	if err == nil {
		return e
	}
	if d, ok := errors.AsType[snoozeError](err); ok {
		e.Verdict, e.Delay = store.Snooze, time.Duration(d)
		return e
	}

	// Sprint survives an Error method that panics, as one with a nil receiver may.
	if e.Error = fmt.Sprint(err); e.Error == "" {
		e.Error = fmt.Sprintf("%T", err)
	}
	fail := func(cause Cause) { e.Verdict, e.Cause = store.Fail, string(cause) }
	_, permanent := errors.AsType[permanentError](err)
	retry, timed := errors.AsType[retryError](err)
	switch {
	case errors.Is(err, errs.ErrDamaged):
		fail(CauseDamaged)
	case permanent:
		fail(CausePermanent)
	case t.Attempts >= c.MaxAttempts && errors.Is(err, errWorkerLost):
		fail(CauseLost)
	case t.Attempts >= c.MaxAttempts:
		fail(CauseExhausted)
	case timed:
		e.Verdict, e.Delay = store.Retry, retry.after
	default:
		e.Verdict, e.Delay = store.Retry, c.backoff().Delay(t.Attempts)
	}
	return e
}

// handBack returns a task to its place in the queue, with the attempt not counted.
func handBack(t *store.Task, err error) ending {
	return ending{Outcome: store.Outcome{Task: t, Verdict: store.HandBack}, err: err}
}

// inClaimOrder brings together the endings that Redis can store as one.
func inClaimOrder(a, b ending) int {
	if a.Task.Token != b.Task.Token {
		return strings.Compare(a.Task.Token, b.Task.Token)
	}
	return a.place - b.place
}

// batchLength returns how many of endings one call should take.
func batchLength(endings []ending) int {
	return store.BatchLength(endings, func(e ending) int { return len(e.Result) })
}

func outcomesOf(endings []ending) []store.Outcome {
	outcomes := make([]store.Outcome, len(endings))
	for i := range outcomes {
		outcomes[i] = endings[i].Outcome
	}
	return outcomes
}

// stored is called once Redis has answered an outcome, with the task's new state.
func (q *Queue) stored(e *ending, state store.State) {
	t := e.Task
	if e.execution != nil {
		e.execution.release()
	}
	switch state {
	case store.Refused:
		q.log.Warn("dueq: an outcome was refused, because the task has passed to another owner", logTask(t)...)
		return
	case store.Failed:
		q.log.Warn("dueq: a task failed", append(logTask(t), "error", e.Error)...)
	}
	counted := e.Verdict != store.Snooze && e.Verdict != store.HandBack
	if counted {
		q.reporter.count(t.Type, stateOf(state))
	}
	if q.cfg.Observe == nil {
		return
	}
	event := Event{
		Ref: Ref(t.Ref), Namespace: q.cfg.Namespace, Attempt: t.Attempts, State: stateOf(state), Err: e.err, Counted: counted,
		Waited: max(t.Started.Sub(t.Due), 0), Ran: e.ran,
	}
	if e.execution == nil {
		q.observeGuarded(event)
		return
	}
	// The worker's own attempts are too many for a goroutine each.
	defer func() {
		if p := recover(); p != nil {
			q.log.Error("dueq: Observe panicked", "panic", p)
		}
	}()
	q.cfg.Observe(event)
}

// storedAll calls stored for each ending, on a goroutine that Observe may end without ending the caller's.
func (q *Queue) storedAll(endings []ending, states []store.State) {
	for i := 0; i < len(states); i++ {
		if err := <-isolate(func() {
			for ; i < len(states); i++ {
				q.stored(&endings[i], states[i])
			}
		}); err != nil {
			q.log.Error("dueq: a call of Observe failed", append(logTask(endings[i].Task), "error", "it "+err.Error())...)
		}
	}
}

// observeGuarded calls Observe for an attempt that this process did not start, as the compensation loop does.
func (q *Queue) observeGuarded(event Event) {
	if err := q.observers.call(func() { q.cfg.Observe(event) }); err != nil {
		q.log.Error("dueq: a call of Observe failed", "type", event.Type, "id", event.ID, "error", "it "+err.Error())
	}
}

func logTask(t *store.Task) []any {
	return []any{"type", t.Type, "id", t.Ref.ID, "attempt", t.Attempts}
}
