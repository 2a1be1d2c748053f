package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/dueq/dueq"
)

// trace returns what a history has about one task, a line for each entry, in the order of time. A seed
// does not decide how the processes interleave, so the report of a rare violation may be all that is left of it.
func (h *history) trace(ref dueq.Ref) string {
	var lines []string
	add := func(at instant, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("%16d ", at)+fmt.Sprintf(format, args...))
	}
	for _, r := range h.Registrations {
		if r.Ref == ref {
			add(r.During.From, "%s registers job %d until %d: %v", r.Sender, r.Serial, r.During.To, r.Outcome)
		}
	}
	runs := map[string]bool{}
	for _, s := range h.Starts {
		if s.Ref == ref {
			runs[s.Run] = true
			add(s.At, "run %s starts attempt %d, which was due at %d and waited %v, with IdempotencyKey %s", s.Run, s.Attempt, s.Due, s.Waited, s.IdempotencyKey)
		}
	}
	for _, saved := range h.Checkpoints {
		if runs[saved.Run] {
			add(saved.During.From, "run %s saves a checkpoint until %d", saved.Run, saved.During.To)
		}
	}
	for _, end := range h.Returns {
		if runs[end.Run] {
			add(end.At, "run %s returns, failed: %t", end.Run, end.Failed)
		}
	}
	for _, e := range h.Events {
		if e.Ref == ref {
			add(e.At, "%s observes attempt %d, which waited %v: %v %q", e.Worker, e.Attempt, e.Waited, e.State, e.Error)
		}
	}
	slices.Sort(lines)
	for _, f := range h.Finals {
		if f.Ref == ref {
			lines = append(lines, fmt.Sprintf("in the end: %+v", f))
		}
	}
	return fmt.Sprintf("%v, in partition %d:\n%s", ref, h.PartitionOf(ref), strings.Join(lines, "\n"))
}

// explain returns a violation's detail, and the trace of each task that it names.
func (h *history) explain(v violation) string {
	parts := []string{fmt.Sprintf("%s: %s", v.promise, v.detail)}
	for _, ref := range v.tasks {
		parts = append(parts, h.trace(ref))
	}
	return strings.Join(parts, "\n")
}

func TestAViolationShowsItsTask(t *testing.T) {
	h := soundHistory()
	h.final("suspended").State = dueq.Waiting
	found, _ := check(*h)
	got := h.explain(found[slices.IndexFunc(found, func(v violation) bool { return v.promise == ends })])
	rest := got
	for _, want := range []string{
		"run suspended/1 starts", "run suspended/1 saves", "run suspended/2 starts", "run suspended/2 returns",
		"w observes attempt 2", "run suspended/1 returns", "in the end",
	} {
		var ok bool
		if _, rest, ok = strings.Cut(rest, want); !ok {
			t.Fatalf("%q is missing or out of order in:\n%s", want, got)
		}
	}
	if strings.Contains(got, "behind") {
		t.Errorf("another task is in:\n%s", got)
	}
}
