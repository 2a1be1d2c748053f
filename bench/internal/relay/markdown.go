package relay

import (
	"fmt"
	"io"

	"github.com/dueq/dueq/bench/internal/table"
)

// writeMarkdown writes a table with a column for each result.
func writeMarkdown(w io.Writer, results []result) {
	cells := func(label string, cell func(result) string) []string {
		cells := []string{label}
		for _, r := range results {
			cells = append(cells, cell(r))
		}
		return cells
	}
	row := func(label string, cell func(result) string) { table.Row(w, cells(label, cell)...) }

	fmt.Fprintln(w)
	table.Head(w, cells("The relay alone", func(r result) string { return r.title })...)
	row("Rows waiting", func(r result) string { return table.Count(r.rows) })
	row("Rows/s", func(r result) string { return table.Figure(r.rate) })
	for part := range parts {
		row(fmt.Sprintf("Rows/s and peak MiB, to %d%%", 100*(part+1)/parts), func(r result) string {
			return fmt.Sprintf("%s (%s)", table.Figure(r.rates[part]), table.Figure(float64(r.peakBytes[part])/table.Mebibyte))
		})
	}
	row("Flush of the emptied table, ms", func(r result) string { return table.Figure(r.flush.Seconds() * 1000) })
}
