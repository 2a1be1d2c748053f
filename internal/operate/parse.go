package operate

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseDuration is like time.ParseDuration, but the text may also begin with days, as in 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	invalid := fmt.Errorf("%.40q is no duration such as 90s, 5m, 2h30m or 7d", text)
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	n, daysErr := strconv.ParseUint(days, 10, 64)
	d, err := time.ParseDuration(rest)
	if daysErr != nil || err != nil || hasDays && (d < 0 || n > uint64((math.MaxInt64-d)/day)) {
		return 0, invalid
	}
	return time.Duration(n)*day + d, nil
}

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
}

// ParseTime parses "now", an offset from now such as +5m or -2h, or a time in RFC 3339. The time
// may omit its seconds or its whole time of day. Without a UTC offset, it is in now's zone.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "now") {
		return now, nil
	}
	if offset, ok := strings.CutPrefix(text, "+"); ok {
		d, err := ParseDuration(offset)
		return now.Add(d), err
	}
	if offset, ok := strings.CutPrefix(text, "-"); ok {
		d, err := ParseDuration(offset)
		return now.Add(-d), err
	}
	standard := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, standard, now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is no time such as 2027-01-31T02:00:00Z, 2027-01-31 02:00, now, +5m or -2h", text)
}

// ParseWait is like ParseDuration, but refuses a negative duration.
func ParseWait(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if d < 0 {
		return 0, fmt.Errorf("%.40q is negative", text)
	}
	return d, err
}

// ParseZone parses the name of a time zone. It refuses Local, because a zone must mean the same on
// every replica.
func ParseZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(strings.TrimSpace(name))
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("%.40q is no named zone such as UTC or Europe/Berlin", name)
	}
	return zone, nil
}

// ParseMoment is ParseTime at the current time in zone. It refuses the zero time, which callers
// would take for no time at all.
func ParseMoment(text string, zone *time.Location) (time.Time, error) {
	t, err := ParseTime(text, time.Now().In(zone))
	if err == nil && t.IsZero() {
		err = errors.New("the first instant of the year 1 stands for no time")
	}
	return t, err
}
