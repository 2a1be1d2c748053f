package dueq

import (
	"context"
	"fmt"

	"github.com/dueq/dueq/internal/store"
)

// Problem is a way in which the stored data breaks its invariants.
type Problem struct {
	// Ref names the task concerned, if there is one and it can be told.
	Ref
	// Kind is what is damaged: record, body, part, id, index, route, claim,
	// timer, count, lane, mode or key.
	Kind   string
	Detail string
}

// String describes the problem on one line.
func (p Problem) String() string {
	if p.Type == "" {
		return fmt.Sprintf("%s: %q", p.Kind, p.Detail)
	}
	return fmt.Sprintf("%s of %s: %q", p.Kind, label(p.Ref), p.Detail)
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
	err := q.store.Check(ctx, report, func(t *store.Task) {
		c, err := parseContent(t)
		if err == nil {
			_, err = c.payloads.split()
		}
		if err != nil {
			report(store.Problem{Kind: "body", Ref: t.Ref, Text: err.Error()})
		}
	})
	return problems, failure("check", err)
}
