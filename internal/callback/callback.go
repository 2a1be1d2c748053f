// Package callback calls the application's code so that a panic, a runtime.Goexit or a hang
// there cannot stop the caller.
//
// The compensation loop depends on this. It calls Prepare, the marshalers of a payload that
// Prepare sets, Observe and the Logger. Every replica runs the same loop on the same data,
// so one faulty callback would otherwise stop each replica in turn.
package callback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/async"
)

// timeout is how long a Guard waits for the application's code.
const timeout = 2 * time.Second

// The errors of this package are verb phrases. The caller puts the callback's name before them.
var (
	// ErrOverdue means that a call is still running, and that its caller has stopped waiting.
	ErrOverdue = errors.New("has not returned yet")
	errExited  = errors.New("called runtime.Goexit")
)

// Isolate calls f on a goroutine of its own. The channel receives nil once f has returned,
// or an error if f has panicked or ended the goroutine.
func Isolate(f func()) <-chan error {
	done := make(chan error, 1)
	go func() {
		err := errExited
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panicked: %v\n%s", p, debug.Stack())
			}
			done <- err
		}()
		f()
		err = nil
	}()
	return done
}

// A Watchdog limits how long a Guard waits for a call. The call arms it before it runs the
// application's code, and disarms it before dueq's own work, such as a call to Redis.
// The zero value sets no limit.
type Watchdog struct {
	timer   *time.Timer
	timeout time.Duration
}

// Arm starts the timeout, or starts it again.
func (w Watchdog) Arm() {
	if w.timer != nil {
		w.timer.Reset(w.timeout)
	}
}

// Disarm stops the timeout.
func (w Watchdog) Disarm() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

// A Guard makes isolated calls with a timeout. A call that exceeds it is overdue, and finishes
// in the background. The zero value is ready to use, and it is safe for concurrent use.
type Guard struct {
	mu      sync.Mutex     // guards the fields below
	overdue map[string]int // counts the overdue calls by key
	total   int            // counts them all
}

// Watch calls f, and waits until f ends, its Watchdog runs out or ctx ends. In the last two cases
// f is still running: the caller must not read what f writes, and onLateEnd is called with the
// result of Isolate once f has ended.
func (g *Guard) Watch(ctx context.Context, key string, f func(Watchdog), onLateEnd func(fault error)) error {
	g.mu.Lock()
	// Code that hangs once often hangs every time. Shortening the timeout keeps
	// the total wait for a thousand such calls to 15 seconds.
	w := Watchdog{time.NewTimer(async.Never), timeout / time.Duration(1+g.total)}
	g.mu.Unlock()
	defer w.Disarm()

	done := Isolate(func() { f(w) })
	select {
	case err := <-done:
		return err
	case <-w.timer.C:
	case <-ctx.Done():
	}
	g.countOverdue(key, 1)
	go func() {
		fault := <-done
		g.countOverdue(key, -1)
		onLateEnd(fault)
	}()
	return cmp.Or(ctx.Err(), ErrOverdue)
}

// Call is Watch, with the empty key, for a function that runs nothing but the application's code.
func (g *Guard) Call(f func()) error {
	return g.Watch(context.Background(), "", func(w Watchdog) {
		w.Arm()
		f()
	}, func(error) {})
}

// IsOverdue reports whether a call with the key is still running in the background.
func (g *Guard) IsOverdue(key string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.overdue[key] > 0
}

func (g *Guard) countOverdue(key string, n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.overdue == nil {
		g.overdue = map[string]int{}
	}
	g.total += n
	if g.overdue[key] += n; g.overdue[key] == 0 {
		delete(g.overdue, key)
	}
}
