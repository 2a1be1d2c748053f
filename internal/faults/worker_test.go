//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/store"
	engine "github.com/dueq/dueq/internal/worker"
)

type worker struct {
	role
	journal  journal
	queue    *dueq.Queue
	database *database
	runs     atomic.Int64
}

// work runs every type of task until ctx ends.
func work(ctx context.Context, r role, j journal) error {
	w := &worker{role: r, journal: j}
	rdb := r.connect()
	defer rdb.Close()
	for partition := range r.PartitionKeys {
		w.ping(partition)
		go w.pingLoop(ctx, rdb, partition)
	}
	q, err := r.open(w.observe)
	if err != nil {
		return err
	}
	defer q.Close()
	w.queue = q
	if w.database, err = openDatabase(q, r.Postgres, nil); err != nil {
		return err
	}
	defer w.database.db.Close()
	warmUp(rdb)
	consumer, err := dueq.NewWorker(q, dueq.WorkerConfig{Concurrency: 200, Lease: lease})
	if err != nil {
		return err
	}
	for _, taskType := range taskTypes {
		consumer.Handle(taskType, w.handle)
	}
	return consumer.Run(ctx)
}

// warmUp renews a claim that does not exist. A script's source is assembled at its first use. Under the race
// detector, that can cost a starved worker its first lease without leaving a gap in its pings.
func warmUp(rdb redis.UniversalClient) {
	ctx := context.Background()
	if s, err := store.Open(ctx, rdb, store.Config{Namespace: namespace, MustExist: true}); err == nil {
		_, _ = s.Renew(ctx, []*store.Task{{Record: &store.Record{Token: "none"}, Seq: "00000000000000"}}, lease)
		s.Close()
	}
}

func (w *worker) ping(partition int) {
	w.journal.write(history{Pings: []ping{{w.Name, partition, now()}}})
}

// pingLoop pings only one partition, so that a dead master does not look like a stall in the others.
func (w *worker) pingLoop(ctx context.Context, rdb redis.UniversalClient, partition int) {
	for ; ctx.Err() == nil; time.Sleep(stall / 4) {
		if rdb.Exists(ctx, w.PartitionKeys[partition]).Err() == nil {
			w.ping(partition)
		}
	}
}

// handle ignores its context, so that it goes on writing after its lease has been taken over.
func (w *worker) handle(ctx context.Context, a *dueq.Attempt) error {
	s := start{
		Ref: a.Ref, Run: fmt.Sprint(w.life(), "/", w.runs.Add(1)), Worker: w.Name, Attempt: a.Number,
		IdempotencyKey: a.IdempotencyKey, At: now(), Due: instantOf(a.Due), Tick: instantOf(a.Tick), Created: instantOf(a.CreatedAt),
		Waited: waited(a),
	}
	var err error
	if a.Type == undo {
		// A follow-up's payload is no job.
		s.Jobs = []job{{}}
	} else {
		err = a.DecodeAll(&s.Jobs)
	}
	// Nobody could read a fleeting task's result, and outcomes without a result need testing too.
	if err == nil && a.Type != fleeting {
		err = a.SetResult(s.Run)
	}
	if err != nil {
		exit(err)
	}
	w.journal.write(history{Starts: []start{s}})

	j := s.Jobs[0]
	time.Sleep(j.Work)
	if j.Transaction != 0 {
		w.database.book(a.IdempotencyKey)
	}
	if j.Work > 3*time.Millisecond {
		if sent := now(); a.Checkpoint(context.WithoutCancel(ctx), s.Run) == nil {
			w.journal.write(history{Checkpoints: []checkpoint{{s.Run, interval{sent, now()}}}})
		}
	}
	if err = (execution{w, a, s.Run, j}).perform(context.WithoutCancel(ctx)); err != nil {
		// The name comes first, since a Redis that is short of memory keeps only the beginning of an error.
		err = fmt.Errorf("%s: %w", plannedFailure+s.Run, err)
	} else if a.Number <= j.Failures {
		err = errors.New(plannedFailure + s.Run)
	}
	w.journal.write(history{Returns: []handlerEnd{{s.Run, now(), err != nil}}})
	return err
}

// waited returns the Waited of an attempt's Event, which tells apart two runs with one number. The API shows
// a handler no time of its claim, so this reads it from the Attempt's private field.
func waited(a *dueq.Attempt) time.Duration {
	execution := (*engine.Execution)(reflect.ValueOf(a).Elem().FieldByName("execution").UnsafePointer())
	return max(execution.Task.Started.Sub(a.Due), 0)
}

func (w *worker) observe(e dueq.Event) {
	seen := event{Ref: e.Ref, Worker: w.Name, Attempt: e.Attempt, State: e.State, Counted: e.Counted, At: now(), Waited: e.Waited}
	if e.Err != nil {
		seen.Error = e.Err.Error()
	}
	w.journal.write(history{Events: []event{seen}})
}
