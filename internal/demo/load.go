package demo

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/dueq/dueq"
)

const (
	// beat is how often tasks are registered. The embedded server spends far more on a
	// call than on a task, so the shop does things in batches.
	beat = time.Second
	// opening is how much trade has gathered when the shop opens, so that no lane starts empty.
	opening = 20 * time.Second
)

// A demand is something that keeps happening to the shop.
type demand struct {
	// perMinute is how often it happens, on average.
	perMinute float64
	// backlog is how many tasks of one of its types may wait before the shop turns it
	// away, so that nothing grows without end, even if a visitor pauses the type.
	backlog int
	// tasks returns those that one occurrence leads to.
	tasks func() []dueq.Task
}

// expect adds a demand for single tasks.
func (s *shop) expect(perMinute float64, backlog int, task func() dueq.Task) {
	s.demands = append(s.demands, demand{perMinute, backlog, func() []dueq.Task { return []dueq.Task{task()} }})
}

// trade registers what is in demand at every beat, until ctx ends.
func (s *shop) trade(ctx context.Context) error {
	opened := time.Now()
	for period := opening; ; period = beat {
		stats, err := s.queue.Stats(ctx)
		if err != nil {
			return err
		}
		minutes := period.Minutes() * tide(time.Since(opened))
		var tasks []dueq.Task
		for _, d := range s.demands {
			tasks = append(tasks, d.over(minutes, stats)...)
		}
		if _, err := s.queue.EnqueueMany(ctx, tasks); err != nil {
			return err
		}
		if err := work(ctx, beat); err != nil {
			return err
		}
	}
}

// over returns the tasks that the demand leads to in so many minutes of average trade.
func (d demand) over(minutes float64, stats *dueq.Stats) (tasks []dueq.Task) {
	for earlier := range int(d.perMinute*minutes + rand.Float64()) {
		next := d.tasks()
		if slices.ContainsFunc(next, func(t dueq.Task) bool { return stats.Type(t.Type).Waiting+earlier >= d.backlog }) {
			break
		}
		tasks = append(tasks, next...)
	}
	return tasks
}

// tide is how busy the shop is, from 0.2 to 1.8 times the average. Its two waves drift
// against each other, so that no two rushes look alike.
func tide(open time.Duration) float64 {
	wave := func(period time.Duration) float64 { return math.Sin(2 * math.Pi * open.Seconds() / period.Seconds()) }
	return 1 + 0.5*wave(70*time.Second) + 0.3*wave(263*time.Second)
}
