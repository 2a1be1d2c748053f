package operate

import (
	"slices"

	"github.com/dueq/dueq"
)

// States has every state, in the order in which they are shown.
var States = []dueq.State{dueq.Waiting, dueq.Blocked, dueq.Running, dueq.Complete, dueq.Failed, dueq.Canceled, dueq.Ignored}

// CanRun reports whether a worker would claim a task. A stalled worker claims none.
func CanRun(w dueq.WorkerStatus, t dueq.Task) bool {
	if w.Stalled {
		return false
	}
	if t.URL != "" {
		return w.URLs
	}
	return w.Executor == t.Executor && slices.Contains(w.Types, t.Type)
}
