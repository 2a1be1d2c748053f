package dashboard

import (
	"cmp"
	"net/url"
	"strings"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

func filterOf(form url.Values) (dueq.Filter, error) {
	f := dueq.Filter{Type: form.Get("type"), Executor: form.Get("executor"), IDPrefix: form.Get("id"), ErrorContains: form.Get("error")}
	var stateErr, afterErr, beforeErr error
	if state := form.Get("state"); state != "" {
		stateErr = badField("State", f.State.UnmarshalText([]byte(state)))
	}
	f.EndedAfter, afterErr = timeField("Ended after", form.Get("ended_after"))
	f.EndedBefore, beforeErr = timeField("Ended before", form.Get("ended_before"))
	return f, cmp.Or(stateErr, afterErr, beforeErr)
}

// timeField parses an optional time in a form.
func timeField(label, text string) (time.Time, error) {
	if strings.TrimSpace(text) == "" {
		return time.Time{}, nil
	}
	t, err := operate.ParseMoment(text, time.UTC)
	return t, badField(label, err)
}

// listAddress returns the first page of a filter's tasks. It writes the times as absolute times, so
// that an operator confirms the same tasks that were counted.
func listAddress(f dueq.Filter) address {
	fixed := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.Format(time.RFC3339Nano)
	}
	state := ""
	if f.State != 0 {
		state = f.State.String()
	}
	return to("tasks", "type", f.Type, "state", state, "executor", f.Executor, "id", f.IDPrefix, "error", f.ErrorContains,
		"ended_after", fixed(f.EndedAfter), "ended_before", fixed(f.EndedBefore))
}

// countable reports whether Stats can give the number of tasks that match a filter.
func countable(f dueq.Filter) bool { return f == dueq.Filter{Type: f.Type, State: f.State} }

// A stateCount is a number of tasks in a state, with the address of their list.
type stateCount struct {
	State dueq.State
	Count int
	List  address
}

// countsInOrder returns the counts in the order of operate.States.
func countsInOrder(c dueq.Counts) []int {
	return []int{c.Waiting, c.Blocked, c.Running, c.Complete, c.Failed, c.Canceled, c.Ignored}
}

func byState(c dueq.Counts, list address) []stateCount {
	counts := make([]stateCount, len(operate.States))
	for i, n := range countsInOrder(c) {
		counts[i] = stateCount{operate.States[i], n, list.With("state", operate.States[i].String())}
	}
	return counts
}

// countsOf returns the counts of one task type, or of all types if taskType is empty.
func countsOf(stats *dueq.Stats, taskType string) dueq.Counts {
	if taskType == "" {
		return stats.Counts
	}
	return stats.Type(taskType).Counts
}
