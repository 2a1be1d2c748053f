package dueq

import (
	"context"
	"fmt"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/outcome"
	"github.com/dueq/dueq/internal/validate"
	"github.com/dueq/dueq/internal/worker"
)

// Handler runs one attempt at a task. Returning nil completes the task. An error
// or a panic leads to a retry, unless the error comes from Permanent, RetryAfter
// or Snooze, or the attempt was the last.
//
// When ctx ends, context.Cause says why: ErrTimeout, ErrCanceled, ErrLeaseLost or
// ErrShutdown. A handler that then runs for another Lease is abandoned, and too many of those
// stall the worker: see [Worker.Stalled].
//
// One goroutine may run several handlers in turn, so do not leave it locked to its thread.
type Handler func(ctx context.Context, a *Attempt) error

// Handle sets the handler of a task type, before or during Run. A worker claims
// only the types that it handles. Handle panics if the type is invalid or has a
// handler already, or h is nil: those are mistakes in the program.
func (w *Worker) Handle(taskType string, h Handler) {
	err := validate.RequiredName("Type", taskType)
	if err == nil {
		err = w.handlers.Add(taskType, h)
	}
	if err != nil {
		panic(errs.Wrap(fmt.Sprintf("handle %.128q", taskType), err))
	}
}

// HandleURLs sets the handler of all tasks that have a URL, whatever their Type
// and Executor. Package trigger has one that calls the URL. It panics as Handle does.
func (w *Worker) HandleURLs(h Handler) {
	if err := w.handlers.Add(worker.AnyURL, h); err != nil {
		panic(errs.Wrap("handle URLs", err))
	}
}

// Use wraps every handler in middleware, of which the first is the outermost. Each middleware
// function is called once for each handler, even if Handle or Use is called again during Run.
func (w *Worker) Use(middleware ...func(Handler) Handler) {
	if err := w.handlers.Use(middleware); err != nil {
		panic(errs.Wrap("use", err))
	}
}

// Permanent makes a handler's error fail the task now, whatever attempts it has
// left. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return outcome.Permanent(err)
}

// RetryAfter makes a handler's error lead to a retry after d instead of the
// task's Backoff. The attempt counts, even if err is nil.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("asked to be retried after %v", d)
	}
	return outcome.RetryAfter(d, err)
}

// Snooze returns an error that makes the task run again after d. The attempt does not count.
func Snooze(d time.Duration) error { return outcome.Snooze(d) }
