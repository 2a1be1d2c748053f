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
	// loadInterval is how often tasks are registered. The embedded server spends far more on a
	// call than on a task, so the shop does things in batches.
	loadInterval = time.Second
	// initialLoad is how much load is registered at the start, so that no lane starts empty.
	initialLoad = 20 * time.Second
)

// A demand is a kind of event that recurs at random and registers tasks, such as an order.
type demand struct {
	// perMinute is how often the event happens, on average.
	perMinute float64
	// maxWaiting is how many tasks of one of the demand's types may wait before further events are
	// dropped. It keeps the backlog bounded, even if a visitor pauses the type.
	maxWaiting int
	// tasks returns the tasks of one event.
	tasks func() []dueq.Task
}

// addDemand adds a demand whose events each register one task.
func (s *shop) addDemand(perMinute float64, maxWaiting int, task func() dueq.Task) {
	s.demands = append(s.demands, demand{perMinute, maxWaiting, func() []dueq.Task { return []dueq.Task{task()} }})
}

// generateLoad registers the tasks of every demand at each loadInterval, until ctx ends.
func (s *shop) generateLoad(ctx context.Context) error {
	opened := time.Now()
	for period := initialLoad; ; period = loadInterval {
		stats, err := s.queue.Stats(ctx)
		if err != nil {
			return err
		}
		minutes := period.Minutes() * loadFactor(time.Since(opened))
		var tasks []dueq.Task
		for _, d := range s.demands {
			tasks = append(tasks, d.generate(minutes, stats)...)
		}
		if _, err := s.queue.EnqueueMany(ctx, tasks); err != nil {
			return err
		}
		if err := simulateWork(ctx, loadInterval); err != nil {
			return err
		}
	}
}

// generate returns the demand's tasks for the given minutes of average load.
func (d demand) generate(minutes float64, stats *dueq.Stats) (tasks []dueq.Task) {
	for earlier := range int(d.perMinute*minutes + rand.Float64()) {
		next := d.tasks()
		if slices.ContainsFunc(next, func(t dueq.Task) bool { return stats.Type(t.Type).Waiting+earlier >= d.maxWaiting }) {
			break
		}
		tasks = append(tasks, next...)
	}
	return tasks
}

// loadFactor returns how busy the shop is, from 0.2 to 1.8 times the average. It adds two waves
// with different periods, so that no two peaks look alike.
func loadFactor(open time.Duration) float64 {
	wave := func(period time.Duration) float64 { return math.Sin(2 * math.Pi * open.Seconds() / period.Seconds()) }
	return 1 + 0.5*wave(70*time.Second) + 0.3*wave(263*time.Second)
}
