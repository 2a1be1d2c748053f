//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
)

type worker struct {
	role
	journal journal
	runs    atomic.Int64
}

// work runs every type of task until ctx ends.
func work(ctx context.Context, r role, j journal) error {
	w := &worker{role: r, journal: j}
	w.beat()
	go w.keepBeating(ctx, r.connect())
	q, err := r.open(w.observe)
	if err != nil {
		return err
	}
	defer q.Close()
	runner, err := dueq.NewWorker(q, dueq.WorkerConfig{Concurrency: 200, Lease: lease})
	if err != nil {
		return err
	}
	for _, taskType := range taskTypes {
		runner.Handle(taskType, w.handle)
	}
	return runner.Run(ctx)
}

func (w *worker) beat() { w.journal.write(history{Beats: []beat{{w.Name, now()}}}) }

func (w *worker) keepBeating(ctx context.Context, rdb redis.UniversalClient) {
	defer rdb.Close()
	for ; ctx.Err() == nil; time.Sleep(stall / 4) {
		pipe := rdb.Pipeline()
		for _, key := range w.PartitionKeys {
			pipe.Exists(ctx, key)
		}
		if _, err := pipe.Exec(ctx); err == nil {
			w.beat()
		}
	}
}

// handle ignores its context, so that it goes on to write after it has been replaced.
func (w *worker) handle(ctx context.Context, a *dueq.Attempt) error {
	s := start{
		Ref: a.Ref, Run: fmt.Sprint(w.life(), "/", w.runs.Add(1)), Worker: w.Name, Attempt: a.Number,
		IdempotencyKey: a.IdempotencyKey, At: now(), Due: instantOf(a.Due), Tick: instantOf(a.Tick),
	}
	if err := errors.Join(a.DecodeAll(&s.Jobs), a.SetResult(s.Run)); err != nil {
		exit(err)
	}
	w.journal.write(history{Starts: []start{s}})

	j := s.Jobs[0]
	time.Sleep(j.Work)
	if j.Work > 3*time.Millisecond {
		if sent := now(); a.Checkpoint(context.WithoutCancel(ctx), s.Run) == nil {
			w.journal.write(history{Checkpoints: []checkpoint{{s.Run, span{sent, now()}}}})
		}
	}
	failed := a.Number <= j.Failures
	w.journal.write(history{Returns: []handlerEnd{{s.Run, now(), failed}}})
	if failed {
		return errors.New(plannedFailure + s.Run)
	}
	return nil
}

func (w *worker) observe(e dueq.Event) {
	seen := event{Ref: e.Ref, Worker: w.Name, Attempt: e.Attempt, State: e.State, Counted: e.Counted, At: now()}
	if e.Err != nil {
		seen.Error = e.Err.Error()
	}
	w.journal.write(history{Events: []event{seen}})
}
