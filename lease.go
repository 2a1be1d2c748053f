package dueq

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// safeSpan returns how much longer a lease can be relied on. It counts from when
// the request was first sent, and leaves a tenth for a handler to stop in.
func safeSpan(span time.Duration, asked time.Time) time.Duration {
	return span - span/10 - time.Since(asked)
}

// A lease is a worker's hold on the tasks of one claim. It lasts until the
// outcomes of all of them are stored.
type lease struct {
	keeper *keeper
	host   host
	parent context.Context // of its handlers' contexts
	token  string
	began  time.Time
	// executions has nil for each whose outcome is stored, so that one long task
	// does not keep the others' payloads in memory.
	executions []atomic.Pointer[execution]
	unstored   atomic.Int32
	deadlines  []deadline

	renewed time.Time // guarded by the keeper's mutex
	expiry  *time.Timer
}

// A deadline is the context of a lease's tasks that have one Timeout, which share its timer.
type deadline struct {
	context.Context
	timeout time.Duration
	stop    context.CancelFunc
}

// within returns the context from which that of a task with a timeout derives.
func (l *lease) within(timeout time.Duration) context.Context {
	if timeout == 0 || timeout == Forever {
		return l.parent
	}
	for _, d := range slices.Backward(l.deadlines) {
		if d.timeout == timeout {
			return d.Context
		}
	}
	ctx, stop := context.WithTimeoutCause(l.parent, timeout, ErrTimeout)
	l.deadlines = append(l.deadlines, deadline{ctx, timeout, stop})
	return ctx
}

// open yields the executions whose outcomes are not stored.
func (l *lease) open(yield func(*execution) bool) {
	for i := range l.executions {
		if e := l.executions[i].Load(); e != nil && !yield(e) {
			return
		}
	}
}

func (l *lease) expire() {
	for e := range l.open {
		l.keeper.lose(e)
	}
}

// A keeper renews a worker's leases, brings cancellations to their handlers, and
// abandons those that do not stop. It has no goroutine while there are no leases.
type keeper struct {
	queue *Queue
	span  time.Duration

	mu     sync.Mutex
	leases map[string]*lease // by token
	round  *time.Timer       // nil while there are no leases
	// stragglers are handlers that have lost their tasks and not yet returned.
	stragglers     map[taskID]*execution
	haveStragglers atomic.Bool
}

type taskID struct {
	partition int
	seq       string
}

func newKeeper(q *Queue, span time.Duration) *keeper {
	return &keeper{queue: q, span: span, leases: map[string]*lease{}, stragglers: map[taskID]*execution{}}
}

// interval is short enough for a lease to survive two failed renewals, and for
// a cancellation whose message was lost to arrive soon.
func (k *keeper) interval() time.Duration { return min(k.span/5, store.PollInterval) }

// fresh says whether a claim that was asked for at a time has enough of its lease
// left to be renewed in time. After an outage, it may not.
func (k *keeper) fresh(asked time.Time) bool { return time.Since(asked) < k.span/2 }

