package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dueq/dueq"
)

// Covers reports whether every task in the scope narrow is also in the scope wide.
func Covers(wide, narrow dueq.Scope) bool {
	return (wide.Type == "" || wide.Type == narrow.Type) && (wide.Executor == "" || wide.Executor == narrow.Executor)
}

// NarrowerPauses returns the separate pauses within a scope, which Queue.Resume lifts along with the scope's own.
func NarrowerPauses(stats *dueq.Stats, scope dueq.Scope) []dueq.Scope {
	return slices.DeleteFunc(slices.Clone(stats.Paused), func(s dueq.Scope) bool { return s == scope || !Covers(scope, s) })
}

// SpellingWarning returns a sentence that says why a scope may be mistyped, or "". It is only a hint, so it is also empty after an error.
func SpellingWarning(ctx context.Context, q *dueq.Queue, scope dueq.Scope) string {
	if scope == (dueq.Scope{}) {
		return ""
	}
	workers, workersErr := q.Workers(ctx)
	tasks, countErr := q.Count(ctx, dueq.Filter{Type: scope.Type})
	handles := func(w dueq.WorkerStatus) bool { return slices.Contains(w.Types, scope.Type) }
	executes := func(w dueq.WorkerStatus) bool { return w.Executor == scope.Executor }
	switch {
	case cmp.Or(workersErr, countErr) != nil:
	case scope.Type != "" && tasks == 0 && !slices.ContainsFunc(workers, handles):
		return fmt.Sprintf("There is no task of type %q and no worker handles it, so check the spelling.", scope.Type)
	case scope.Executor != "" && !slices.ContainsFunc(workers, executes):
		return fmt.Sprintf("No running worker has the executor %q, so check the spelling.", scope.Executor)
	}
	return ""
}
