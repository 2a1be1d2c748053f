package worker

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// maxRenewalTimeout limits the wait for the answer to one renewal.
const maxRenewalTimeout = 5 * time.Second

// A leaseManager renews a worker's leases, passes cancellations to their handlers, and
// abandons the handlers that do not stop.
//
// Each Worker owns one, which Run and Execute share. It has no goroutine of its own:
// a timer calls heartbeat for as long as there are leases.
type leaseManager struct {
	store *store.Store
	log   *slog.Logger
	ttl   time.Duration
	// hasStale spares the usual task the mutex. It is set while stale may have an entry.
	hasStale atomic.Bool

	mu     sync.Mutex        // guards the fields below, and some of each lease and Execution
	leases map[string]*lease // by token
	timer  *time.Timer       // nil while there are no leases
	// stale has the executions that have lost their leases, and whose handlers still run.
	stale map[taskID]*Execution
}

type taskID struct {
	partition int
	seq       string
}

func idOf(e *Execution) taskID { return taskID{e.Task.Partition, e.Task.Seq} }

func newLeaseManager(s *store.Store, log *slog.Logger, ttl time.Duration) *leaseManager {
	return &leaseManager{store: s, log: log, ttl: ttl, leases: map[string]*lease{}, stale: map[taskID]*Execution{}}
}

// heartbeatInterval is short enough for a lease to survive two failed renewals,
// and for a cancellation to arrive soon even if its pub/sub message was lost.
func (m *leaseManager) heartbeatInterval() time.Duration { return min(m.ttl/5, store.PollInterval) }

// isLate reports whether a claim has too little of its lease left to be renewed in time, as after an outage.
func (m *leaseManager) isLate(requested time.Time) bool { return time.Since(requested) >= m.ttl/2 }

// hold begins the lease on the tasks of a claim, and returns their executions.
// Their contexts derive from ctx, and their outcomes go to sink.
func (m *leaseManager) hold(ctx context.Context, sink outcomeSink, tasks []store.Task, requested time.Time) []*Execution {
	l := &lease{
		manager: m, sink: sink, parent: ctx, token: tasks[0].Token, began: time.Now(), renewed: requested,
		executions: make([]atomic.Pointer[Execution], len(tasks)),
	}
	l.remaining.Store(int32(len(tasks)))
	executions := make([]*Execution, len(tasks))
	for i := range tasks {
		executions[i] = newExecution(l, i, &tasks[i])
		l.executions[i].Store(executions[i])
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.leases[l.token] = l
	l.expiry = time.AfterFunc(store.SafeTTL(m.ttl, requested), l.expire)
	if m.timer == nil {
		m.timer = time.AfterFunc(m.heartbeatInterval(), m.heartbeat)
	}
	return executions
}

// drop stops renewing a lease.
func (m *leaseManager) drop(l *lease) {
	for _, shared := range l.timeouts {
		shared.stop()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	l.expiry.Stop()
	delete(m.leases, l.token)
}

// heldFor returns the leases whose outcomes go to a sink.
func (m *leaseManager) heldFor(sink outcomeSink) (leases []*lease) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.leases {
		if l.sink == sink {
			leases = append(leases, l)
		}
	}
	return leases
}

// heartbeat renews every lease, and abandons each handler that has ignored its context for a whole Lease.
func (m *leaseManager) heartbeat() {
	byPartition := map[int][]*Execution{}
	var unresponsive []*Execution

	m.mu.Lock()
	now := time.Now()
	for _, l := range m.leases {
		for e := range l.unstored {
			byPartition[e.Task.Partition] = append(byPartition[e.Task.Partition], e)
			switch {
			case e.ended.Load() || e.ctx.Err() == nil:
			case e.canceledSince.IsZero():
				e.canceledSince = now
			case now.Sub(e.canceledSince) >= m.ttl:
				unresponsive = append(unresponsive, e)
			}
		}
	}
	if len(m.leases) > 0 {
		m.timer.Reset(m.heartbeatInterval())
	} else {
		m.timer = nil
	}
	m.mu.Unlock()

	for _, e := range unresponsive {
		if e.end(errAbandoned, true) {
			m.log.Error("dueq: abandoned a handler that ignores its context", e.Task.LogArgs()...)
		}
	}
	// A partition that does not answer must not hold up the others.
	for _, executions := range byPartition {
		go m.renew(executions)
	}
}

// renew renews the leases of one partition's executions.
func (m *leaseManager) renew(executions []*Execution) {
	tasks := make([]*store.Task, len(executions))
	for i, e := range executions {
		tasks[i] = &e.Task
	}
	requested := time.Now()
	ctx, cancel := context.WithTimeout(m.store.Lifetime(), min(m.ttl, maxRenewalTimeout))
	defer cancel()
	// An error needs no report: the next heartbeat tries again, and a lease that runs out is logged.
	statuses, _ := m.store.Renew(ctx, tasks, m.ttl)

	for i, status := range statuses {
		e := executions[i]
		switch status {
		case store.Lost:
			m.markLost(e)
			continue
		case store.Stopping:
			e.cancel(errs.ErrCanceled)
		}
		m.extend(e.lease, requested)
	}
}

func (m *leaseManager) extend(l *lease, requested time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if requested.After(l.renewed) && l.remaining.Load() > 0 {
		l.renewed = requested
		l.expiry.Reset(store.SafeTTL(m.ttl, requested))
	}
}

// onNotice passes a cancellation to its handler, and ignores other notices.
func (m *leaseManager) onNotice(n store.Notice) {
	if n.Kind != store.CancelAsked {
		return
	}
	m.mu.Lock()
	l := m.leases[n.Token]
	m.mu.Unlock()
	if l == nil {
		return
	}
	for e := range l.unstored {
		if e.Task.Seq == n.Seq {
			e.cancel(errs.ErrCanceled)
		}
	}
}

// markLost stops a handler whose task may have another owner by now. Its execution is stale until it ends.
func (m *leaseManager) markLost(e *Execution) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// This comes before the check of ended, so that an execution which ends meanwhile takes the mutex in forgetStale.
	m.hasStale.Store(true)
	if _, known := m.stale[idOf(e)]; !known && !e.ended.Load() {
		m.stale[idOf(e)] = e
		m.log.Warn("dueq: the lease on a running task is lost", e.Task.LogArgs()...)
	}
	m.hasStale.Store(len(m.stale) > 0)
	e.cancel(errs.ErrLeaseLost)
}

// hasStaleExecution reports whether this worker still runs a stale execution of the same task.
func (m *leaseManager) hasStaleExecution(e *Execution) bool {
	if !m.hasStale.Load() {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	stale := m.stale[idOf(e)]
	return stale != nil && stale != e
}

// forgetStale is called for every execution that ends.
func (m *leaseManager) forgetStale(e *Execution) {
	if !m.hasStale.Load() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stale[idOf(e)] == e {
		delete(m.stale, idOf(e))
		m.hasStale.Store(len(m.stale) > 0)
	}
}
