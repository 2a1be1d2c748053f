// Package worker claims tasks and runs their handlers.
//
// Each call of [Worker.Run] makes a runner, which has one poller for each partition. A poller makes
// one kind of call to Redis, the exchange: it stores outcomes and claims tasks. A task goes this way:
//
//	runner         hears of the task from a summons or a peek
//	planner        decides when the poller calls, and for how many slots
//	poller         makes the exchange, which claims the task
//	leaseManager   renews the claim's lease until the outcome is stored
//	dispatcher     finds a goroutine for the task's Execution
//	Execution      calls the handler, and classifies what it returns
//	outcomeQueue   holds the outcome for the poller's next exchange
//
// The planner, with its slots and outcome queues, is pure: it has no clock, lock or connection.
package worker

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq/internal/compensate"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/outcome"
	"github.com/dueq/dueq/internal/store"
)

// DefaultLease is the Lease of a worker that sets none.
const DefaultLease = 15 * time.Second

// Config is a valid dueq.WorkerConfig, with its defaults filled in.
type Config struct {
	Executor                      string
	Concurrency, RetryConcurrency int
	Lease, ShutdownGrace          time.Duration
}

// Services are the parts of a Queue that its workers use.
type Services struct {
	Store       *store.Store
	Log         *slog.Logger
	Recorder    *outcome.Recorder
	Compensator *compensate.Compensator
}

// Worker is the engine of one dueq.Worker. It is safe for concurrent use.
type Worker struct {
	cfg      Config
	services Services
	handlers func() *Handlers
	leases   *leaseManager

	runner atomic.Pointer[runner] // nil outside Run
	// nextPartition counts the calls of ExecuteNext, so that each begins with another partition.
	nextPartition atomic.Uint64
}

// New returns a Worker. handlers returns the current handlers, which can change at any time.
func New(cfg Config, services Services, handlers func() *Handlers) *Worker {
	return &Worker{cfg: cfg, services: services, handlers: handlers, leases: newLeaseManager(services.Store, services.Log, cfg.Lease)}
}

// Run claims and runs tasks until ctx ends, and then shuts down as dueq.Worker.Run describes.
func (w *Worker) Run(ctx context.Context) error {
	r := newRunner(ctx, w.cfg, w.services, w.handlers, w.leases)
	if !w.runner.CompareAndSwap(nil, r) {
		return fmt.Errorf("%w: the worker is running already", errs.ErrWrongState)
	}
	defer w.runner.Store(nil)
	return r.run(ctx)
}

// Stalled reports whether Run has stopped claiming, because abandoned handlers fill all its slots.
func (w *Worker) Stalled() bool {
	r := w.runner.Load()
	return r != nil && r.state.usage().stalled
}
