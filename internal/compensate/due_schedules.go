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

// dueSchedules is a queue of the schedules that sweeps have handed to this process to fire. With it, a worker's
// sweep never waits for a tick, and so a lost lease never does. It need not last: their timers fire again.
//
// One partition's sweeper owns it, and shares it with the goroutines that fire.
type dueSchedules struct {
	// hasWork is raised when the queue is not empty.
	hasWork async.Signal

	mu    sync.Mutex // guards the fields below
	queue []string
	// held has the schedules that are queued or firing.
	held map[string]*heldSchedule
}

type heldSchedule struct {
	since    time.Time
	isFiring bool
	// isDueAgain is set if a sweep has handed it out again while it was firing.
	isDueAgain bool
}

func newDueSchedules() *dueSchedules {
	return &dueSchedules{hasWork: async.NewSignal(), held: map[string]*heldSchedule{}}
}

// add queues the schedules that are not queued yet.
func (d *dueSchedules) add(names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		if s := d.held[name]; s != nil {
			s.isDueAgain = s.isFiring
		} else {
			d.push(name)
		}
	}
}

func (d *dueSchedules) push(name string) {
	d.held[name], d.queue = &heldSchedule{since: time.Now()}, append(d.queue, name)
	d.hasWork.Raise()
}

// take returns the schedules of the next round. The caller must pass them to finish.
func (d *dueSchedules) take() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	names := d.queue[:min(len(d.queue), schedulesPerRound)]
	for _, name := range names {
		d.held[name].isFiring = true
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
		if d.held[name].isDueAgain {
			d.push(name)
		} else {
			delete(d.held, name)
		}
	}
}

// drop empties the queue, and returns what it had.
func (d *dueSchedules) drop() (names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range d.queue {
		delete(d.held, name)
	}
	names, d.queue = d.queue, nil
	return names
}

// isIdle reports whether no schedule is queued or firing.
func (d *dueSchedules) isIdle() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.held) == 0
}

// behind returns the longest time for which a schedule has been queued or firing, or 0 if that is not worth telling.
func (d *dueSchedules) behind() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	var longest time.Duration
	now := time.Now()
	for _, s := range d.held {
		longest = max(longest, now.Sub(s.since))
	}
	if longest < behindAfter {
		return 0
	}
	return longest
}
