package dashboard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

// A chart has a stack of bars for each time step. Positions are percentages, so that the chart
// fills any width while its text keeps its size.
type chart struct {
	Title, Step string
	Series      []series
	// Top is the value at the top of the scale.
	Top     int
	Columns []column
	Marks   []mark
}

type series struct {
	Name  string
	Total int
	of    func(dueq.Tally) int
}

type column struct {
	X, Width, BarX, BarWidth percent
	Title                    string
	Bars                     []bar
}

type bar struct {
	Series    string
	Y, Height percent
}

type mark struct {
	X    percent
	Text string
}

type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

// charts returns the charts of one task type, or of all types if taskType is empty.
func charts(a *dueq.Activity, taskType string) (throughput, failures chart) {
	tallies := a.Total
	if taskType != "" {
		tallies = make([]dueq.Tally, len(a.Total))
		copy(tallies, a.Types[taskType])
	}
	throughput = chart{Title: "Throughput", Series: []series{{Name: "completed", of: func(t dueq.Tally) int { return t.Completed }}}}
	failures = chart{Title: "Failures", Series: []series{
		{Name: "failed", of: func(t dueq.Tally) int { return t.Failed }},
		{Name: "retried", of: func(t dueq.Tally) int { return t.Retried }},
	}}
	for _, c := range []*chart{&throughput, &failures} {
		c.scale(tallies)
		c.draw(tallies, a.Start.UTC(), a.Step)
		c.mark(len(tallies), a.Start.UTC(), a.Step)
	}
	return throughput, failures
}

// Middle is the number halfway up the scale.
func (c chart) Middle() int { return c.Top / 2 }

// scale totals each series, and sets Top to a round, even number that fits the highest stack.
func (c *chart) scale(tallies []dueq.Tally) {
	highest := 0
	for _, tally := range tallies {
		stack := 0
		for i, s := range c.Series {
			stack += s.of(tally)
			c.Series[i].Total += s.of(tally)
		}
		highest = max(highest, stack)
	}
	for power := 1; c.Top == 0; power *= 10 {
		tops := []int{2 * power, 4 * power, 6 * power, 8 * power, 10 * power}
		if i, _ := slices.BinarySearch(tops, highest); i < len(tops) {
			c.Top = tops[i]
		}
	}
}

func (c *chart) draw(tallies []dueq.Tally, start time.Time, step time.Duration) {
	// A lone failure stays visible beside thousands.
	const leastHeight = 1.5
	c.Step = operate.FormatDuration(step)
	width := 100 / percent(len(tallies))
	for i, tally := range tallies {
		col := column{X: width * percent(i), Width: width, BarX: width * (percent(i) + 0.12), BarWidth: width * 0.76}
		var parts []string
		y := percent(100)
		for _, s := range c.Series {
			n := s.of(tally)
			parts = append(parts, operate.Number(n)+" "+s.Name)
			if n > 0 {
				height := max(100*percent(n)/percent(c.Top), leastHeight)
				y -= height
				col.Bars = append(col.Bars, bar{s.Name, y, height})
			}
		}
		col.Title = timestamp(start.Add(step*time.Duration(i))) + ": " + strings.Join(parts, ", ")
		c.Columns = append(c.Columns, col)
	}
}

// mark labels the time axis at round times.
func (c *chart) mark(steps int, start time.Time, step time.Duration) {
	const day = 24 * time.Hour
	length := step * time.Duration(steps)
	gaps := []time.Duration{2 * time.Minute, 15 * time.Minute, 6 * time.Hour, day}
	i, _ := slices.BinarySearch(gaps, length/6)
	gap, layout := gaps[min(i, len(gaps)-1)], "15:04"
	if gap == day {
		layout = "Jan 2"
	}
	for t := start.Truncate(gap); t.Before(start.Add(length)); t = t.Add(gap) {
		if x := 100 * percent(t.Sub(start)) / percent(length); x > 3 && x < 97 {
			c.Marks = append(c.Marks, mark{x, t.Format(layout)})
		}
	}
}

// A spark is a sparkline of a type's activity: two SVG paths in a box that is 100 high.
type spark struct {
	Width            int
	Attempts, Errors string
	dueq.Tally
}

func sparkOf(tallies []dueq.Tally) spark {
	s := spark{Width: max(len(tallies), 1)}
	highest := 1
	for _, t := range tallies {
		highest = max(highest, t.Completed+t.Retried+t.Failed)
		s.Completed, s.Retried, s.Failed = s.Completed+t.Completed, s.Retried+t.Retried, s.Failed+t.Failed
	}
	addBar := func(path *strings.Builder, x, n int) {
		if n > 0 {
			fmt.Fprintf(path, "M%d 100v-%dh1V100z", x, max(100*n/highest, 8))
		}
	}
	var attempts, errors strings.Builder
	for x, t := range tallies {
		addBar(&attempts, x, t.Completed+t.Retried+t.Failed)
		addBar(&errors, x, t.Retried+t.Failed)
	}
	s.Attempts, s.Errors = attempts.String(), errors.String()
	return s
}
