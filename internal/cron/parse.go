// Package cron parses cron expressions and finds their ticks in any time zone.
//
// The syntax and the calendar are those of github.com/netresearch/go-cron.
// This package adds the spellings that people bring from other schedulers,
// errors that name the field at fault, warnings about expressions that are
// easy to misread, and the rule for clock changes.
package cron

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"
)

const (
	maxLength = 256

	// The bounds of the year field.
	firstYear = 1970
	lastYear  = 2199

	everyHour = 1<<24 - 1
)

// parser is always given all seven fields, so that it never has to guess which are missing. It
// searches far enough ahead to reach any year.
var parser = gocron.MustNewParser(
	gocron.Second | gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow | gocron.Year |
		gocron.Descriptor | gocron.Extended | gocron.DowOrDom | gocron.LenientSteps,
).WithMaxSearchYears(lastYear - firstYear + 1)

// An Expression is a parsed cron expression. It never changes after Parse, so it is safe for
// concurrent use.
type Expression struct {
	period      int64                  // seconds, for @every
	calendars   []*gocron.SpecSchedule // for everything else; the expression ticks whenever any of them does
	hourRepeats bool                   // the hour is a wildcard or has a step

	// The rest is zero for a descriptor such as @daily or @every.
	words       []string // all seven fields, in lower case and without aliases
	givenFields int      // how many fields were given
	hadAlias    bool     // an alias was replaced
}

// Parse reads a cron expression in one of these forms, in any letter case:
//
//	minute hour day-of-month month weekday
//	second minute hour day-of-month month weekday
//	second minute hour day-of-month month weekday year
//	@yearly, @annually, @monthly, @weekly, @daily, @midnight, @hourly
//	@every 90s
//
// Sunday is 0 or 7. When both day fields are restricted, a day that matches
// either one fires. The ticks of @every are the multiples of its period since
// the Unix epoch.
//
// An expression that matches no date is refused. An expression whose years have
// passed is accepted, so that the result does not depend on when Parse is called.
func Parse(expr string) (*Expression, error) {
	if len(expr) > maxLength {
		return nil, fmt.Errorf("expression has %d bytes, and the limit is %d", len(expr), maxLength)
	}
	words := strings.Fields(strings.ToLower(expr))
	switch {
	case len(words) == 0:
		return nil, errors.New("expression is empty")
	case strings.HasPrefix(words[0], "tz="), strings.HasPrefix(words[0], "cron_tz="):
		return nil, errors.New("a TZ= or CRON_TZ= prefix is not accepted: the time zone is given separately")
	case words[0] == "@every":
		return parseEvery(words[1:])
	case strings.HasPrefix(words[0], "@"):
		return parseDescriptor(strings.Join(words, " "))
	default:
		e, err := parseFields(words)
		if err == nil {
			return e, nil
		}
		if other, ok := fromEventBridge(words); ok {
			err = fmt.Errorf("%w; if the first field is the minute and the last the year, write %q", err, other)
		}
		return nil, err
	}
}

func parseEvery(words []string) (*Expression, error) {
	text := strings.Join(words, " ")
	period, err := time.ParseDuration(text)
	if err != nil {
		return nil, fmt.Errorf("@every period %q: want a duration such as 90s, 1h30m or, for 7 days, 168h", text)
	}
	if period < time.Second || period%time.Second != 0 {
		return nil, fmt.Errorf("@every period %q: want whole seconds, at least 1s", text)
	}
	return &Expression{period: int64(period / time.Second)}, nil
}

func parseDescriptor(text string) (*Expression, error) {
	if spelling, known := foreignDescriptors[text]; known {
		return nil, fmt.Errorf("descriptor %q: write %q", text, spelling)
	}
	calendar, err := parseCalendar(text)
	if err != nil {
		return nil, fmt.Errorf("descriptor %q: want @yearly, @annually, @monthly, @weekly, @daily, @midnight, @hourly, or @every and a period", text)
	}
	return &Expression{calendars: []*gocron.SpecSchedule{calendar}, hourRepeats: text == "@hourly"}, nil
}

func parseFields(words []string) (*Expression, error) {
	e := &Expression{givenFields: len(words)}
	switch len(words) {
	case 5:
		words = slices.Concat([]string{"0"}, words, []string{"*"})
	case 6:
		words = slices.Concat(words, []string{"*"})
	case 7:
		if weekdayNumber.MatchString(words[weekday]) {
			return nil, weekday.wrapError(words[weekday], ambiguousWeekday(words[weekday]))
		}
	default:
		return nil, fmt.Errorf("want 5, 6 or 7 fields, found %d", len(words))
	}

	normalized := make([]string, len(words))
	for f := range fieldCount {
		e.words = append(e.words, f.withoutAliases(words[f]))
		var err error
		if normalized[f], err = f.normalize(e.words[f]); err != nil {
			return nil, f.wrapError(words[f], err)
		}
	}
	var err error
	if e.calendars, err = parseCalendars(normalized); err != nil {
		return nil, err
	}
	e.hadAlias = !slices.Equal(e.words, words)
	e.hourRepeats = e.calendars[0].Hour&everyHour == everyHour || strings.Contains(words[hour], "/")
	if e.nextAtOffset(beforeFirstTick, 0) != never {
		return e, nil
	}
	// The expression never fires. Trying it without the year shows which field is at fault.
	normalized[year] = "*"
	if e.calendars, err = parseCalendars(normalized); err == nil && e.nextAtOffset(beforeFirstTick, 0) != never {
		return nil, year.wrapError(words[year], errors.New("never fires, as the date does not occur then"))
	}
	return nil, dayOfMonth.wrapError(words[dayOfMonth], fmt.Errorf("never fires, as month %q has no such day", words[month]))
}

// format returns the expression's text, in as many fields as were given, with some fields replaced.
func (e *Expression) format(replaced map[field]string) string {
	words := slices.Clone(e.words)
	for f, text := range replaced {
		words[f] = text
	}
	if e.givenFields == 5 {
		words = words[minute:]
	}
	return strings.ToUpper(strings.Join(words[:e.givenFields], " "))
}

func parseCalendar(text string) (*gocron.SpecSchedule, error) {
	schedule, err := parser.Parse(text)
	if err != nil {
		return nil, err
	}
	calendar, ok := schedule.(*gocron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("%q names no dates", text)
	}
	return calendar, nil
}
