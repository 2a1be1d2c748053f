package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// withoutAliases replaces Quartz's "/5", "l-0" and "l-0w" with "*/5", "l" and "lw". As in Quartz, a
// step without a start may not exceed the field's largest value.
func (f field) withoutAliases(text string) string {
	items := strings.Split(text, ",")
	for i, item := range items {
		if step, bare := strings.CutPrefix(item, "/"); bare {
			if n, err := strconv.Atoi(step); err == nil && n <= fields[f].largest {
				items[i] = "*" + item
			}
		} else if f == dayOfMonth && (item == "l-0" || item == "l-0w") {
			items[i] = strings.Replace(item, "-0", "", 1)
		}
	}
	return strings.Join(items, ",")
}

// WithoutAliases returns the expression with the usual spellings of Quartz's /5, L-0
// and L-0W, and reports whether the expression had any of those aliases.
func (e *Expression) WithoutAliases() (text string, replaced bool) {
	if !e.hadAlias {
		return "", false
	}
	return e.format(nil), true
}

// foreignDescriptors maps other schedulers' descriptors to the expressions to write instead.
var foreignDescriptors = map[string]string{
	"@every_second": "* * * * * *", "@secondly": "* * * * * *",
	"@every_minute": "* * * * *", "@minutely": "* * * * *",
}

var longName = regexp.MustCompile(`(` + monthNames + `|` + weekdayNames + `)[a-z]+`)

// hint returns advice to append to the error for an item that another scheduler accepts, or else "".
func (f field) hint(item string) string {
	spelling := longName.ReplaceAllString(item, "$1")
	switch {
	case f == weekday && item == "l":
		spelling = "sat"
	case item == "h":
		return ": Jenkins's H is not supported, so choose a number"
	case strings.HasPrefix(item, "h/"):
		spelling = "*" + item[1:]
	}
	if spelling == item || !fields[f].item.MatchString(spelling) {
		return ""
	}
	return fmt.Sprintf(": write %q", strings.ToUpper(spelling))
}

// weekdayNumber finds a number that is neither a step nor the count after #.
var weekdayNumber = regexp.MustCompile(`(^|[,-])(\d+)`)

// The number that each dialect gives to Sunday.
const (
	unixSunday   = 0
	quartzSunday = 1
)

// nameWeekdays replaces the numbers in a weekday field with names, in the dialect that gives Sunday
// the number sunday. It reports false if a number is not valid in that dialect.
func nameWeekdays(text string, sunday int) (named string, ok bool) {
	ok = true
	named = weekdayNumber.ReplaceAllStringFunc(text, func(found string) string {
		digits := strings.TrimLeft(found, ",-")
		n, err := strconv.Atoi(digits)
		if err != nil || n < sunday || n > fields[weekday].largest {
			ok = false
			return found
		}
		return strings.TrimSuffix(found, digits) + weekdayName(n-sunday)
	})
	return named, ok
}

func weekdayName(n int) string { return strings.Split(weekdayNames, "|")[n%7] }

func ambiguousWeekday(text string) error {
	const problem = "a number is ambiguous in 7 fields, where Quartz counts Sunday as 1"
	if named, ok := nameWeekdays(text, quartzSunday); ok {
		return fmt.Errorf("%s: use names, and write %q for what Quartz means", problem, strings.ToUpper(named))
	}
	return errors.New(problem + ": use a name such as MON")
}

// fromEventBridge translates six fields that look like an Amazon EventBridge expression. Such an
// expression begins with the minute, ends with the year, and has ? in one of the two day fields.
func fromEventBridge(words []string) (translated string, ok bool) {
	if len(words) != 6 {
		return "", false
	}
	words = slices.Concat([]string{"0"}, words)
	if (words[dayOfMonth] == "?") == (words[weekday] == "?") {
		return "", false
	}
	if words[weekday], ok = nameWeekdays(words[weekday], quartzSunday); !ok {
		return "", false
	}
	_, err := parseFields(words)
	return strings.ToUpper(strings.Join(words, " ")), err == nil
}
