package dueq

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/dueq/dueq/internal/convert"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/outcome"
	"github.com/dueq/dueq/internal/worker"
)

// Event is an attempt whose outcome has been stored.
type Event struct {
	Ref
	// Namespace is the Queue's, so that one Observe can serve several.
	Namespace string
	// Attempt is its number, counted from 1.
	Attempt int
	// State is the task's now: Waiting if it will run again.
	State State
	// Err is nil after a success. It matches ErrLeaseLost if the task was taken
	// back from a lost worker.
	Err error
	// Counted is false after a snooze or a hand-back at shutdown.
	Counted bool
	// Waited is from when the task was due until it started, and Ran from then on.
	Waited, Ran time.Duration
}

// observer adapts Config.Observe for the recorder. It returns nil if there is none.
func (q *Queue) observer() func(outcome.Stored) {
	if q.cfg.Observe == nil {
		return nil
	}
	return func(o outcome.Stored) {
		t := o.Task
		q.cfg.Observe(Event{
			Ref: Ref(t.Ref), Namespace: q.cfg.Namespace, Attempt: t.Attempts, State: stateOf(o.State), Err: o.Err,
			Counted: o.Counted(), Waited: max(t.Started.Sub(t.Due), 0), Ran: o.Ran,
		})
	}
}

// WorkerStatus is what a running Worker last said of itself, which it does every few seconds.
type WorkerStatus struct {
	ID       string
	Host     string
	PID      int
	Executor string
	// URLs says whether it takes tasks with a URL.
	URLs bool
	// Types are those that it handles.
	Types       []string
	Concurrency int
	// Running is how many of its slots are filled.
	Running int
	// Abandoned is how many of its handlers have ignored their contexts, were abandoned, and still
	// run. They are not in Running. Each beyond Concurrency takes a slot away.
	Abandoned int `json:",omitzero"`
	// Stalled says that abandoned handlers have taken all its slots. See [Worker.Stalled].
	Stalled bool `json:",omitzero"`
	// StartedAt is when its Run began, by its own clock.
	StartedAt time.Time
	// SeenAt is when it said so, by Redis's clock.
	SeenAt time.Time
}

// Workers returns the workers that are in Run, in the order of their IDs. One
// that has crashed is shown for up to 15 seconds more.
func (q *Queue) Workers(ctx context.Context) ([]WorkerStatus, error) {
	presences, err := worker.Presences(ctx, q.store)
	return convert.Slice(presences, func(p worker.Presence) WorkerStatus {
		return WorkerStatus{
			ID: p.ID, Host: p.Host, PID: p.PID, Executor: p.Executor, URLs: p.URLs, Types: p.Types, Concurrency: p.Concurrency,
			Running: p.Running, Abandoned: p.Abandoned, Stalled: p.Stalled, StartedAt: p.StartedAt, SeenAt: p.SeenAt,
		}
	}), errs.Wrap("workers", err)
}

// ServerStatus is what a Redis master says of itself. What it does not tell is zero.
type ServerStatus struct {
	// Addr is empty under Sentinel.
	Addr    string
	Version string
	// UsedMemory is in bytes.
	UsedMemory int64
	// Replicas is how many are connected to it.
	Replicas int
	// Settings are those that decide whether it keeps tasks, as CONFIG GET gives them:
	// maxmemory, maxmemory-policy, appendonly, appendfsync and save. The last two are
	// absent where CONFIG is not allowed.
	Settings map[string]string
}

// Servers returns the masters: one, except on a Cluster.
func (q *Queue) Servers(ctx context.Context) ([]ServerStatus, error) {
	servers, err := q.store.Servers(ctx, "appendfsync", "save")
	if err != nil {
		return nil, errs.Wrap("servers", err)
	}
	statuses := make([]ServerStatus, len(servers))
	for i, s := range servers {
		status := ServerStatus{Addr: s.Addr, Version: cmp.Or(s.Info["valkey_version"], s.Info["redis_version"]), Settings: s.Config}
		status.UsedMemory, _ = strconv.ParseInt(s.Info["used_memory"], 10, 64)
		status.Replicas, _ = strconv.Atoi(s.Info["connected_slaves"])
		for name, value := range map[string]string{
			"maxmemory":        s.Info["maxmemory"],
			"maxmemory-policy": s.Info["maxmemory_policy"],
			"appendonly":       map[string]string{"0": "no", "1": "yes"}[s.Info["aof_enabled"]],
		} {
			if value != "" {
				status.Settings[name] = value
			}
		}
		statuses[i] = status
	}
	return statuses, nil
}
