package dueq

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// anyURL stands for tasks with a URL among the types, none of which is empty.
const anyURL = ""

// handlers is what has been given to a worker's Handle and Use.
type handlers struct {
	mu         sync.Mutex
	byType     map[string]*chain
	middleware []func(Handler) Handler
	built      atomic.Pointer[handlerSet] // nil after a change
}

// A handlerSet is a worker's handlers at one time, wrapped in its middleware.
type handlerSet struct {
	byType map[string]Handler
	urls   Handler
	types  []string
	// digest names the set of types, so that equal replicas share its copy in Redis.
	digest string
}

// A chain is a handler within its middleware. Each middleware wraps it once, since wrapping can
// make state, such as a semaphore. Later middleware goes inside the earlier, so each layer calls
// the next through a link that can be changed. The mutex of handlers guards it.
type chain struct {
	handler Handler
	layers  int
	// first leads to the outermost layer, and last to the handler.
	first, last *atomic.Pointer[Handler]
}

func newChain(handler Handler) *chain {
	link := linkTo(handler)
	return &chain{handler: handler, first: link, last: link}
}

func linkTo(handler Handler) *atomic.Pointer[Handler] {
	link := new(atomic.Pointer[Handler])
	link.Store(&handler)
	return link
}

// wrapped adds the middleware that the chain lacks, and returns its outermost layer.
func (c *chain) wrapped(middleware []func(Handler) Handler) Handler {
	for ; c.layers < len(middleware); c.layers++ {
		next := linkTo(c.handler)
		layer := middleware[c.layers](func(ctx context.Context, a *Attempt) error { return (*next.Load())(ctx, a) })
		c.last.Store(&layer)
		c.last = next
	}
	return *c.first.Load()
}

func (h *handlers) add(taskType string, handler Handler) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case handler == nil:
		return errs.Invalid("Handler", "it is nil")
	case h.byType[taskType] != nil:
		return errs.Invalid("Type", "it has a handler already")
	case h.byType == nil:
		h.byType = map[string]*chain{}
	}
	h.byType[taskType] = newChain(handler)
	h.built.Store(nil)
	return nil
}

func (h *handlers) use(middleware []func(Handler) Handler) {
	if slices.ContainsFunc(middleware, func(m func(Handler) Handler) bool { return m == nil }) {
		panic(errs.Wrap("use", errs.Invalid("middleware", "it is nil")))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.middleware = append(h.middleware, middleware...)
	h.built.Store(nil)
}

func (h *handlers) current() *handlerSet {
	if set := h.built.Load(); set != nil {
		return set
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if set := h.built.Load(); set != nil {
		return set
	}
	set := &handlerSet{byType: map[string]Handler{}}
	for taskType, c := range h.byType {
		set.byType[taskType] = c.wrapped(h.middleware)
	}
	set.urls = set.byType[anyURL]
	delete(set.byType, anyURL)
	set.types = slices.Sorted(maps.Keys(set.byType))
	set.digest = digest(set.types...)
	h.built.Store(set)
	return set
}

// of returns the handler of a claimed task. Redis offers only the types that the
// set names, so there is one unless its copy of the set is damaged.
func (s *handlerSet) of(t *store.Task) Handler {
	h := s.byType[t.Type]
	if t.URL {
		h = s.urls
	}
	if h != nil {
		return h
	}
	return func(context.Context, *Attempt) error { return Snooze(store.PollInterval) }
}
