// Package compare measures dueq beside other queues.
package compare

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
)

// A start is one contender's run in a heat.
type start struct {
	heat      heat
	round     int
	contender rig.Contender
}

// A comparison collects the figures of the runs that count, and the errors of the others.
type comparison struct {
	Options
	began time.Time

	mu      sync.Mutex
	figures map[start]figures
	errs    []error
}

// Run runs the selected rows, and logs its progress. Its Report has the runs that
// count, even if the error tells of others.
func Run(ctx context.Context, o Options) (*Report, error) {
	machine, err := rig.Machine(ctx, o.Redis)
	if err != nil {
		return nil, err
	}
	if o.Suite.sql {
		postgres, err := rig.PostgresVersion(ctx)
		if err != nil {
			return nil, err
		}
		machine = postgres + ", " + machine
	}
	for _, contender := range o.Contenders {
		if err := contender.Install(ctx); err != nil {
			return nil, err
		}
	}
	c := &comparison{Options: o, began: time.Now(), figures: map[start]figures{}}
	for round := range o.Rounds {
		c.inTurn(ctx, round)
	}
	c.sideBySide(ctx)
	return &Report{Machine: machine, Scale: o.Scale, Contenders: o.Contenders, Lines: c.lines()},
		errors.Join(append(c.errs, ctx.Err())...)
}

// inTurn runs a round. A heat's contenders follow each other closely, so that they
// meet the machine at the same speed, and each round another goes first.
func (c *comparison) inTurn(ctx context.Context, round int) {
	for _, h := range c.plan() {
		if h.once {
			continue
		}
		field := c.field(h)
		for i := range field {
			c.run(ctx, start{h, round, field[(i+round)%len(field)]})
		}
	}
}

// sideBySide runs the heats that are needed only once. The kill -9 is nearly all
// waiting, so the others pass meanwhile.
func (c *comparison) sideBySide(ctx context.Context) {
	together := func(h heat) {
		var runs sync.WaitGroup
		for _, contender := range c.field(h) {
			runs.Go(func() { c.run(ctx, start{h, 0, contender}) })
		}
		runs.Wait()
	}
	var waiting sync.WaitGroup
	if h := (heat{scenario: crash}); slices.Contains(c.plan(), h) {
		waiting.Go(func() { together(h) })
	}
	// In reverse, so that dueq's rerun falls among the idle workers and not the busy producers.
	for _, h := range slices.Backward(c.plan()) {
		if h.once && h.scenario != crash {
			together(h)
		}
	}
	waiting.Wait()
}

func (c *comparison) run(ctx context.Context, s start) {
	if ctx.Err() != nil {
		return
	}
	ctx, cancel := rig.WithLimit(ctx, c.Scale)
	defer cancel()
	var measured figures
	err := rig.Do(ctx, c.Redis, func(r *rig.Run) {
		t := r.NewTrial(s.contender, r.StartServer(), c.spec(s.heat, s.contender))
		if c.Suite.sql {
			t.Use(r.StartPostgres(s.heat.postgres...))
		}
		measured = s.heat.measure(t)
	})

	c.mu.Lock()
	defer c.mu.Unlock()
	outcome := measured.String()
	if err != nil {
		outcome = "does not count: " + err.Error()
		c.errs = append(c.errs, fmt.Errorf("%s, %s: %w", s.heat, s.contender, err))
	} else {
		c.figures[s] = measured
	}
	log.Printf("%4.0fs  round %d  %-42s %-7s %s", time.Since(c.began).Seconds(), s.round+1, s.heat, s.contender, outcome)
}

func (f figures) String() string {
	var parts []string
	for _, m := range slices.Sorted(maps.Keys(f)) {
		parts = append(parts, table.Figure(f[m])+" "+string(m))
	}
	return strings.Join(parts, ", ")
}

func (c *comparison) lines() []Line {
	var lines []Line
	for _, r := range c.rows() {
		for _, h := range c.heats(r.scenario) {
			line := Line{
				Title: r.title, Variant: h.variant(), Unit: r.unit,
				MoreIsBetter: r.metric == rate, Rival: r.rival, Display: r.display,
			}
			for round := range c.Rounds {
				values := Round{}
				for _, contender := range c.Contenders {
					if f, ok := c.figures[start{h, round, contender}]; ok {
						values[contender] = f[r.metric]
					}
				}
				if len(values) > 0 {
					line.Rounds = append(line.Rounds, values)
				}
			}
			lines = append(lines, line)
		}
	}
	return lines
}
