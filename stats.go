package dueq

import (
	"context"
	"slices"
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
	// Paused has the scopes that are paused. That includes a scope which a failed Pause or Resume
	// has left paused in only some partitions.
	Paused []Scope
	// PausedGroups has the groups that are paused, in the same sense, and in order.
	PausedGroups []string `json:",omitzero"`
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
	// Paused is set if a pause covers the whole type.
	Paused bool
}

// Counts has the number of tasks in each state.
type Counts struct {
	Waiting, Blocked, Running, Complete, Failed, Canceled, Ignored int
	// Due is how many of the Waiting tasks could start now, or as soon as their quotas have room.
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

// Stats counts the tasks of each type. Its cost grows with the types and the paused groups, not with the tasks.
func (q *Queue) Stats(ctx context.Context) (*Stats, error) {
	stored, err := q.store.Stats(ctx)
	if err != nil {
		return nil, errs.Wrap("stats", err)
	}
	stats := &Stats{Types: make([]TypeStats, len(stored.Types)), PausedGroups: stored.PausedGroups}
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

// Tally counts attempts by how they ended. Snoozes, hand-backs and attempts that
// left their task Canceled are not counted.
type Tally struct {
	// Completed counts the successes.
	Completed int
	// Retried counts the failures after which the task was to run again, and Failed the others.
	Retried, Failed int
}

func (t *Tally) add(other store.Tally) {
	t.Completed += other.Completed
	t.Retried += other.Retried
	t.Failed += other.Failed
}

// Activity is how attempts have ended lately, on all replicas together.
type Activity struct {
	// Start is when the first Tally of each list begins, by Redis's clock. Each Tally covers one
	// Step, and the last is still being counted.
	Start time.Time
	Step  time.Duration
	// Total has the tallies of all types together.
	Total []Tally
	// Types has a list as long as Total for each type that has been active.
	Types map[string][]Tally
}

// Activity returns the activity of the period of time that ends now. The steps are 10 seconds for a
// span of up to 10 minutes, a minute for up to 2 hours, and an hour for up to 7 days.
//
// It is meant for charts, and is not exact. A process reports its attempts once a second and when
// it closes its Queue, so some are lost in a crash, or if Redis takes over a second to answer.
func (q *Queue) Activity(ctx context.Context, span time.Duration) (*Activity, error) {
	if span <= 0 || span > store.LongestActivity {
		return nil, errs.Wrap("activity", errs.Invalid("span", "%v is not above 0 and at most %v", span, store.LongestActivity))
	}
	stored, err := q.store.Activity(ctx, span)
	if err != nil {
		return nil, errs.Wrap("activity", err)
	}
	steps := len(stored.Steps)
	a := &Activity{Start: stored.Start, Step: stored.Step, Total: make([]Tally, steps), Types: map[string][]Tally{}}
	for i, byType := range stored.Steps {
		for taskType, tally := range byType {
			if a.Types[taskType] == nil {
				a.Types[taskType] = make([]Tally, steps)
			}
			a.Types[taskType][i].add(*tally)
			a.Total[i].add(*tally)
		}
	}
	return a, nil
}
