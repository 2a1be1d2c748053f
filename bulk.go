package dueq

import (
	"context"
	"time"

	"github.com/dueq/dueq/internal/bulk"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/inspect"
	"github.com/dueq/dueq/internal/store"
)

// RerunMany is like Rerun, for every task that matches a filter, in order of registration. A task that
// depends on another of them is Blocked until that one has run again, and later tasks may pass it.
// Tasks that were registered together have no order if they differ in type or partition.
//
// Like the other bulk operations, it works in small steps, and acts on a task only if the task
// still matches at that instant. It skips tasks in the wrong state, and tasks that were registered
// after it began. It returns how many tasks it has changed, also after an error.
func (q *Queue) RerunMany(ctx context.Context, f Filter, opts RerunOptions) (int, error) {
	if err := opts.validate(); err != nil {
		return 0, errs.Wrap("rerun tasks", err)
	}
	return q.withFilter(ctx, "rerun tasks", f, func(ctx context.Context, s *store.Store, f inspect.Filter) (int, error) {
		return bulk.Rerun(ctx, s, f, bulk.RerunOptions(opts))
	})
}

// CancelMany is like Cancel, for every task that matches a filter. See RerunMany for what all bulk
// operations have in common.
//
// Canceling one task never lets another matching task start. To ensure that, it cancels a task only
// after the tasks that wait for it, for its lane or for its slot. Dependants that do not match are
// released at the end of the call, in the order of the tasks that they depend on. With a filter for
// Waiting tasks, it also cancels the dependants that it would otherwise release, if they match the
// rest of the filter.
//
// If ctx ends, it spends up to 2 more seconds releasing dependants, unless a Blocked task still
// matches. In that case, or after another error or a crash, they are released when the same call is
// repeated, or else by the compensation loop a minute later.
func (q *Queue) CancelMany(ctx context.Context, f Filter) (int, error) {
	return q.withFilter(ctx, "cancel tasks", f, bulk.Cancel)
}

// DeleteMany is like Delete, for every task that matches a filter. Like CancelMany, it never lets one of
// them start by removing another.
func (q *Queue) DeleteMany(ctx context.Context, f Filter) (int, error) {
	return q.withFilter(ctx, "delete tasks", f, bulk.Delete)
}

// RunNowMany is like RunNow, for every task that matches a filter. Tasks that are due already keep their
// places, and are counted too. The others follow them, in order of registration. To put all of them
// in that order, use RescheduleMany. See also RerunMany.
func (q *Queue) RunNowMany(ctx context.Context, f Filter) (int, error) {
	return q.withFilter(ctx, "run tasks", f, bulk.RunNow)
}

// RescheduleMany is like Reschedule, for every task that matches a filter, which then start in order of
// registration. Postponing one task of a lane never lets another matching task start. See also
// RerunMany.
func (q *Queue) RescheduleMany(ctx context.Context, f Filter, at time.Time) (int, error) {
	if err := checkDue(at); err != nil {
		return 0, errs.Wrap("reschedule tasks", err)
	}
	return q.withFilter(ctx, "reschedule tasks", f, func(ctx context.Context, s *store.Store, f inspect.Filter) (int, error) {
		return bulk.Reschedule(ctx, s, f, at)
	})
}

// MarkCompleteMany is like MarkComplete, for every task that matches a filter. Like CancelMany, it never
// lets one of them start by ending another. Unlike CancelMany, with a filter for Waiting tasks it
// leaves alone the dependants that it releases, so those run.
func (q *Queue) MarkCompleteMany(ctx context.Context, f Filter) (int, error) {
	return q.withFilter(ctx, "complete tasks", f, bulk.MarkComplete)
}

// WithBulkReport returns a context under which RerunMany and the other bulk operations
// call report after each of their steps, with how many tasks they have changed so far.
func WithBulkReport(ctx context.Context, report func(changed int)) context.Context {
	return bulk.WithReport(ctx, report)
}
