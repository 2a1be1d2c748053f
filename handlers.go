package dueq

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dueq/dueq/internal/store"
)

// anyURL stands for tasks with a URL among the types, none of which is empty.
const anyURL = ""

// handlers is what has been given to a worker's Handle and Use.
type handlers struct {
	mu         sync.Mutex
	byType     map[string]Handler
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

func (h *handlers) add(taskType string, handler Handler) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case handler == nil:
		return invalid("Handler", "it is nil")
	case h.byType[taskType] != nil:
		return invalid("Type", "it has a handler already")
	case h.byType == nil:
		h.byType = map[string]Handler{}
	}
	h.byType[taskType] = handler
	h.built.Store(nil)
	return nil
}

func (h *handlers) use(middleware []func(Handler) Handler) {
	if slices.ContainsFunc(middleware, func(m func(Handler) Handler) bool { return m == nil }) {
		panic(failure("use", invalid("middleware", "it is nil")))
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
	for taskType, handler := range h.byType {
		for _, wrap := range slices.Backward(h.middleware) {
			handler = wrap(handler)
		}
		set.byType[taskType] = handler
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
