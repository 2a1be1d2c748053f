package replica

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq"
)

// Replica has the methods that a Request can call. A method that is named after one of Queue or Worker
// only converts the values that JSON cannot carry. Each Request runs in a goroutine of its own.
type Replica struct {
	queue  atomic.Pointer[dueq.Queue]
	worker atomic.Pointer[dueq.Worker]
	// started passes each attempt from its handler to NextAttempt.
	started chan *Attempt

	mu       sync.Mutex // guards the fields below
	handlers []*handler // by Attempt.Handle
	stopRun  func() error
	unlock   func() error
}

func newReplica() *Replica { return &Replica{started: make(chan *Attempt)} }

// Open opens the default namespace. After an error the replica keeps the Queue that it had.
func (r *Replica) Open(ctx context.Context, url string, partitions int) error {
	q, err := dueq.Open(ctx, url, dueq.Config{Partitions: partitions})
	if err == nil {
		r.queue.Store(q)
	}
	return err
}

// Enqueue is Queue.Enqueue.
func (r *Replica) Enqueue(ctx context.Context, t Task) (dueq.Receipt, error) {
	return r.queue.Load().Enqueue(ctx, t.task())
}

// EnqueueMany is Queue.EnqueueMany.
func (r *Replica) EnqueueMany(ctx context.Context, tasks []Task) ([]dueq.Receipt, error) {
	return r.queue.Load().EnqueueMany(ctx, tasksOf(tasks))
}

// Get is Queue.Get.
func (r *Replica) Get(ctx context.Context, ref dueq.Ref) (*Status, error) {
	return statusOf(r.queue.Load().Get(ctx, ref))
}

// Wait is Queue.Wait.
func (r *Replica) Wait(ctx context.Context, ref dueq.Ref) (*Status, error) {
	return statusOf(r.queue.Load().Wait(ctx, ref))
}

// List is Queue.List.
func (r *Replica) List(ctx context.Context, f dueq.Filter) ([]*Status, error) {
	return statusesOf(r.queue.Load().List(ctx, f))
}

// Dependants is Queue.Dependants.
func (r *Replica) Dependants(ctx context.Context, ref dueq.Ref) ([]*Status, error) {
	return statusesOf(r.queue.Load().Dependants(ctx, ref))
}

// SetSchedule is Queue.SetSchedule.
func (r *Replica) SetSchedule(ctx context.Context, s Schedule) error {
	zone, err := time.LoadLocation(s.Zone)
	must(err)
	return r.queue.Load().SetSchedule(ctx, dueq.Schedule{
		Name: s.Name, Cron: s.Cron, Location: zone, Tasks: tasksOf(s.Tasks), CatchUp: s.CatchUp,
	})
}

// Schedules is Queue.Schedules. It fails if this replica could not fire one of them.
func (r *Replica) Schedules(ctx context.Context) (all []Schedule, err error) {
	stored, err := r.queue.Load().Schedules(ctx)
	for _, s := range stored {
		if s.Err != nil {
			return nil, s.Err
		}
		schedule := Schedule{
			Name: s.Name, Cron: s.Cron, Zone: s.Location.String(), CatchUp: s.CatchUp, Paused: s.Paused, Last: s.Last, Next: s.Next,
		}
		tasks, err := json.Marshal(s.Tasks)
		must(err)
		must(json.Unmarshal(tasks, &schedule.Tasks))
		all = append(all, schedule)
	}
	return all, err
}

// Lock calls Queue.TryWithLock, and returns once it has the lock. The replica holds the lock until Unlock.
func (r *Replica) Lock(ctx context.Context, name string) error {
	held, release, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		done <- r.queue.Load().TryWithLock(ctx, name, func(context.Context) error {
			close(held)
			<-release
			return nil
		})
	}()
	select {
	case err := <-done:
		return err
	case <-held:
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unlock = func() error {
		close(release)
		return <-done
	}
	return nil
}

// Unlock releases the lock that Lock took last.
func (r *Replica) Unlock(context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unlock()
}
