// Package async has the small tools for waiting that the engine's packages share.
package async

import (
	"context"
	"time"
)

// Detach returns the result of fn, or ctx's error as soon as ctx ends. go-redis does not interrupt
// a read when its context is canceled, so fn may go on until the client's read timeout or its Close.
// If fn succeeds after Detach has returned, its value is passed to undo, which may be nil.
//
// A panic in fn, as from a client's hook, reaches the caller if that is still waiting.
func Detach[T any](ctx context.Context, fn func() (T, error), undo func(T)) (zero T, err error) {
	if ctx.Done() == nil {
		return fn()
	}
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	type result struct {
		value    T
		err      error
		panicked any
	}
	results := make(chan result)
	go func() {
		var r result
		defer func() {
			r.panicked = recover()
			select {
			case results <- r:
			case <-ctx.Done():
				if r.panicked != nil {
					panic(r.panicked)
				}
				if r.err == nil && undo != nil {
					undo(r.value)
				}
			}
		}()
		r.value, r.err = fn()
	}()
	select {
	case r := <-results:
		if r.panicked != nil {
			panic(r.panicked)
		}
		return r.value, r.err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// Sleep waits for d, or returns ctx's error if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
