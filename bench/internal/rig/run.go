// Package rig starts the servers and agents of a run, and takes its measurements.
package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// runLimit is the timeout of a run, in case a task is lost. asynq may need three minutes after a kill -9.
const runLimit = 4 * time.Minute

// WithLimit returns a context that ends a run which takes too long for its scale.
func WithLimit(ctx context.Context, scale float64) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, time.Duration(max(scale, 1)*float64(runLimit)))
}

// A Run owns the processes of one measurement. Like a test, it ends at its first
// error, so that the code that uses it reads as a list of steps.
type Run struct {
	ctx      context.Context
	program  string
	cleanups []func()
}

// A failure is the panic with which Check unwinds to Do.
type failure struct{ error }

// Do calls steps with a Run whose servers are the given program, and then stops
// whatever it has started. It returns the error that ended the Run, if one did.
func Do(ctx context.Context, program string, steps func(*Run)) (err error) {
	r := &Run{ctx: ctx, program: program}
	defer func() {
		for _, cleanup := range slices.Backward(r.cleanups) {
			cleanup()
		}
		switch p := recover().(type) {
		case nil:
		case failure:
			err = errors.Join(context.Cause(ctx), p.error)
		default:
			panic(p)
		}
	}()
	steps(r)
	return nil
}

// Check ends the Run if err is not nil. Only the goroutine of Do may call it.
func (r *Run) Check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Context ends when the Run is interrupted or out of time.
func (r *Run) Context() context.Context { return r.ctx }

// Cleanup registers f to be called when the Run ends.
func (r *Run) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

// Sleep waits for d. It ends the Run if the context ends first.
func (r *Run) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
		r.Check(r.ctx.Err())
	}
}

func (r *Run) await(what string, done func() bool) {
	for deadline := time.Now().Add(20 * time.Second); !done(); r.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Check(fmt.Errorf("gave up waiting for %s", what))
		}
	}
}

// MedianTime repeats an action, and returns the median of its times.
func MedianTime(count int, action func()) time.Duration {
	times := make([]time.Duration, count)
	for i := range times {
		began := time.Now()
		action()
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[count/2]
}
