package worker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dueq/dueq/internal/errs"
)

// AnyURL stands for all tasks with a URL in Registry.Add. No task type is empty.
const AnyURL = ""

// A Registry holds the handlers and the middleware that an application has given to a worker.
// H is dueq.Handler and A is *dueq.Attempt, which this package cannot import.
//
// A dueq.Worker owns it. It is safe for concurrent use.
type Registry[H ~func(context.Context, A) error, A any] struct {
	newAttempt func(*Execution) A
	// snapshot is read without the mutex. It is nil after a change.
	snapshot atomic.Pointer[Handlers]

	mu         sync.Mutex // guards the fields below, and each chain
	chains     map[string]*chain[H, A]
	middleware []func(H) H
}

// NewRegistry returns an empty Registry. newAttempt makes the argument of a handler.
func NewRegistry[H ~func(context.Context, A) error, A any](newAttempt func(*Execution) A) *Registry[H, A] {
	return &Registry[H, A]{newAttempt: newAttempt, chains: map[string]*chain[H, A]{}}
}

// Add sets the handler of a task type, or of AnyURL.
func (r *Registry[H, A]) Add(taskType string, handler H) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case handler == nil:
		return errs.Invalid("Handler", "it is nil")
	case r.chains[taskType] != nil:
		return errs.Invalid("Type", "it has a handler already")
	}
	link := newLink(handler)
	r.chains[taskType] = &chain[H, A]{handler: handler, outermost: link, innermost: link}
	r.snapshot.Store(nil)
	return nil
}

// Use adds middleware, inside any that was added before.
func (r *Registry[H, A]) Use(middleware []func(H) H) error {
	if slices.ContainsFunc(middleware, func(m func(H) H) bool { return m == nil }) {
		return errs.Invalid("middleware", "it is nil")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.middleware = append(r.middleware, middleware...)
	r.snapshot.Store(nil)
	return nil
}

// Snapshot returns the current handlers, each inside the middleware.
func (r *Registry[H, A]) Snapshot() *Handlers {
	if snapshot := r.snapshot.Load(); snapshot != nil {
		return snapshot
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if snapshot := r.snapshot.Load(); snapshot != nil {
		return snapshot
	}
	byType := map[string]Handler{}
	for taskType, c := range r.chains {
		handler := c.wrap(r.middleware)
		byType[taskType] = func(ctx context.Context, e *Execution) error { return handler(ctx, r.newAttempt(e)) }
	}
	urls := byType[AnyURL]
	delete(byType, AnyURL)
	snapshot := newHandlers(byType, urls)
	r.snapshot.Store(snapshot)
	return snapshot
}

// A chain is one handler inside its layers of middleware.
//
// Each middleware is applied only once, since applying it can create state, such as a semaphore.
// Yet later middleware must go inside the earlier. So each layer calls the next through a link,
// and the innermost link can be pointed at a new layer.
type chain[H ~func(context.Context, A) error, A any] struct {
	handler H
	layers  int
	// outermost points to the first layer, and innermost to the handler.
	outermost, innermost *atomic.Pointer[H]
}

// wrap applies the middleware that the chain does not have yet, and returns its outermost layer.
func (c *chain[H, A]) wrap(middleware []func(H) H) H {
	for ; c.layers < len(middleware); c.layers++ {
		next := newLink(c.handler)
		layer := middleware[c.layers](func(ctx context.Context, attempt A) error { return (*next.Load())(ctx, attempt) })
		c.innermost.Store(&layer)
		c.innermost = next
	}
	return *c.outermost.Load()
}

func newLink[H any](handler H) *atomic.Pointer[H] {
	link := new(atomic.Pointer[H])
	link.Store(&handler)
	return link
}
