package compensate

import (
	"sync"
	"time"

	"github.com/dueq/dueq/internal/async"
)

const (
	// schedulesPerRound is how many schedules fire together.
	schedulesPerRound = 250
	// behindAfter is how long a schedule may wait for its turn before the process counts as behind.
	behindAfter = time.Second
)

// dueSchedules is a queue of the schedules that sweeps have handed to this process to fire. With it, a
// sweep never waits for a tick, and so a lost lease never does. It need not last: their timers fire again.
//
// One partition's compensation loop owns it, and shares it with the goroutines that fire.
type dueSchedules struct {
	// hasWork is raised when the queue is not empty.
	hasWork async.Signal

	mu     sync.Mutex // guards the fields below
	queue  []dueSchedule
	states map[string]firingState // of those that are queued or firing
}

type dueSchedule struct {
	name  string
	since time.Time
}

type firingState int

const (
	queued firingState = iota + 1
	firing
	// dueAgain has been handed out again while it was firing.
	dueAgain
)

func newDueSchedules() *dueSchedules {
	return &dueSchedules{hasWork: async.NewSignal(), states: map[string]firingState{}}
}

// add queues the schedules that are not queued yet.
func (d *dueSchedules) add(names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		switch d.states[name] {
		case queued, dueAgain:
		case firing:
			d.states[name] = dueAgain
		default:
			d.push(name)
		}
	}
}

func (d *dueSchedules) push(name string) {
	d.states[name], d.queue = queued, append(d.queue, dueSchedule{name, time.Now()})
	d.hasWork.Raise()
}

// take returns the schedules of the next round. The caller must pass them to finish.
func (d *dueSchedules) take() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	names := make([]string, min(len(d.queue), schedulesPerRound))
	for i := range names {
		names[i] = d.queue[i].name
		d.states[names[i]] = firing
	}
	if d.queue = d.queue[len(names):]; len(d.queue) > 0 {
		d.hasWork.Raise()
	}
	return names
}

func (d *dueSchedules) finish(names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		if d.states[name] == dueAgain {
			d.push(name)
		} else {
			delete(d.states, name)
		}
	}
}

// drop empties the queue. Time that passes in an outage is no delay of dueq's own.
func (d *dueSchedules) drop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.queue {
		delete(d.states, s.name)
	}
	d.queue = nil
}

func (d *dueSchedules) isEmpty() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.queue) == 0
}

// behind returns how long the first in the queue has waited, or 0 if that is not worth telling.
func (d *dueSchedules) behind() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.queue) == 0 || time.Since(d.queue[0].since) < behindAfter {
		return 0
	}
	return time.Since(d.queue[0].since)
}
