package worker

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// A lease is a worker's hold on the tasks of one claim. It lasts until all their outcomes are stored.
//
// A leaseManager owns it, and that manager's mutex guards renewed and expiry.
// The other fields are atomic, or do not change once the handlers have started.
type lease struct {
	manager *leaseManager
	sink    outcomeSink
	// parent is the context from which those of the handlers derive.
	parent context.Context
	token  string
	began  time.Time
	// executions has nil in place of each one whose outcome is stored,
	// so that one long task does not keep the others' payloads in memory.
	executions []atomic.Pointer[Execution]
	remaining  atomic.Int32
	timeouts   []sharedTimeout

	// renewed is when the latest successful claim or renewal was first sent.
	renewed time.Time
	expiry  *time.Timer
}

// A sharedTimeout lets the tasks of a lease that have the same Timeout share one timer.
type sharedTimeout struct {
	timeout time.Duration
	ctx     context.Context
	stop    context.CancelFunc
}

// withTimeout returns a context that ends with ErrTimeout once timeout has passed.
func (l *lease) withTimeout(timeout time.Duration) context.Context {
	if timeout == 0 || timeout == store.Forever {
		return l.parent
	}
	for _, shared := range slices.Backward(l.timeouts) {
		if shared.timeout == timeout {
			return shared.ctx
		}
	}
	ctx, stop := context.WithTimeoutCause(l.parent, timeout, errs.ErrTimeout)
	l.timeouts = append(l.timeouts, sharedTimeout{timeout, ctx, stop})
	return ctx
}

// unstored yields the executions whose outcomes are not stored.
func (l *lease) unstored(yield func(*Execution) bool) {
	for i := range l.executions {
		if e := l.executions[i].Load(); e != nil && !yield(e) {
			return
		}
	}
}

// release removes one execution, and ends the lease if that was the last.
func (l *lease) release(index int) {
	l.executions[index].Store(nil)
	if l.remaining.Add(-1) == 0 {
		l.manager.drop(l)
	}
}

// expire stops the handlers of a lease that has not been renewed in time.
func (l *lease) expire() {
	for e := range l.unstored {
		l.manager.markLost(e)
	}
}
