package acceptance

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

func (r *rig) statsNow() *dueq.Stats {
	r.t.Helper()
	stats, err := r.Stats(r.ctx)
	r.ok(err)
	return stats
}

func (r *rig) workerList() []dueq.WorkerStatus {
	r.t.Helper()
	workers, err := r.Workers(r.ctx)
	r.ok(err)
	return workers
}

func TestStatsCountEachTypeAndState(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		expect.Equal(r.t, "counts of an empty namespace", r.statsNow().Counts, dueq.Counts{})
		for i, state := range reachableStates {
			for j := range i + 1 {
				r.taskIn(state, dueq.Task{Type: "b", ShardKey: "abcde"[j:], Delay: time.Hour})
			}
		}
		r.enqueueSpread(7, dueq.Task{Type: "a", RunAt: time.Now().Add(-time.Hour)})
		r.enqueue(dueq.Task{Type: "a", RunAt: time.Now().Add(-3 * time.Hour), Priority: -1})
		r.ok(r.Delete(r.ctx, r.enqueue(dueq.Task{Type: "deleted"})))

		stats := r.statsNow()
		stats.OldestDue = stats.OldestDue.Round(time.Hour)
		for i := range stats.Types {
			stats.Types[i].OldestDue = stats.Types[i].OldestDue.Round(time.Hour)
		}
		wantList(r.t, "types", stats.Types,
			dueq.TypeStats{Type: "a", Counts: dueq.Counts{Waiting: 8, Due: 8, OldestDue: 3 * time.Hour}},
			dueq.TypeStats{Type: "b", Counts: dueq.Counts{Waiting: 1, Running: 2, Complete: 3, Failed: 4, Canceled: 5}})
		expect.Equal(r.t, "total", stats.Counts,
			dueq.Counts{Waiting: 9, Running: 2, Complete: 3, Failed: 4, Canceled: 5, Due: 8, OldestDue: 3 * time.Hour})
		expect.Equal(r.t, "a type without tasks", stats.Type("deleted"), dueq.TypeStats{Type: "deleted"})
	})
}

func TestStatsShowEveryOneOfManyTypes(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{Partitions: 2})
	tasks, types := make([]dueq.Task, 600), make([]string, 600)
	for i := range tasks {
		types[i] = fmt.Sprintf("type %04d", i)
		tasks[i].Type = types[i]
	}
	receipts, err := r.EnqueueMany(r.ctx, tasks)
	r.ok(err)
	stats := r.statsNow()
	expect.Equal(t, "types", len(stats.Types), len(types))
	for i, s := range stats.Types {
		expect.Equal(t, "type", s.Type, types[i])
		expect.Equal(t, "due", s.Due, 1)
	}

	// One worker must find its type behind all the types that nobody handles. A second worker then
	// handles all of those.
	last := r.enqueue(dueq.Task{Type: "last"})
	r.work(dueq.WorkerConfig{}, succeed, "last")
	r.await(last, dueq.Complete)
	r.work(dueq.WorkerConfig{Concurrency: 200}, succeed, types...)
	for _, receipt := range receipts {
		r.await(receipt.Ref, dueq.Complete)
	}
}

func TestStatsCountNoPausedTaskAsDue(t *testing.T) {
	each(t, func(r *rig) {
		r.enqueueN(2, dueq.Task{Type: "job", RunAt: time.Now().Add(-time.Hour)})
		r.ok(r.Pause(r.ctx, dueq.Scope{Type: "job"}))
		expect.Equal(r.t, "stats", r.statsNow().Type("job"), dueq.TypeStats{Type: "job", Counts: dueq.Counts{Waiting: 2}, Paused: true})
	})
}

func TestWorkersListsTheRunningWorkers(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		h, started := r.parking()
		w := r.worker(dueq.WorkerConfig{Concurrency: 2}, h, "b", "a")
		expect.Equal(r.t, "workers before Run", len(r.workerList()), 0)
		began := time.Now()
		stop := r.run(w)
		r.enqueueN(2, dueq.Task{Type: "a"})
		r.until("its slots show as filled", func() bool {
			workers := r.workerList()
			return len(workers) == 1 && workers[0].Running == 2
		})
		got := r.workerList()[0]
		host, _ := os.Hostname()
		wantList(r.t, "types", got.Types, "a", "b")
		if got.ID == "" || got.Host != host || got.PID != os.Getpid() || got.Concurrency != 2 ||
			got.StartedAt.Before(began) || got.SeenAt.Before(began.Truncate(time.Millisecond)) {
			r.t.Errorf("got %+v", got)
		}

		r.replica(r.server.URL(), dueq.Config{}).work(dueq.WorkerConfig{}, nil)
		r.until("a worker without handlers shows too", func() bool { return len(r.workerList()) == 2 })
		receive(r.t, started).finish <- nil
		receive(r.t, started).finish <- nil
		r.ok(stop())
		r.until("only the other is left", func() bool {
			workers := r.workerList()
			return len(workers) == 1 && workers[0].ID != got.ID
		})
	})
}