// hold begins the lease on the tasks of a claim, and returns their executions.
func (k *keeper) hold(ctx context.Context, h host, tasks []store.Task, asked time.Time) []*execution {
	l := &lease{
		keeper: k, host: h, parent: ctx, token: tasks[0].Token, began: time.Now(), renewed: asked,
		executions: make([]atomic.Pointer[execution], len(tasks)),
	}
	l.unstored.Store(int32(len(tasks)))
	executions := make([]*execution, len(tasks))
	for i := range tasks {
		executions[i] = newExecution(l, i, &tasks[i])
		l.executions[i].Store(executions[i])
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	k.leases[l.token] = l
	l.expiry = time.AfterFunc(safeSpan(k.span, asked), l.expire)
	if k.round == nil {
		k.round = time.AfterFunc(k.interval(), k.makeRound)
	}
	return executions
}

func (k *keeper) drop(l *lease) {
	for _, d := range l.deadlines {
		d.stop()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	l.expiry.Stop()
	delete(k.leases, l.token)
}

// hosted returns the leases of one host.
func (k *keeper) hosted(h host) (leases []*lease) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, l := range k.leases {
		if l.host == h {
			leases = append(leases, l)
		}
	}
	return leases
}

func (k *keeper) makeRound() {
	byPartition := map[int][]*execution{}
	var ignoring []*execution

	k.mu.Lock()
	now := time.Now()
	for _, l := range k.leases {
		for e := range l.open {
			byPartition[e.task.Partition] = append(byPartition[e.task.Partition], e)
			switch {
			case e.over.Load() || e.ctx.Err() == nil:
			case e.windingDown.IsZero():
				e.windingDown = now
			case now.Sub(e.windingDown) >= k.span:
				ignoring = append(ignoring, e)
			}
		}
	}
	if len(k.leases) > 0 {
		k.round.Reset(k.interval())
	} else {
		k.round = nil
	}
	k.mu.Unlock()

	for _, e := range ignoring {
		if e.end(errAbandoned, true) {
			k.queue.log.Error("dueq: abandoned a handler that ignores its context", logTask(e.task)...)
		}
	}
	// A partition that does not answer must not hold up the others.
	for _, executions := range byPartition {
		go k.renew(executions)
	}
}

func (k *keeper) renew(executions []*execution) {
	tasks := make([]*store.Task, len(executions))
	for i, e := range executions {
		tasks[i] = e.task
	}
	asked := time.Now()
	ctx, cancel := context.WithTimeout(k.queue.store.Lifetime(), min(k.span, 5*time.Second))
	defer cancel()
	// A failure needs no report: the next round tries again, and a lease that runs out is logged.
	standings, _ := k.queue.store.Renew(ctx, tasks, k.span)

	for i, standing := range standings {
		e := executions[i]
		switch standing {
		case store.Lost:
			k.lose(e)
			continue
		case store.Stopping:
			e.cancel(ErrCanceled)
		}
		k.extend(e.lease, asked)
	}
}

func (k *keeper) extend(l *lease, asked time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if asked.After(l.renewed) && l.unstored.Load() > 0 {
		l.renewed = asked
		l.expiry.Reset(safeSpan(k.span, asked))
	}
}

// hear brings a cancellation to its handler.
func (k *keeper) hear(n store.Notice) {
	if n.Kind != store.CancelAsked {
		return
	}
	k.mu.Lock()
	l := k.leases[n.Token]
	k.mu.Unlock()
	if l == nil {
		return
	}
	for e := range l.open {
		if e.task.Seq == n.Seq {
			e.cancel(ErrCanceled)
		}
	}
}

// lose stops a handler whose task may have another owner by now.
func (k *keeper) lose(e *execution) {
	k.mu.Lock()
	defer k.mu.Unlock()
	id := taskID{e.task.Partition, e.task.Seq}
	k.haveStragglers.Store(true)
	if _, known := k.stragglers[id]; !known && !e.over.Load() {
		k.stragglers[id] = e
		k.queue.log.Warn("dueq: the lease on a running task is lost", logTask(e.task)...)
	}
	k.haveStragglers.Store(len(k.stragglers) > 0)
	e.cancel(ErrLeaseLost)
}

// hasStraggler says whether an earlier handler of the same task is still winding down.
func (k *keeper) hasStraggler(e *execution) bool {
	if !k.haveStragglers.Load() {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	straggler := k.stragglers[taskID{e.task.Partition, e.task.Seq}]
	return straggler != nil && straggler != e
}

func (k *keeper) dropStraggler(e *execution) {
	if !k.haveStragglers.Load() {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	id := taskID{e.task.Partition, e.task.Seq}
	if k.stragglers[id] == e {
		delete(k.stragglers, id)
		k.haveStragglers.Store(len(k.stragglers) > 0)
	}
}
