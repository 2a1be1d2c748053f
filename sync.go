package dueq

import (
	"sync"
	"time"
)

// A signal wakes one goroutine. Raising it never blocks, and is not lost if the
// goroutine is busy.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// An alarm raises a signal at the earliest of the times that it has been set to.
type alarm struct {
	rung signal

	mu    sync.Mutex
	at    time.Time // zero while it is not set
	timer *time.Timer
}

func newAlarm() *alarm {
	a := &alarm{rung: newSignal()}
	a.timer = time.AfterFunc(Forever, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.at = time.Time{}
		a.rung.raise()
	})
	a.timer.Stop()
	return a
}

func (a *alarm) set(in time.Duration) {
	if in == Forever {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if at := time.Now().Add(in); a.at.IsZero() || at.Before(a.at) {
		a.at = at
		a.timer.Reset(in)
	}
}

// A throttle keeps a failure that goes on from flooding the log.
type throttle struct {
	mu   sync.Mutex
	last time.Time
}

func (t *throttle) allow() bool {
	const span = 10 * time.Second
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.last) < span {
		return false
	}
	t.last = time.Now()
	return true
}
