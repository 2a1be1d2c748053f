package cron

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Warnings returns a message for each part of the expression that is easy to misread, or that means
// something else in another scheduler. Each message explains what the part means here, and suggests
// unambiguous spellings.
func (e *Expression) Warnings() []string {
	if e.givenFields == 0 {
		return nil
	}
	warnings := []string{e.yearWarning(), e.wildcardWarning()}
	for f := range year {
		for i := range strings.Count(e.words[f], ",") + 1 {
			warnings = append(warnings, e.stepWarning(f, i))
		}
	}
	warnings = append(warnings, e.weekdayWarning(), e.bothDaysWarning())
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
}

func (e *Expression) yearWarning() string {
	translated, ok := fromEventBridge(e.words[:year])
	if e.givenFields != 6 || !ok {
		return ""
	}
	return fmt.Sprintf("the first of 6 fields is the second here, but the minute in Amazon EventBridge. Write %q for what that means, or else * in place of ?",
		translated)
}

// wildcardWarning warns about "* 2 * * *", which is often meant to fire once a day. A range of hours,
// as in "* 9-17 * * *", is unlikely to be misread and gets no warning.
func (e *Expression) wildcardWarning() string {
	once, every := map[field]string{}, map[field]string{}
	for f := range hour {
		if !e.isWildcard(f) {
			continue
		}
		once[f], every[f] = "0", "0-59"
		if next := e.words[f+1]; !e.isWildcard(f+1) && (!strings.Contains(next, "-") || strings.Contains(next, "/")) {
			return fmt.Sprintf("* in the %[1]s field fires in every %[1]s of each %[2]s that matches. Write %[3]q if that is meant, or %[4]q to fire once in that %[2]s",
				fields[f].name, fields[f+1].name, e.format(every), e.format(once))
		}
	}
	return ""
}

// isWildcard reports whether a field has an item that stands for all values.
func (e *Expression) isWildcard(f field) bool {
	return slices.ContainsFunc(strings.Split(e.words[f], ","), func(item string) bool {
		return slices.Contains([]string{"*", "?"}, strings.TrimSuffix(item, "/1"))
	})
}

// cycles describes how each field's values repeat.
var cycles = [year]struct {
	name, units string
	length      int
	// One unit of the field equals everyScale everyUnits in an @every period. everyScale is 0 for the
	// month, which has no fixed length.
	everyScale int
	everyUnit  string
}{
	second:     {"minute", "seconds", 60, 1, "s"},
	minute:     {"hour", "minutes", 60, 1, "m"},
	hour:       {"day", "hours", 24, 1, "h"},
	dayOfMonth: {"month", "days", 31, 24, "h"},
	month:      {"year", "months", 12, 0, ""},
	weekday:    {"week", "days", 7, 24, "h"},
}

// longestEveryStep keeps the period that a warning suggests within a time.Duration.
const longestEveryStep = 100_000

// stepWarning warns about a field's i-th item, if its step looks like a fixed period but is not.
func (e *Expression) stepWarning(f field, i int) string {
	items := strings.Split(e.words[f], ",")
	item, cycle := items[i], cycles[f]
	base, digits, _ := strings.Cut(item, "/")
	step, _ := strconv.Atoi(digits)
	if step <= 1 || !f.stepMisleads(base, step) {
		return ""
	}
	items[i] = f.formatValues(f.values(item), step)
	warning := fmt.Sprintf("%q in the %s field does not mean every %d %s: it matches %s in each %s. Write %q if that is meant",
		strings.ToUpper(item), fields[f].name, step, cycle.units, strings.ToUpper(items[i]), cycle.name,
		e.format(map[field]string{f: strings.Join(items, ",")}))
	if cycle.everyScale > 0 && step <= longestEveryStep {
		warning += fmt.Sprintf(`, or "@every %d%s" for a fixed period`, step*cycle.everyScale, cycle.everyUnit)
	}
	return warning
}

// stepMisleads reports whether a step runs to the end of the field's cycle and does not
// divide it, or is longer than its range.
func (f field) stepMisleads(base string, step int) bool {
	length := cycles[f].length
	uneven := f == dayOfMonth || length%step != 0
	_, end, ranged := strings.Cut(base, "-")
	if !ranged {
		return uneven
	}
	matched, inRange := f.values(base+"/"+strconv.Itoa(step)), f.values(base)
	if len(inRange) < length {
		// One match in each cycle is a true period if the step is the cycle, as in the hours 16-23/24.
		return len(matched) == 1 && len(inRange) > 1 && (uneven || step != length)
	}
	// A range that ends at a match, such as 1-31/2, says where the steps stop.
	return uneven && !slices.Contains(matched, f.values(end)[0])
}

// formatValues writes values as a list, or as a range if more than four are each a step apart.
func (f field) formatValues(values []int, step int) string {
	first, last := values[0], values[len(values)-1]
	texts, even := make([]string, len(values)), true
	for i, value := range values {
		if texts[i] = strconv.Itoa(value); f == weekday {
			texts[i] = weekdayName(value)
		}
		even = even && value == first+i*step
	}
	if len(values) > 4 && even {
		return fmt.Sprintf("%d-%d/%d", first, last, step)
	}
	return strings.Join(texts, ",")
}

// weekdayWarning warns about weekday numbers when the day of month is ?. Quartz requires that ?, so an
// expression without it is not from Quartz.
func (e *Expression) weekdayWarning() string {
	text := e.words[weekday]
	quartz, valid := nameWeekdays(text, quartzSunday)
	if e.words[dayOfMonth] != "?" || !valid || quartz == text || text == "1-7" {
		return ""
	}
	here, _ := nameWeekdays(text, unixSunday)
	return fmt.Sprintf("%q in the weekday field means %s here, but %s in Quartz, which counts Sunday as 1. Write %q or %q",
		strings.ToUpper(text), strings.ToUpper(here), strings.ToUpper(quartz),
		e.format(map[field]string{weekday: here}), e.format(map[field]string{weekday: quartz}))
}

// weeksOfMonth has the days of the month on which a weekday's first to fourth occurrence can fall.
var weeksOfMonth = []string{"1-7", "8-14", "15-21", "22-28"}

func (e *Expression) bothDaysWarning() string {
	if e.isWildcard(dayOfMonth) || e.isWildcard(weekday) {
		return ""
	}
	const problem = "both day fields are restricted, so it fires on each day that matches either one; Spring and Cronos require both. "
	week := slices.Index(weeksOfMonth, e.words[dayOfMonth])
	if days := weekday.values(e.words[weekday]); week >= 0 && len(days) == 1 && !strings.Contains(e.words[weekday], ",") {
		nth := fmt.Sprintf("%s#%d", weekdayName(days[0]), week+1)
		return problem + fmt.Sprintf("For the days that match both, write %q", e.format(map[field]string{dayOfMonth: "*", weekday: nth}))
	}
	return problem + fmt.Sprintf("For the days that match both, write %q and let the handler check the weekday of Attempt.Tick",
		e.format(map[field]string{weekday: "*"}))
}
