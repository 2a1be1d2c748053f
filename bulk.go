package dueq

import (
	"context"
	"time"

	"github.com/dueq/dueq/internal/bulk"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/inspect"
	"github.com/dueq/dueq/internal/store"
)

// RerunMany is Rerun for the tasks that match a filter, in order of registration. A task that
// depends on another of them is Blocked until that has run again, and later ones may pass it.
// Tasks of different types or partitions that were registered together have no order.
//
// Like the other bulk operations, it works in small steps, and acts on a task only if it still
// matches at that instant. It skips tasks in the wrong state and tasks registered since it began,
// and returns how many it has changed, also after an error.
func (q *Queue) RerunMany(ctx context.Context, f Filter, opts RerunOptions) (int, error) {
	if err := opts.validate(); err != nil {
		return 0, errs.Wrap("rerun tasks", err)
	}
	return q.withFilter(ctx, "rerun tasks", f, func(ctx context.Context, s *store.Store, f inspect.Filter) (int, error) {
		return bulk.Rerun(ctx, s, f, bulk.RerunOptions(opts))
	})
}

// CancelMany is Cancel for the tasks that match a filter. See RerunMany.
//
// It lets none of them start. So it cancels a task only after those that wait for it, for its lane
// or for its slot. It releases the dependants that do not match at its end, in the order of the
// tasks that they depend on. A filter for Waiting tasks also takes the dependants that the call
// would release, if they match otherwise.
//
// If ctx ends, it takes up to 2 seconds more to release dependants, unless a Blocked task still matches.
// Then, and after another error or a crash, the same call does so when it is repeated, or else
// compensation a minute later.
func (q *Queue) CancelMany(ctx context.Context, f Filter) (int, error) {
	return q.withFilter(ctx, "cancel tasks", f, bulk.Cancel)
}

// DeleteMany is Delete for the tasks that match a filter. Like CancelMany, it lets none of them start.
func (q *Queue) DeleteMany(ctx context.Context, f Filter) (int, error) {
	return q.withFilter(ctx, "delete tasks", f, bulk.Delete)
}

// RunNowMany is RunNow for the tasks that match a filter. Those that are due already keep their
// places, and are counted too. The others follow them, in order of registration. To put all in
// that order, use RescheduleMany. See RerunMany.
func (q *Queue) RunNowMany(ctx context.Context, f Filter) (int, error) {
	return q.withFilter(ctx, "run tasks", f, bulk.RunNow)
}

// RescheduleMany is Reschedule for the tasks that match a filter, which then start in order of
// registration. Postponing the tasks of a lane lets none of them start. See RerunMany.
func (q *Queue) RescheduleMany(ctx context.Context, f Filter, at time.Time) (int, error) {
	if err := checkDue(at); err != nil {
		return 0, errs.Wrap("reschedule tasks", err)
	}
	return q.withFilter(ctx, "reschedule tasks", f, func(ctx context.Context, s *store.Store, f inspect.Filter) (int, error) {
		return bulk.Reschedule(ctx, s, f, at)
	})
}

// MarkCompleteMany is MarkComplete for the tasks that match a filter. Like CancelMany, it lets
// none of them start. But a filter for Waiting tasks leaves the dependants that it releases, which run.
func (q *Queue) MarkCompleteMany(ctx context.Context, f Filter) (int, error) {
	return q.withFilter(ctx, "complete tasks", f, bulk.MarkComplete)
}

// WithBulkReport returns a context under which RerunMany and the other bulk operations
// call report after each of their steps, with how many tasks they have changed so far.
func WithBulkReport(ctx context.Context, report func(changed int)) context.Context {
	return bulk.WithReport(ctx, report)
}
