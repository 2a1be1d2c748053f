package operate

import (
	"slices"

	"github.com/dueq/dueq"
)

// States has every state, in the order in which they are shown.
var States = []dueq.State{dueq.Waiting, dueq.Blocked, dueq.Running, dueq.Complete, dueq.Failed, dueq.Canceled, dueq.Ignored}

// CanRun says whether a worker would take a task. One that is stalled takes none.
func CanRun(w dueq.WorkerStatus, t dueq.Task) bool {
	if w.Stalled {
		return false
	}
	if t.URL != "" {
		return w.URLs
	}
	return w.Executor == t.Executor && slices.Contains(w.Types, t.Type)
}

// Covers says whether all tasks of one scope are within another.
func Covers(wide, narrow dueq.Scope) bool {
	return (wide.Type == "" || wide.Type == narrow.Type) && (wide.Executor == "" || wide.Executor == narrow.Executor)
}
