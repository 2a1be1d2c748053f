package dueq

import (
	"cmp"
	"context"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
	"github.com/dueq/dueq/internal/worker"
)

const (
	defaultConcurrency   = 20
	shortestLease        = time.Second
	defaultShutdownGrace = 25 * time.Second
)

// WorkerConfig configures a Worker. The zero value is ready to use.
type WorkerConfig struct {
	// Executor makes the worker take only tasks with the same Executor. A worker without one takes
	// only tasks without one.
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

// Worker runs tasks. It is safe for concurrent use.
type Worker struct {
	queue    *Queue
	handlers *worker.Registry[Handler, *Attempt]
	engine   *worker.Worker
}

// NewWorker returns a Worker that has no handlers yet.
func NewWorker(q *Queue, cfg WorkerConfig) (*Worker, error) {
	cfg.Concurrency = cmp.Or(cfg.Concurrency, defaultConcurrency)
	cfg.RetryConcurrency = cmp.Or(cfg.RetryConcurrency, cfg.Concurrency)
	cfg.Lease = cmp.Or(cfg.Lease, worker.DefaultLease)
	cfg.ShutdownGrace = cmp.Or(cfg.ShutdownGrace, defaultShutdownGrace)
	err := cfg.validate()
	if q == nil {
		err = errs.Invalid("Queue", "it is nil")
	}
	if err != nil {
		return nil, errs.Wrap("new worker", err)
	}
	handlers := worker.NewRegistry[Handler](q.newAttempt)
	services := worker.Services{Store: q.store, Log: q.log, Recorder: q.recorder, Compensator: q.compensator}
	return &Worker{queue: q, handlers: handlers, engine: worker.New(worker.Config(cfg), services, handlers.Snapshot)}, nil
}

// Queue returns the Queue that the Worker was made for.
func (w *Worker) Queue() *Queue { return w.queue }

// Run claims and runs tasks, and runs the compensation loop, until ctx ends. A
// Redis outage never ends it. Handlers' contexts have ctx's values.
//
// When ctx ends, Run stops claiming and lets handlers finish for ShutdownGrace.
// Then it cancels them with ErrShutdown, and hands their tasks back without
// counting the attempt. It returns nil once every outcome is stored. If Redis
// does not answer, it gives up and returns an error: those tasks run again when
// their leases end. It may be called again afterwards.
func (w *Worker) Run(ctx context.Context) error { return errs.Wrap("run", w.engine.Run(ctx)) }

// Stalled reports whether Run has stopped claiming because too many abandoned handlers are still
// running: twice as many as Concurrency. Run claims again if one of them returns; otherwise the
// process needs a restart. Stalled does not call Redis, so a liveness probe can use it.
func (w *Worker) Stalled() bool { return w.engine.Stalled() }

// Execute claims one task now, whatever its due time, and runs it in the caller's goroutine, under
// the same lease and rules as Run. It needs no Run and takes no slot.
//
// It returns the task's Status after the attempt, and the handler's error. If ctx ends and the
// handler then fails, the task is handed back, as at a shutdown.
//
// If the task cannot start, Execute uses no attempt and returns no Status. The error is then:
//   - ErrNotFound if there is no such task;
//   - ErrBusy if it is running, or its Policy, a quota or its predecessor holds it back;
//   - ErrBlocked if it waits for its dependencies;
//   - ErrWrongState if it has ended or is paused;
//   - ErrInvalid if the worker does not handle it.
func (w *Worker) Execute(ctx context.Context, ref Ref) (*Status, error) {
	if err := validate.Ref(ref); err != nil {
		return nil, errs.WrapTask("execute", ref, err)
	}
	result, err := w.engine.Execute(ctx, store.Ref(ref))
	if err != nil {
		return nil, errs.WrapTask("execute", ref, err)
	}
	return statusAfter(result), result.Err
}

// ExecuteNext is like Execute, for the due task that Run would start next. If there is none, it
// returns ErrNotFound and no Status.
//
// It does not fire ticks or recover the tasks of lost workers. If no worker is in Run, call
// [Queue.Compensate] for that. Compensate also delivers the follow-up and releases the dependants
// of a task that has just ended, which ExecuteNext can miss if they are many or Redis is slow.
func (w *Worker) ExecuteNext(ctx context.Context) (*Status, error) {
	result, err := w.engine.ExecuteNext(ctx)
	if err != nil {
		return nil, errs.Wrap("execute the next task", err)
	}
	return statusAfter(result), result.Err
}

func statusAfter(result worker.Result) *Status {
	if result.Task == nil {
		return nil
	}
	status := statusOf(result.Task)
	if result.AsClaimed {
		status.State, status.result = stateOf(result.State), result.Value
	}
	return status
}
