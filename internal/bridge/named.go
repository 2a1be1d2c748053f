package bridge

import (
	"context"

	"github.com/dueq/dueq/internal/store"
)

type namedKey struct{}

// WithNamedTasks returns a context under which RerunMany and the other bulk operations look
// only at the tasks named. It is how the dashboard acts on the rows that are ticked.
func WithNamedTasks(ctx context.Context, refs []store.Ref) context.Context {
	return context.WithValue(ctx, namedKey{}, refs)
}

// NamedTasks returns what WithNamedTasks was given, and whether it was called.
func NamedTasks(ctx context.Context) (refs []store.Ref, named bool) {
	refs, named = ctx.Value(namedKey{}).([]store.Ref)
	return refs, named
}
