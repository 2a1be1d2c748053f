package compare

import (
	"io"
	"slices"

	"github.com/dueq/dueq/bench/internal/table"
)

// WriteSummary writes the short table of the project's README. It has a line for each row whose
// Display is Headline, with the range of its variants' medians.
func (r *Report) WriteSummary(w io.Writer) {
	table.Head(w, "", "dueq", "Ratio")
	var titles []string
	for _, l := range r.Lines {
		if l.Display == Headline && !slices.Contains(titles, l.Title) {
			titles = append(titles, l.Title)
		}
	}
	for _, title := range titles {
		variants := slices.DeleteFunc(slices.Clone(r.Lines), func(l Line) bool { return l.Title != title })
		table.Row(w, title, medians(variants, Line.own).span("")+" "+variants[0].Unit, medians(variants, Line.ratios).span("x"))
	}
}

// medians returns the median of each line's sample, and leaves out the lines whose runs all failed.
func medians(lines []Line, of func(Line) sample) sample {
	var all sample
	for _, l := range lines {
		if s := of(l); len(s) > 0 {
			all = append(all, s.median())
		}
	}
	slices.Sort(all)
	return all
}

// span formats the lowest and the highest figure, or only one if they read the same.
func (s sample) span(suffix string) string {
	if len(s) == 0 {
		return ""
	}
	lowest, highest := table.Figure(s[0])+suffix, table.Figure(s[len(s)-1])+suffix
	if lowest == highest {
		return lowest
	}
	return lowest + " to " + highest
}
