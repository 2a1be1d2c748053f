package compare

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/dueq/dueq/bench/internal/table"
)

// WriteMarkdown writes the report as a table. That has columns for targets if any line has one.
func (r *Report) WriteMarkdown(w io.Writer) {
	if len(r.Lines) == 0 {
		r.writeMachine(w)
		return
	}
	titles := []string{"", "Unit"}
	for _, c := range r.Contenders {
		titles = append(titles, string(c))
	}
	titles = append(titles, "Ratio")
	rival := "peer's in the same round."
	if slices.ContainsFunc(r.Lines, func(l Line) bool { return l.Target != Target{} }) {
		titles, rival = append(titles, "Target", "Met"), "peer's in the same round, unless its target names the peer."
	}
	table.Head(w, titles...)
	for _, l := range r.Lines {
		cells := []string{l.label(), l.Unit}
		for _, c := range r.Contenders {
			cells = append(cells, l.values(c).cell(""))
		}
		table.Row(w, append(cells, l.ratios().cell("x"), l.targetCell(), l.metCell())[:len(titles)]...)
	}
	fmt.Fprintln(w)
	r.writeMachine(w)
	fmt.Fprintln(w, "Figures are medians, ± half the range of the rounds. A ratio is dueq's figure over the better")
	fmt.Fprintln(w, rival)
}

func (r *Report) writeMachine(w io.Writer) { fmt.Fprintf(w, "%s; scale %g.\n", r.Machine, r.Scale) }

func (l Line) label() string {
	if l.Variant == "" {
		return l.Title
	}
	return l.Title + " (" + l.Variant + ")"
}

// cell gives the median and the spread.
func (s sample) cell(suffix string) string {
	if len(s) == 0 {
		return ""
	}
	median, spread := s.median(), (s[len(s)-1]-s[0])/2
	text := table.Figure(median) + suffix
	switch {
	case spread == 0:
		return text
	case median == 0:
		return text + " ±" + table.Figure(spread)
	default:
		return fmt.Sprintf("%s ±%.0f%%", text, 100*spread/math.Abs(median))
	}
}

func (l Line) targetCell() string {
	if l.Rival == "" {
		return l.Target.String()
	}
	return fmt.Sprintf("%s %s's", l.Target, l.Rival)
}

func (l Line) metCell() string {
	switch met, known := l.met(); {
	case !known:
		return ""
	case met:
		return "yes"
	default:
		return "**no**"
	}
}
