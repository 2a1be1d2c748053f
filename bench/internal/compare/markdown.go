package compare

import (
	"fmt"
	"io"
	"math"

	"github.com/dueq/dueq/bench/internal/table"
)

// WriteMarkdown writes the report as a table.
func (r *Report) WriteMarkdown(w io.Writer) {
	if len(r.Lines) == 0 {
		r.writeMachine(w)
		return
	}
	titles := []string{"", "Unit"}
	for _, c := range r.Contenders {
		titles = append(titles, string(c))
	}
	table.Head(w, append(titles, "Ratio")...)
	for _, l := range r.Lines {
		cells := []string{l.label(), l.Unit}
		for _, c := range r.Contenders {
			cells = append(cells, l.values(c).cell(""))
		}
		table.Row(w, append(cells, l.ratioCell())...)
	}
	fmt.Fprintln(w)
	r.writeMachine(w)
	fmt.Fprintln(w, "Figures are medians, ± half the range of the rounds. A ratio is dueq's figure over the better")
	fmt.Fprintln(w, "peer's in the same round, unless it names a peer.")
}

func (r *Report) writeMachine(w io.Writer) { fmt.Fprintf(w, "%s; scale %g.\n", r.Machine, r.Scale) }

func (l Line) label() string {
	if l.Variant == "" {
		return l.Title
	}
	return l.Title + " (" + l.Variant + ")"
}

// cell formats the median, and half the range as its spread.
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

// ratioCell formats the ratio, and names the peer if the row is always compared with the same one.
func (l Line) ratioCell() string {
	text := l.ratios().cell("x")
	if text == "" || l.Rival == "" {
		return text
	}
	return fmt.Sprintf("%s (%s)", text, l.Rival)
}
