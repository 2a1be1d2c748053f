package store

import "context"

// Detach returns what fn does, or ctx's error as soon as ctx ends. go-redis does
// not interrupt a read for a canceled context, so fn may outlive the call, until
// the client's read timeout or its Close. A panic in fn, as from a client's hook, reaches
// the caller if that is still waiting.
func Detach[T any](ctx context.Context, fn func() (T, error)) (T, error) { return detach(ctx, fn, nil) }

// detach is Detach that passes a value which comes too late to undo, unless that is nil.
func detach[T any](ctx context.Context, fn func() (T, error), undo func(T)) (zero T, err error) {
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
