package async

import (
	"context"
	"math"
	"sync"
	"time"
)

// Never is a wait that does not end.
const Never = time.Duration(math.MaxInt64)

// A Signal wakes one goroutine that receives from it. Raising it never blocks, and is
// not lost if none is receiving.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise wakes the receiver, now or at its next receive.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await waits until the Signal is raised, and reports false if ctx ends first.
func (s Signal) Await(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}

// An Alarm rings at the earliest of the times that it has been set to.
// Any goroutine may set it, and one receives from Rung.
type Alarm struct {
	Rung Signal

	mu    sync.Mutex // guards the fields below
	at    time.Time  // zero while it is not set
	timer *time.Timer
}

// NewAlarm returns an Alarm that is not set.
func NewAlarm() *Alarm {
	a := &Alarm{Rung: NewSignal()}
	a.timer = time.AfterFunc(Never, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.at = time.Time{}
		a.Rung.Raise()
	})
	a.timer.Stop()
	return a
}

// Set makes the Alarm ring after a wait, unless it is set to ring sooner.
func (a *Alarm) Set(wait time.Duration) {
	if wait == Never {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if at := time.Now().Add(wait); a.at.IsZero() || at.Before(a.at) {
		a.at = at
		a.timer.Reset(wait)
	}
}
