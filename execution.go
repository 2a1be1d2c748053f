package dueq

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq/internal/store"
)

var (
	errAbandoned = errors.New("abandoned: the handler ignored its canceled context")
	errExited    = errors.New("the handler ended its goroutine without returning")
)

// A host gives executions a place to run: Run's slots, or a caller of Execute.
type host interface {
	// ended hears once of each execution: when its handler returns, or when it is abandoned.
	ended(outcome ending, abandoned bool)
	// returned hears that an abandoned handler has returned after all.
	returned()
}

// An execution is one claimed attempt, from its claim until its handler returns.
type execution struct {
	attempt Attempt
	task    *store.Task
	content content
	damage  error
	lease   *lease
	place   int        // among the lease's executions
	claimed store.Task // what task points to

	ctx    context.Context
	cancel context.CancelCauseFunc

	checkpoint atomic.Pointer[value]
	result     atomic.Pointer[[]byte]
	over       atomic.Bool // its outcome is decided

	// windingDown is when the keeper first saw ctx ended.
	windingDown time.Time
}

func (e *execution) queue() *Queue { return e.lease.keeper.queue }

// release says that the execution needs its lease no longer.
func (e *execution) release() {
	e.lease.executions[e.place].Store(nil)
	if e.lease.unstored.Add(-1) == 0 {
		e.lease.keeper.drop(e.lease)
	}
}

func newExecution(l *lease, place int, t *store.Task) *execution {
	e := &execution{lease: l, place: place, claimed: *t}
	e.task = &e.claimed
	e.content, e.damage = parseContent(t)
	e.ctx, e.cancel = context.WithCancelCause(l.within(e.content.Timeout))
	e.attempt = Attempt{
		Ref: Ref(t.Ref), Number: t.Attempts, MaxAttempts: e.content.MaxAttempts,
		CreatedAt: t.Created, Due: t.Due, Tick: e.content.tick(), Headers: e.content.Headers, URL: e.content.URL,
		IdempotencyKey: idempotencyKey(e.queue().store.ID(), t, e.content.KeyStem),
		payloads:       e.content.payloads, execution: e,
	}
	return e
}

// idempotencyKey includes the time of registration, because a failover can issue
// a task's seq again.
func idempotencyKey(namespace string, t *store.Task, stem string) string {
	if stem != "" {
		return stem + "-" + strconv.FormatInt(t.Generation, 36)
	}
	key := append(append(make([]byte, 0, 64), namespace...), '-')
	key = append(key, t.Seq...)
	for _, n := range []int64{int64(t.Partition), t.Created.UnixMilli(), t.Generation} {
		key = strconv.AppendInt(append(key, '-'), n, 36)
	}
	return string(key)
}

// run calls the handler, and passes the outcome to the host.
func (e *execution) run(h Handler) {
	err := errExited
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
			e.queue().log.Error("dueq: a handler panicked", append(logTask(e.task), "panic", p, "stack", string(debug.Stack()))...)
		}
		if !e.end(err, false) {
			e.lease.host.returned()
		}
	}()
	switch {
	case e.damage != nil:
		err = e.damage
	case e.lease.keeper.hasStraggler(e):
		err = Snooze(e.lease.keeper.interval())
	default:
		err = probed(h(e.ctx, &e.attempt))
	}
}

// probed walks an error's chain while a panic there, as from a nil pointer's
// Unwrap, still counts as the handler's.
func probed(err error) error {
	if err != nil {
		_ = errors.Is(err, errExited)
		_, _ = errors.AsType[permanentError](err)
	}
	return err
}

// end decides the outcome, unless that has been done, and says whether it did.
func (e *execution) end(err error, abandoned bool) bool {
	if e.over.Swap(true) {
		return false
	}
	cause := context.Cause(e.ctx)
	if err != nil && cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", cause, err)
	}
	e.cancel(nil)

	outcome := judge(e.task, &e.content, err)
	// An attempt that was stopped through no fault of its task does not count.
	interrupted := cause != nil && (errors.Is(cause, ErrShutdown) || errors.Is(cause, context.Cause(e.lease.parent)))
	if interrupted && err != nil && outcome.Verdict != store.Snooze {
		outcome = handBack(e.task, err)
	}
	outcome.execution, outcome.place, outcome.ran = e, e.place, time.Since(e.lease.began)
	if result := e.result.Load(); result != nil && !abandoned {
		outcome.Result = *result
	}
	e.lease.keeper.dropStraggler(e)
	e.lease.host.ended(outcome, abandoned)
	return true
}
