package operate

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dueq/dueq"
)

// Span writes a duration in its two largest units, as 3m 20s.
func Span(d time.Duration) string {
	switch {
	case d == dueq.Forever:
		return "forever"
	case d < 0:
		return "-" + Span(-max(d, -dueq.Forever+1))
	case d == 0:
		return "0s"
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	}
	units := []time.Duration{day, time.Hour, time.Minute, time.Second}
	const letters = "dhms"
	i := 0
	for d < units[i] {
		i++
	}
	text := fmt.Sprintf("%d%c", d/units[i], letters[i])
	if rest := d % units[i]; i+1 < len(units) && rest >= units[i+1] {
		text += fmt.Sprintf(" %d%c", rest/units[i+1], letters[i+1])
	}
	return text
}

// Relative says how far off a time is, as "3m 20s ago" or "in 5s". It is empty for the zero time.
func Relative(t time.Time) string {
	switch d := time.Until(t).Round(time.Second); {
	case t.IsZero():
		return ""
	case d > 0:
		return "in " + Span(min(d, dueq.Forever-1))
	case d < 0:
		return Span(d)[1:] + " ago"
	}
	return "now"
}

// Number writes a count with commas between its thousands.
func Number(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Counted writes a number with its noun, as 1 task or 2,000 tasks.
func Counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Message returns an error's text without the library's name.
func Message(err error) string { return strings.TrimPrefix(err.Error(), "dueq: ") }
