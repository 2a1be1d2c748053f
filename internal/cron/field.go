package cron

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	gocron "github.com/netresearch/go-cron"
)

// A field is a position in an expression of seven fields.
type field int

const (
	second field = iota
	minute
	hour
	dayOfMonth
	month
	weekday
	year
	fieldCount
)

// fields has each field's name, its largest value, and the pattern for one item of its comma-separated
// list. The parser checks the values, but would accept an empty item, "+5" or "*-5".
var fields = [fieldCount]struct {
	name, want string
	largest    int
	item       *regexp.Regexp
}{
	second:     {"second", "0-59", 59, itemOf(`\d+`)},
	minute:     {"minute", "0-59", 59, itemOf(`\d+`)},
	hour:       {"hour", "0-23", 23, itemOf(`\d+`)},
	dayOfMonth: {"day-of-month", "1-31, L, L-3, LW, L-3W or 15W", 31, itemOf(`\d+`, `l(-\d+)?w?`, `\d+w`)},
	month:      {"month", "1-12 or JAN-DEC", 12, itemOf(`\d+|` + monthNames)},
	weekday:    {"weekday", "0-7, SUN-SAT, FRI#3 or FRIL", 7, itemOf(weekdays, `(`+weekdays+`)(#\d+|#?l)`)},
	year:       {"year", fmt.Sprintf("%d-%d", firstYear, lastYear), lastYear, itemOf(`\d+`)},
}

const (
	monthNames   = `jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec`
	weekdayNames = `sun|mon|tue|wed|thu|fri|sat`
	weekdays     = `\d+|` + weekdayNames
)

// itemOf returns a pattern for a wildcard, a value or a range of values, each with an
// optional step, or else one of the field's special forms.
func itemOf(value string, special ...string) *regexp.Regexp {
	common := fmt.Sprintf(`([*?]|(%[1]s)(-(%[1]s))?)(/\d+)?`, value)
	return regexp.MustCompile(`^(` + strings.Join(append(special, common), "|") + `)$`)
}

func (f field) wrapError(text string, cause error) error {
	return fmt.Errorf("%s field %q: %w", fields[f].name, text, cause)
}

func (f field) unexpected(item string) error {
	return fmt.Errorf("want %s, found %q%s", fields[f].want, item, f.hint(item))
}

// normalize checks the field's text, which is in lower case, and returns it in the parser's syntax.
func (f field) normalize(text string) (string, error) {
	if text == "*" || text == "?" {
		return "*", nil
	}
	items := strings.Split(text, ",")
	for i, item := range items {
		ok := fields[f].item.MatchString(item)
		switch {
		case ok && f == weekday:
			items[i] = normalizeWeekday(item)
		case ok && f == year:
			items[i], ok = normalizeYears(item)
		}
		if !ok {
			return "", f.unexpected(item)
		}
	}
	text = strings.Join(items, ",")

	// The parser's errors do not name a field, so each field is parsed alone. The parser does not know
	// "l-3w", so "l-3", which has the same bounds, is checked instead.
	_, err := f.parseAlone(nearLastDay.ReplaceAllString(text, "l-$1"))
	return text, err
}

// parseAlone parses an expression whose other fields are wildcards.
func (f field) parseAlone(text string) (*gocron.SpecSchedule, error) {
	words := slices.Repeat([]string{"*"}, int(fieldCount))
	words[f] = text
	return parseCalendar(strings.Join(words, " "))
}

// values returns what a valid value or range matches, in ascending order. Sunday is 0.
// The field must not be the year.
func (f field) values(text string) (values []int) {
	c, err := f.parseAlone(text)
	if err != nil {
		return nil
	}
	bits := [fieldCount]uint64{c.Second, c.Minute, c.Hour, c.Dom, c.Month, c.Dow}[f]
	for value := range fields[f].largest + 1 {
		if bits&(1<<value) != 0 {
			values = append(values, value)
		}
	}
	return values
}

// normalizeWeekday turns "6l", the month's last Saturday, into "6#l".
func normalizeWeekday(item string) string {
	if day, last := strings.CutSuffix(item, "l"); last {
		return strings.TrimSuffix(day, "#") + "#l"
	}
	return item
}

// normalizeYears writes out both ends of a range of years, and reports whether
// they are in bounds. The parser would refuse "*/2" and read "2030/2" as 2030.
func normalizeYears(item string) (string, bool) {
	base, step, stepped := strings.Cut(item, "/")
	from, to, ranged := strings.Cut(base, "-")
	switch {
	case base == "*" || base == "?":
		from, to = strconv.Itoa(firstYear), strconv.Itoa(lastYear)
	case !ranged && stepped:
		to = strconv.Itoa(lastYear)
	case !ranged:
		to = from
	}
	if !stepped {
		step = "1"
	}
	return from + "-" + to + "/" + step, isYear(from) && isYear(to)
}

func isYear(text string) bool {
	n, err := strconv.Atoi(text)
	return err == nil && firstYear <= n && n <= lastYear
}
