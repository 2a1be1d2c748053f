// Package growth measures how dueq's cost grows with its load.
package growth

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
)

// Options say what to run.
type Options struct {
	// Redis is the server program.
	Redis string
	Parts []string
	// Scale multiplies the numbers of tasks, except in the steady load.
	Scale float64
	// Limit is the timeout of each operation on a whole backlog.
	Limit time.Duration
	// Duration and Rate, in tasks a second, are those of the steady load.
	Duration time.Duration
	Rate     int
}

// A study runs parts, and writes their tables.
type study struct {
	Options
	out io.Writer
}

var parts = []struct {
	name, title string
	run         func(study, context.Context) error
}{
	{"backlog", "A large backlog", study.backlog},
	{"shapes", "Other shapes of load", study.shapes},
	{"steady", "Steady load with the default retention", study.steady},
}

// PartNames returns the names by which Options select parts.
func PartNames() []string {
	var names []string
	for _, part := range parts {
		names = append(names, part.name)
	}
	return names
}

// Run writes a Markdown section for each selected part, and logs its progress.
func Run(ctx context.Context, o Options, out io.Writer) error {
	machine, err := rig.Machine(ctx, o.Redis)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s; scale %g.\n", machine, o.Scale)
	for _, part := range parts {
		if !slices.Contains(o.Parts, part.name) {
			continue
		}
		fmt.Fprintf(out, "\n## %s\n\n", part.title)
		if err := part.run(study{o, out}, ctx); err != nil {
			return fmt.Errorf("%s: %w", part.name, err)
		}
	}
	return nil
}

// plain returns the baseline Spec, which each part then changes.
func (s study) plain(tasks int) agent.Spec { return rig.Bulk(s.scaled(tasks)) }

func (s study) scaled(n int) int { return rig.Scaled(n, s.Scale) }
