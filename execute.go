package dueq

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

// Execute claims one task now, whatever its due time, and runs it in the caller's
// goroutine, under the same lease and rules as Run. It needs no Run and takes no slot.
//
// It returns the Status that the attempt left, with the handler's error. If ctx
// ends and the handler then fails, the task is handed back as at a shutdown.
//
// It spends no attempt, and returns no Status, when it refuses: ErrNotFound,
// ErrBusy if the task is running or its Policy or predecessor holds it back,
// ErrBlocked, ErrWrongState if it has ended or is paused, and ErrInvalid if it is not one
// that the worker handles.
func (w *Worker) Execute(ctx context.Context, ref Ref) (*Status, error) {
	what := "execute " + errs.Label(ref)
	if err := validate.Ref(ref); err != nil {
		return nil, errs.Wrap(what, err)
	}
	return w.execute(ctx, what, func(handlers *handlerSet) (*store.Task, error) {
		task, answer, err := w.queue.store.Claim(w.queue.store.Lifetime(), store.Ref(ref), store.Claimant{
			Lease: w.cfg.Lease, Executor: w.cfg.Executor, HandlesType: handlers.byType[ref.Type] != nil, URLs: handlers.urls != nil,
		})
		if err != nil {
			return nil, err
		}
		return task, answer.Err()
	})
}

// ExecuteNext is Execute for the due task that Run would give its next free slot. If
// there is none, it returns ErrNotFound and no Status.
//
// It fires no tick and takes back no lost task. Where no worker is in Run, call
// [Queue.Compensate] for that.
func (w *Worker) ExecuteNext(ctx context.Context) (*Status, error) {
	return w.execute(ctx, "execute the next task", func(handlers *handlerSet) (*store.Task, error) {
		return w.claimNext(ctx, handlers)
	})
}

// claimNext asks the partitions with a pump's call. It begins with another each time, so that none starves.
func (w *Worker) claimNext(ctx context.Context, handlers *handlerSet) (*store.Task, error) {
	s := w.queue.store
	first := int(w.turns.Add(1) % uint64(s.Partitions()))
	for i := range s.Partitions() {
		x := &store.Exchange{
			Partition: (first + i) % s.Partitions(), Slots: 1, RetrySlots: 1, Lease: w.cfg.Lease,
			Executor: w.cfg.Executor, URLs: handlers.urls != nil, TypesDigest: handlers.digest, Types: handlers.types,
		}
		for more := true; more && ctx.Err() == nil; {
			answer, err := s.Exchange(s.Lifetime(), x)
			if err != nil {
				return nil, err
			}
			w.queue.logDamaged(answer.Damaged)
			if len(answer.Claimed) > 0 {
				return &answer.Claimed[0], nil
			}
			more = answer.NextTask == 0
		}
	}
	return nil, cmp.Or(ctx.Err(), ErrNotFound)
}

// execute runs the task that claim brings. If ctx ends first or Redis is down, it returns, and
// hands back a task that arrives later.
func (w *Worker) execute(ctx context.Context, what string, claim func(*handlerSet) (*store.Task, error)) (*Status, error) {
	handlers := w.handlers.current()
	defer w.queue.store.OnWake(w.keeper.hear).Close(linger)

	asked := time.Now()
	task, err := store.Call(ctx, w.queue.store, func() (*store.Task, error) { return claim(handlers) }, w.handBack)
	if err != nil {
		return nil, errs.Wrap(what, err)
	}
	if !w.keeper.fresh(asked) {
		w.handBack(task)
		return nil, errs.Wrap(what, fmt.Errorf("%w: Redis took too long to answer the claim", ErrLeaseLost))
	}
	c := &caller{worker: w, done: make(chan struct{})}
	w.keeper.hold(ctx, c, []store.Task{*task}, asked)[0].run(handlers.of(task))
	<-c.done
	return c.status, c.err
}

// handBack returns a task that has not been started. If it cannot, the lease runs out.
func (w *Worker) handBack(task *store.Task) {
	_, _ = w.queue.store.Finish(w.queue.store.Lifetime(), []store.Outcome{{Task: task, Verdict: store.HandBack}})
}

// A caller hosts the one execution of an Execute.
type caller struct {
	worker *Worker
	done   chan struct{}
	status *Status
	err    error
}

func (c *caller) returned() {}

func (c *caller) ended(outcome ending, abandoned bool) {
	if abandoned {
		// This is the keeper's goroutine, which has other leases to look after.
		go c.finish(outcome)
	} else {
		c.finish(outcome)
	}
}

// finish stores the outcome even if the caller's context has ended, for as long
// as there can be a lease to store it under.
func (c *caller) finish(outcome ending) {
	defer close(c.done)
	e := outcome.execution
	q, ref := c.worker.queue, Ref(e.task.Ref)
	ctx, cancel := context.WithTimeout(q.store.Lifetime(), c.worker.cfg.Lease)
	defer cancel()
	state, task, err := q.store.FinishOne(ctx, outcome.Outcome)
	if err != nil {
		e.release()
		c.err = errs.WrapTask("store the outcome of", ref, cmp.Or(context.Cause(q.store.Lifetime()), err))
		return
	}
	q.stored(&outcome, state)

	c.err = outcome.err
	if state == store.Refused {
		c.err = errs.WrapTask("store the outcome of", ref, ErrLeaseLost)
	}
	if task != nil {
		task.Ref = e.task.Ref
		c.status = statusOf(task)
		return
	}
	// The record was not retained, and the answer that showed it was lost.
	c.status = statusOf(e.task)
	c.status.State, c.status.result = stateOf(state), value(outcome.Result)
}
