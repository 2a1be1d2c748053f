package dueq

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// Problem is a way in which the stored data breaks its invariants.
type Problem struct {
	// Ref names the task concerned, if there is one and it can be told.
	Ref
	// Kind is what is damaged: record, body, part, id, index, route, claim,
	// timer, count, lane, mode, dependency, cycle, outbox, schedule or key.
	Kind   string
	Detail string
}

// String describes the problem on one line.
func (p Problem) String() string {
	if p.Type == "" {
		return fmt.Sprintf("%s: %q", p.Kind, p.Detail)
	}
	return fmt.Sprintf("%s of %s: %q", p.Kind, errs.Label(p.Ref), p.Detail)
}

// Check reads the whole namespace, in small steps, and returns what is wrong with
// it. It changes nothing, and work that goes on meanwhile raises no false alarm.
func (q *Queue) Check(ctx context.Context) ([]Problem, error) {
	var problems []Problem
	seen := map[store.Problem]bool{}
	report := func(p store.Problem) {
		if !seen[p] {
			seen[p] = true
			problems = append(problems, Problem{Ref(p.Ref), p.Kind, p.Text})
		}
	}
	blocked := map[store.Ref][]store.Ref{}
	err := q.store.Check(ctx, report, func(t *store.Task) {
		if t.State == store.Blocked {
			blocked[t.Ref] = refsOf(t.DependsOn())
		}
		if !t.DependsOnIsReadable() {
			report(store.Problem{Kind: "dependency", Ref: t.Ref, Text: "its list of dependencies is unreadable"})
		}
		c, err := parseContent(t)
		if err == nil {
			_, err = c.payloads.split()
		}
		if err != nil {
			report(store.Problem{Kind: "body", Ref: t.Ref, Text: err.Error()})
		}
	})
	if err == nil {
		err = cmp.Or(q.checkCycles(ctx, blocked, report), q.checkNeeds(ctx, report), q.checkSchedules(ctx, report))
	}
	return problems, errs.Wrap("check", err)
}

func refsOf(dependencies []store.Dependency) (refs []store.Ref) {
	for _, d := range dependencies {
		refs = append(refs, d.Ref)
	}
	return refs
}

// checkCycles takes the declared dependencies of Blocked tasks. Some of those are
// met, so where they form a cycle it looks again, at the unmet ones.
func (q *Queue) checkCycles(ctx context.Context, needs map[store.Ref][]store.Ref, report func(store.Problem)) error {
	confirmed := map[store.Ref]bool{}
	for {
		cycles, known := findCycles(needs), len(confirmed)
		for _, ref := range slices.Concat(cycles...) {
			if confirmed[ref] {
				continue
			}
			var unmet []store.Dependency
			t, err := q.store.Get(ctx, ref)
			if err == nil && t != nil {
				unmet, err = q.store.Unmet(ctx, t)
			}
			if err != nil {
				return err
			}
			needs[ref], confirmed[ref] = refsOf(unmet), true
		}
		if len(confirmed) > known {
			continue
		}
		for _, cycle := range cycles {
			report(store.Problem{Kind: "cycle", Ref: cycle[0], Text: describeCycle(cycle)})
		}
		return nil
	}
}

func (q *Queue) checkNeeds(ctx context.Context, report func(store.Problem)) error {
	_, err := q.store.Audit(ctx, q.store.AllPartitions(), func(lost []store.LostNeed) error {
		for _, l := range lost {
			text := fmt.Sprintf("Redis has lost its wait for %s; a worker or Compensate restores that", errs.Label(l.Target.Ref))
			report(store.Problem{Kind: "dependency", Ref: l.Task, Text: text})
		}
		return nil
	})
	return err
}

func (q *Queue) checkSchedules(ctx context.Context, report func(store.Problem)) error {
	all, err := q.store.Schedules(ctx)
	for i := range all {
		if _, _, err := decodeSchedule(&all[i]); err != nil {
			report(store.Problem{Kind: "schedule", Text: fmt.Sprintf("schedule %s: %v", all[i].Name, err)})
		}
	}
	return err
}
