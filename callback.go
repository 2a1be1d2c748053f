package dueq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"time"
)

// The compensation loop calls the application's code: Prepare, the marshalers of a payload
// that Prepare sets, Observe and the Logger. Every replica runs the same loop on the same
// data, so code that panics, ends its goroutine or hangs there would stop each in turn.

// callbackPatience is how long a caller waits for the application's code before it goes on.
const callbackPatience = 2 * time.Second

var (
	errCallbackExited  = errors.New("called runtime.Goexit")
	errCallbackOverdue = errors.New("has not returned yet")
)

// isolate calls f on a goroutine of its own. The channel receives nil once f has returned,
// or an error if it has panicked or ended the goroutine.
func isolate(f func()) <-chan error {
	done := make(chan error, 1)
	go func() {
		err := errCallbackExited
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

// A watchdog limits the wait for an isolated call. The call arms it before the
// application's code, and disarms it before work of its own, such as a call to Redis.
// The zero value sets no limit.
type watchdog struct {
	timer    *time.Timer
	patience time.Duration
}

func (w watchdog) arm() {
	if w.timer != nil {
		w.timer.Reset(w.patience)
	}
}

func (w watchdog) disarm() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

// A callGuard makes isolated calls, and leaves those that are overdue to finish in the
// background. Its zero value is ready to use, and it is safe for concurrent use.
type callGuard struct {
	mu sync.Mutex
	// overdue counts those calls by their keys, and total counts them all.
	overdue map[string]int
	total   int
}

// watch calls f, and waits until it ends, its watchdog runs out or ctx ends. After an error the
// caller must not read what f writes, since f may still be running. If it is, late hears how it ends.
func (g *callGuard) watch(ctx context.Context, key string, f func(watchdog), late func(fault error)) error {
	g.mu.Lock()
	// Code that hangs once often hangs every time. This keeps the wait for a thousand such calls to 15 seconds.
	w := watchdog{time.NewTimer(Forever), callbackPatience / time.Duration(1+g.total)}
	g.mu.Unlock()
	defer w.disarm()

	done := isolate(func() { f(w) })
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
		late(fault)
	}()
	return cmp.Or(ctx.Err(), errCallbackOverdue)
}

// call is watch for a function that is all the application's code.
func (g *callGuard) call(f func()) error {
	return g.watch(context.Background(), "", func(w watchdog) {
		w.arm()
		f()
	}, func(error) {})
}

func (g *callGuard) countOverdue(key string, n int) {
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

// isOverdue reports whether a call with a key is still running in the background.
func (g *callGuard) isOverdue(key string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.overdue[key] > 0
}

// guardLogger returns a logger that passes its records to another, and survives that one's faults.
func guardLogger(log *slog.Logger) *slog.Logger {
	return slog.New(guardedHandler{log.Handler(), &callGuard{}})
}

type guardedHandler struct {
	inner slog.Handler
	guard *callGuard
}

// Enabled leaves the decision to Handle, which asks the inner handler under the guard.
func (h guardedHandler) Enabled(context.Context, slog.Level) bool { return true }

// Handle drops the record while the inner handler hangs, since each would leave a goroutine behind.
func (h guardedHandler) Handle(ctx context.Context, record slog.Record) error {
	if h.guard.isOverdue("") {
		return errCallbackOverdue
	}
	passed := record.Clone()
	err := h.guard.call(func() {
		if h.inner.Enabled(ctx, passed.Level) {
			_ = h.inner.Handle(ctx, passed) // A Logger ignores this error too.
		}
	})
	// A handler that hangs may be waiting for standard error itself.
	if err == nil || errors.Is(err, errCallbackOverdue) {
		return err
	}
	record.Add("logger_error", "Config.Logger "+err.Error())
	return slog.NewTextHandler(os.Stderr, nil).Handle(ctx, record)
}

func (h guardedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return guardedHandler{h.inner.WithAttrs(attrs), h.guard}
}

func (h guardedHandler) WithGroup(name string) slog.Handler {
	return guardedHandler{h.inner.WithGroup(name), h.guard}
}
