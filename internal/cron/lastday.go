package cron

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"
)

// nearLastDay finds "l-3w": the weekday nearest to the third day before the month's last.
var nearLastDay = regexp.MustCompile(`l-(\d+)w`)

// HasWeekdayNearLastDay reports whether the expression has a day such as L-1W.
func (e *Expression) HasWeekdayNearLastDay() bool {
	return e.givenFields > 0 && nearLastDay.MatchString(e.words[dayOfMonth])
}

// parseCalendars returns the calendars for seven valid fields. There is usually one. But the parser
// does not know a day such as "l-3w", so then each length of month gets its own calendar, in which
// that day has a number: "28w" for 31 days, "27w" for 30, and so on.
func parseCalendars(words []string) (calendars []*gocron.SpecSchedule, err error) {
	if !nearLastDay.MatchString(words[dayOfMonth]) {
		calendar, err := parseCalendar(strings.Join(words, " "))
		return []*gocron.SpecSchedule{calendar}, err
	}
	for length := 28; length <= 31; length++ {
		numbered := slices.Clone(words)
		numbered[dayOfMonth] = nearLastDay.ReplaceAllStringFunc(words[dayOfMonth], func(item string) string {
			if before, _ := strconv.Atoi(strings.Trim(item, "l-w")); before < length {
				return strconv.Itoa(length-before) + "w"
			}
			return "31w" // The month has no such day, and no 31st either.
		})
		calendar, err := parseCalendar(strings.Join(numbered, " "))
		if err != nil {
			return nil, err
		}
		if keepMonthsOf(length, calendar); calendar.Month != 0 {
			calendars = append(calendars, calendar)
		}
	}
	return calendars, nil
}

// keepMonthsOf narrows a calendar to the months that have length days.
func keepMonthsOf(length int, calendar *gocron.SpecSchedule) {
	if length >= 30 {
		for m := time.January; m <= time.December; m++ {
			if daysIn(firstYear, m) != length {
				calendar.Month &^= 1 << m
			}
		}
		return
	}
	years := map[int]struct{}{}
	for y := firstYear; y <= lastYear; y++ {
		if _, listed := calendar.Year[y]; (listed || calendar.Year == nil) && daysIn(y, time.February) == length {
			years[y] = struct{}{}
		}
	}
	calendar.Month, calendar.Year = calendar.Month&(1<<time.February), years
}

func daysIn(y int, m time.Month) int { return time.Date(y, m+1, 0, 0, 0, 0, 0, time.UTC).Day() }
