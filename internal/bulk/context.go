package bulk

import (
	"context"

	"github.com/dueq/dueq/internal/store"
)

type (
	reportKey struct{}
	namedKey  struct{}
)

// WithReport is dueq.WithBulkReport.
func WithReport(ctx context.Context, report func(changed int)) context.Context {
	return context.WithValue(ctx, reportKey{}, report)
}

func reportProgress(ctx context.Context, changed int) {
	if report, _ := ctx.Value(reportKey{}).(func(int)); report != nil {
		report(changed)
	}
}

// WithNamedTasks returns a context under which an operation considers only the
// tasks that refs name. The dashboard uses it to act on the selected rows.
func WithNamedTasks(ctx context.Context, refs []store.Ref) context.Context {
	return context.WithValue(ctx, namedKey{}, refs)
}

func namedTasks(ctx context.Context) (refs []store.Ref, found bool) {
	refs, found = ctx.Value(namedKey{}).([]store.Ref)
	return refs, found
}
