package compat

import (
	"strconv"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

// pausedScope covers no task that a test runs.
var pausedScope = dueq.Scope{Type: "paused"}

// everyKind returns a task of each kind for a partition. The tasks are due at once, except for those
// that merge or have a dependency. Their IDs and keys begin with prefix.
func (n *namespace) everyKind(partition int, prefix string) map[string]dueq.Task {
	kinds := map[string]dueq.Task{}
	for kind, change := range map[string]func(*dueq.Task){
		"plain":           func(*dueq.Task) {},
		"generated ID":    func(t *dueq.Task) { t.ID = "" },
		"large":           carrying(large),
		"priority":        func(t *dueq.Task) { t.Priority = 2 },
		"executor":        func(t *dueq.Task) { t.Executor = "gpu" },
		"URL":             func(t *dueq.Task) { t.URL = "https://billing.example/charge" },
		"Discard":         func(t *dueq.Task) { t.Retention = dueq.Discard },
		"IgnoreAfter":     func(t *dueq.Task) { t.IgnoreAfter = time.Hour },
		"Merge":           func(t *dueq.Task) { t.ID, t.Payload, t.Mode = "", payload{Text: prefix}, dueq.Merge(time.Hour) },
		"MergeBy":         func(t *dueq.Task) { t.ID, t.Mode = "", dueq.MergeBy(prefix, time.Hour) },
		"Update":          func(t *dueq.Task) { t.ID, t.Mode = "", dueq.Update(prefix) },
		"Queue":           under(policy.Queue().Per(prefix + "queue")),
		"Limit":           under(policy.Limit(2).Per(prefix + "limit")),
		"Rate":            under(policy.Rate(2, time.Hour).Per(prefix + "rate")),
		"Delay":           under(policy.Delay(time.Hour).Per(prefix + "delay")),
		"CancelRunning":   under(policy.CancelRunning().Per(prefix + "cancel")),
		"IgnoreIfRunning": under(policy.IgnoreIfRunning().Per(prefix + "ignore")),
		"dependency":      after(n.awaited(partition)),
	} {
		kinds[kind] = with(n.taskIn(partition, prefix+kind), change)
	}
	return kinds
}

// awaited returns the Ref of the unregistered task that everyKind's dependant waits for. That task
// lies in another partition.
func (n *namespace) awaited(partition int) dueq.Ref {
	return refOf(n.taskIn((partition+1)%partitions, "awaited-"+strconv.Itoa(partition)))
}

// populate has the release store a pause, and in every partition a schedule and a task of each
// kind. It returns the tasks of each partition by kind.
func (n *namespace) populate() (refs [partitions]map[string]dueq.Ref) {
	n.t.Helper()
	n.old.do("Pause", pausedScope)
	for partition := range partitions {
		n.old.do("SetSchedule", n.yearlySchedule(partition))
		refs[partition] = map[string]dueq.Ref{}
		for kind, task := range n.everyKind(partition, "stored ") {
			refs[partition][kind] = n.old.enqueue(task)
		}
	}
	// This delivers any message that a registration has left to the background.
	n.old.do("Compensate")
	return refs
}

// yearlySchedule returns a schedule that lies in one partition, and whose task lies in the next.
func (n *namespace) yearlySchedule(partition int) schedule {
	return schedule{Name: n.scheduleIn(partition), Cron: yearly, Tasks: []dueq.Task{n.taskIn((partition+1)%partitions, "tick")}}
}
