package dueq

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/validate"
)

const (
	defaultConcurrency   = 20
	defaultLease         = 15 * time.Second
	shortestLease        = time.Second
	defaultShutdownGrace = 25 * time.Second
)

// WorkerConfig configures a Worker. The zero value is ready to use.
type WorkerConfig struct {
	// Executor makes the worker take only tasks with the same Executor. Empty matches empty.
	Executor string

	// Concurrency is the number of slots: how many handlers Run calls at a time.
	// The default is 20.
	Concurrency int

	// RetryConcurrency is the most slots that retries may fill, so that a flood
	// of them leaves room for first attempts. The default is all.
	RetryConcurrency int

	// Lease is how long after a worker's last sign of life its tasks pass to
	// others. It is renewed for as long as a handler runs. The default is 15
	// seconds, and the least is 1.
	Lease time.Duration

	// ShutdownGrace is how long handlers may go on once Run's context has ended.
	// The default is 25 seconds.
	ShutdownGrace time.Duration
}

func (c *WorkerConfig) validate() error {
	switch {
	case c.Concurrency < 0:
		return errs.Invalid("Concurrency", "%d is negative", c.Concurrency)
	case c.RetryConcurrency < 0 || c.RetryConcurrency > c.Concurrency:
		return errs.Invalid("RetryConcurrency", "%d is not between 0 and Concurrency, %d", c.RetryConcurrency, c.Concurrency)
	case c.Lease < shortestLease:
		return errs.Invalid("Lease", "%v is less than %v", c.Lease, shortestLease)
	case c.ShutdownGrace < 0:
		return errs.Invalid("ShutdownGrace", "%v is negative", c.ShutdownGrace)
	}
	return validate.Name("Executor", c.Executor)
}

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

// Worker runs tasks. It is safe for concurrent use.
type Worker struct {
	queue    *Queue
	cfg      WorkerConfig
	keeper   *keeper
	handlers handlers
	running  atomic.Pointer[shift] // nil outside Run
	turns    atomic.Uint64         // counts the calls of ExecuteNext
}

// NewWorker returns a Worker that has no handlers yet.
func NewWorker(q *Queue, cfg WorkerConfig) (*Worker, error) {
	cfg.Concurrency = cmp.Or(cfg.Concurrency, defaultConcurrency)
	cfg.RetryConcurrency = cmp.Or(cfg.RetryConcurrency, cfg.Concurrency)
	cfg.Lease = cmp.Or(cfg.Lease, defaultLease)
	cfg.ShutdownGrace = cmp.Or(cfg.ShutdownGrace, defaultShutdownGrace)
	err := cfg.validate()
	if q == nil {
		err = errs.Invalid("Queue", "it is nil")
	}
	if err != nil {
		return nil, errs.Wrap("new worker", err)
	}
	return &Worker{queue: q, cfg: cfg, keeper: newKeeper(q, cfg.Lease)}, nil
}

// Queue returns the Queue that the Worker was made for.
func (w *Worker) Queue() *Queue { return w.queue }

// Handle sets the handler of a task type, before or during Run. A worker claims
// only the types that it handles. Handle panics if the type is invalid or has a
// handler already, or h is nil: those are mistakes in the program.
func (w *Worker) Handle(taskType string, h Handler) {
	err := validate.RequiredName("Type", taskType)
	if err == nil {
		err = w.handlers.add(taskType, h)
	}
	if err != nil {
		panic(errs.Wrap(fmt.Sprintf("handle %.128q", taskType), err))
	}
}

// HandleURLs sets the handler of all tasks that have a URL, whatever their Type
// and Executor. Package trigger has one that calls the URL. It panics as Handle does.
func (w *Worker) HandleURLs(h Handler) {
	if err := w.handlers.add(anyURL, h); err != nil {
		panic(errs.Wrap("handle URLs", err))
	}
}

// Use wraps every handler in middleware. The first given is the outermost. Each is called
// once for each handler, also if Handle or Use is called again during Run.
func (w *Worker) Use(middleware ...func(Handler) Handler) { w.handlers.use(middleware) }

// Run claims and runs tasks, and runs the compensation loop, until ctx ends. A
// Redis outage never ends it. Handlers' contexts have ctx's values.
//
// When ctx ends, Run stops claiming and lets handlers finish for ShutdownGrace.
// Then it cancels them with ErrShutdown, and hands their tasks back without
// counting the attempt. It returns nil once every outcome is stored. If Redis
// does not answer, it gives up and returns an error: those tasks run again when
// their leases end. It may be called again afterwards.
func (w *Worker) Run(ctx context.Context) error {
	s := newShift(ctx, w)
	if !w.running.CompareAndSwap(nil, s) {
		return errs.Wrap("run", fmt.Errorf("%w: the worker is running already", ErrWrongState))
	}
	defer w.running.Store(nil)
	return errs.Wrap("run", s.run(ctx))
}

// Stalled reports whether Run has stopped claiming, because twice Concurrency of its handlers were
// abandoned and still run. It claims again if one returns; otherwise the process needs a restart.
// Stalled does not call Redis, so a liveness probe can use it.
func (w *Worker) Stalled() bool {
	s := w.running.Load()
	return s != nil && s.stalled()
}
