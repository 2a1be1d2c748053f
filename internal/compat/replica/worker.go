package replica

import (
	"context"

	"github.com/dueq/dueq"
)

// Type is the task type that every worker handles. Tasks of other types stay where they are.
const Type = "job"

// WorkerConfig configures the replica's worker.
type WorkerConfig struct {
	dueq.WorkerConfig
	// URLs makes the worker take tasks with a URL too.
	URLs bool
}

// NewWorker replaces the worker that Start, Execute and ExecuteNext use.
func (r *Replica) NewWorker(_ context.Context, cfg WorkerConfig) error {
	w, err := dueq.NewWorker(r.queue.Load(), cfg.WorkerConfig)
	if err != nil {
		return err
	}
	w.Handle(Type, r.handle)
	if cfg.URLs {
		w.HandleURLs(r.handle)
	}
	r.worker.Store(w)
	return nil
}

// Start calls Worker.Run in the background, until Stop.
func (r *Replica) Start(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- r.worker.Load().Run(ctx) }()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopRun = func() error {
		cancel()
		return <-done
	}
	return nil
}

// Stop ends Worker.Run, if it is under way, and returns its error.
func (r *Replica) Stop(context.Context) error {
	r.mu.Lock()
	stop := r.stopRun
	r.stopRun = nil
	r.mu.Unlock()
	if stop == nil {
		return nil
	}
	return stop()
}

// Execute is Worker.Execute.
func (r *Replica) Execute(ctx context.Context, ref dueq.Ref) (*Status, error) {
	return statusOf(r.worker.Load().Execute(ctx, ref))
}

// ExecuteNext is Worker.ExecuteNext.
func (r *Replica) ExecuteNext(ctx context.Context) (*Status, error) {
	return statusOf(r.worker.Load().ExecuteNext(ctx))
}
