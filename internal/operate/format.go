package operate

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dueq/dueq"
)

// FormatDuration formats a duration in its two largest units, such as "3m 20s".
func FormatDuration(d time.Duration) string {
	switch {
	case d == dueq.Forever:
		return "forever"
	case d < 0:
		return "-" + FormatDuration(-max(d, -dueq.Forever+1))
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

// Relative formats a time relative to now, such as "3m 20s ago" or "in 5s". The zero time is empty.
func Relative(t time.Time) string {
	switch d := time.Until(t).Round(time.Second); {
	case t.IsZero():
		return ""
	case d > 0:
		return "in " + FormatDuration(min(d, dueq.Forever-1))
	case d < 0:
		return FormatDuration(d)[1:] + " ago"
	}
	return "now"
}

// Number formats a count with commas between its thousands.
func Number(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Counted formats a number with its noun, such as "1 task" or "2,000 tasks".
func Counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Message returns an error's text without the prefix "dueq: ".
func Message(err error) string { return strings.TrimPrefix(err.Error(), "dueq: ") }
