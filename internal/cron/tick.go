package cron

import (
	"math"
	"sort"
	"time"
)

// Instants in this file are Unix seconds, and offsets are seconds east of UTC.
const (
	// No zone has moved its clocks by more than a day at once.
	day = 24 * 60 * 60

	beforeFirstTick = -day          // before the first tick, in any zone
	never           = math.MaxInt64 // after the last tick
)

// Next returns the first tick strictly after t, in t's location, or the zero time if there is none.
// There are no ticks before 1970.
//
// A fixed local time fires once on a day when the clocks change. If the change repeats that time, the
// first occurrence fires. If the change skips that time, it fires when it would have without the
// change: 02:30 becomes 03:30. An expression whose hour is a wildcard or has a step instead fires
// whenever the clock shows a matching time. It therefore runs through a repeated hour twice, and does
// not make up for a skipped hour.
func (e *Expression) Next(t time.Time) time.Time {
	tick := e.next(t.Unix(), t.Location())
	if tick == never {
		return time.Time{}
	}
	return time.Unix(tick, 0).In(t.Location())
}

// Prev returns the last tick strictly before t, in t's location, or the zero
// time if there is none.
func (e *Expression) Prev(t time.Time) time.Time {
	// Searching with next keeps the two directions in agreement. The steps
	// double and then halve, so their number is logarithmic in the distance.
	loc := t.Location()
	limit := t.Add(-time.Nanosecond).Unix()
	tick := int64(never)
	for distance := int64(1); tick > limit; distance *= 2 {
		if limit-distance/2 < beforeFirstTick {
			return time.Time{}
		}
		tick = e.next(limit-distance, loc)
	}
	for tick < limit {
		middle := tick + (limit-tick)/2
		if later := e.next(middle, loc); later <= limit {
			tick = later
		} else {
			limit = middle
		}
	}
	return time.Unix(tick, 0).In(loc)
}

func (e *Expression) next(after int64, loc *time.Location) int64 {
	if e.period > 0 {
		if after < 0 {
			return 0
		}
		return (after/e.period + 1) * e.period
	}
	for {
		tick := e.nextWithinDay(after, loc)
		if tick == never || tick <= after+day {
			return tick
		}
		// The zone's offset may have changed by then, so search again from a closer instant.
		after = max(after+day, tick-2*day)
	}
}

// nextWithinDay returns the next tick, which is exact if it is at most a day away. A later tick is off
// by however far the clocks move in the meantime.
func (e *Expression) nextWithinDay(after int64, loc *time.Location) int64 {
	from, to := after-day, after+day
	oldOffset, newOffset := offsetAt(from, loc), offsetAt(to, loc)
	if oldOffset == newOffset {
		return e.nextAtOffset(after, oldOffset)
	}
	change := from + int64(sort.Search(2*day, func(i int) bool {
		return offsetAt(from+int64(i), loc) != oldOffset
	}))

	oldEnd, newStart := change, change
	if !e.hourRepeats {
		oldEnd += max(newOffset-oldOffset, 0)   // include the skipped times
		newStart += max(oldOffset-newOffset, 0) // exclude the repeated times
	}
	tick := e.nextAtOffset(max(after, newStart-1), newOffset)
	if old := e.nextAtOffset(after, oldOffset); old < oldEnd {
		return min(old, tick)
	}
	return tick
}

// nextAtOffset returns the next tick in a zone with a fixed offset.
func (e *Expression) nextAtOffset(after, offset int64) int64 {
	tick := int64(never)
	for _, calendar := range e.calendars {
		if wall := calendar.Next(time.Unix(max(after+offset, -1), 0).UTC()); !wall.IsZero() {
			tick = min(tick, wall.Unix()-offset)
		}
	}
	return tick
}

func offsetAt(instant int64, loc *time.Location) int64 {
	_, offset := time.Unix(instant, 0).In(loc).Zone()
	return int64(offset)
}
