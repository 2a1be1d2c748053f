package worker

import (
	"context"
	"maps"
	"slices"

	"github.com/dueq/dueq/internal/content"
	"github.com/dueq/dueq/internal/outcome"
	"github.com/dueq/dueq/internal/store"
)

// Handler runs one execution. It is an application's handler, inside its middleware.
type Handler func(context.Context, *Execution) error

// Handlers is a snapshot of a worker's handlers. It never changes.
type Handlers struct {
	byType map[string]Handler
	urls   Handler // nil if the worker takes no tasks with a URL
	// types are the keys of byType, sorted.
	types []string
	// digest names that set of types, so that replicas with the same set share one copy of it in Redis.
	digest string
}

func newHandlers(byType map[string]Handler, urls Handler) *Handlers {
	types := slices.Sorted(maps.Keys(byType))
	return &Handlers{byType: byType, urls: urls, types: types, digest: content.Digest(types...)}
}

func (h *Handlers) takesURLs() bool { return h.urls != nil }

func (h *Handlers) takesType(taskType string) bool { return h.byType[taskType] != nil }

func (h *Handlers) class(executor string) store.Class {
	return store.Class{Executor: executor, URLs: h.takesURLs(), TypesDigest: h.digest}
}

func (h *Handlers) takesQueue(q store.ReadyQueue, executor string) bool {
	if q.URL {
		return h.takesURLs()
	}
	return q.Executor == executor && h.takesType(q.Type)
}

// of returns the handler of a claimed task. Redis offers only the types in the set, so one can be
// missing only if Redis's copy of the set is damaged. The task is then snoozed.
func (h *Handlers) of(t *store.Task) Handler {
	handler := h.byType[t.Type]
	if t.URL {
		handler = h.urls
	}
	if handler != nil {
		return handler
	}
	return func(context.Context, *Execution) error { return outcome.Snooze(store.PollInterval) }
}
