// Package table writes figures and Markdown tables.
package table

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// Mebibyte is the unit of memory in tables.
const Mebibyte = 1 << 20

// Head begins a table. Its first column has text, and the others have figures.
func Head(w io.Writer, titles ...string) {
	Row(w, titles...)
	fmt.Fprintln(w, "|---|"+strings.Repeat("--:|", len(titles)-1))
}

// Row adds a row.
func Row(w io.Writer, cells ...string) { fmt.Fprintln(w, "|", strings.Join(cells, " | "), "|") }

// Figure rounds a measurement to three significant digits.
func Figure(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64)
	if math.Abs(rounded) >= 1000 {
		return Count(int(rounded))
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Count writes a whole number with commas between its thousands.
func Count(n int) string {
	if n > -1000 && n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), max(n, -n)%1000)
}
