package dueq

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// Stats counts a namespace's tasks.
type Stats struct {
	// Counts are those of all types together.
	Counts
	// Types has every type that has tasks, in the order of their names.
	Types []TypeStats
	// Paused has the scopes that are paused, also if only in part after a Pause or a Resume that failed.
	Paused []Scope
}

// Type returns the counts of one type, which are zero if it has no tasks.
func (s *Stats) Type(name string) TypeStats {
	if i := slices.IndexFunc(s.Types, func(t TypeStats) bool { return t.Type == name }); i >= 0 {
		return s.Types[i]
	}
	return TypeStats{Type: name}
}

// TypeStats counts the tasks of one type.
type TypeStats struct {
	Type string
	Counts
	// Paused says whether a pause covers the whole type.
	Paused bool
}

// Counts has the number of tasks in each state.
type Counts struct {
	Waiting, Blocked, Running, Complete, Failed, Canceled, Ignored int
	// Due is how many of the Waiting could start now.
	Due int
	// OldestDue is for how long the oldest of those has been due.
	OldestDue time.Duration
}

func (c *Counts) add(t *store.TypeStats) {
	c.Waiting += t.Counts[store.Waiting]
	c.Blocked += t.Counts[store.Blocked]
	c.Running += t.Counts[store.Running]
	c.Complete += t.Counts[store.Complete]
	c.Failed += t.Counts[store.Failed]
	c.Canceled += t.Counts[store.Canceled]
	c.Ignored += t.Counts[store.Ignored]
	c.Due += t.Due
	c.OldestDue = max(c.OldestDue, t.OldestDue)
}

// Stats counts the tasks of each type. Its cost grows with the types, not with the tasks.
func (q *Queue) Stats(ctx context.Context) (*Stats, error) {
	stored, err := q.store.Stats(ctx, "")
	if err != nil {
		return nil, errs.Wrap("stats", err)
	}
	stats := &Stats{Types: make([]TypeStats, len(stored.Types))}
	for i, t := range stored.Types {
		stats.Types[i] = TypeStats{Type: t.Type, Paused: t.Paused}
		stats.Types[i].add(t)
		stats.add(t)
	}
	for _, scope := range stored.Paused {
		stats.Paused = append(stats.Paused, Scope(scope))
	}
	return stats, nil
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

// workerPresence is what a worker stores of itself, as JSON.
type workerPresence struct {
	WorkerStatus
	// Format is the newest format that the worker knows. The first release stores none.
	Format int
}

// Workers returns the workers that are in Run, in the order of their IDs. One
// that has crashed is shown for up to 15 seconds more.
func (q *Queue) Workers(ctx context.Context) ([]WorkerStatus, error) {
	presences, err := q.presences(ctx)
	var workers []WorkerStatus
	for _, presence := range presences {
		workers = append(workers, presence.WorkerStatus)
	}
	return workers, errs.Wrap("workers", err)
}

func (q *Queue) presences(ctx context.Context) ([]workerPresence, error) {
	stored, err := q.store.Workers(ctx)
	var presences []workerPresence
	for _, presence := range stored {
		var w workerPresence
		if json.Unmarshal([]byte(presence.Text), &w) == nil {
			w.SeenAt = presence.ReadAt
			presences = append(presences, w)
		}
	}
	slices.SortFunc(presences, func(a, b workerPresence) int { return strings.Compare(a.ID, b.ID) })
	return presences, err
}
