package cron

import (
	"math/bits"
	"time"
)

const secondsInHour = 60 * 60

// Count returns how many ticks there are from one time up to but not including another, in from's location.
// It takes a step for each hour that has ticks, and not for each tick.
func (e *Expression) Count(from, to time.Time) int {
	loc, last := from.Location(), to.Add(-time.Nanosecond).Unix()
	tick, count := e.next(from.Add(-time.Nanosecond).Unix(), loc), 0
	if e.period > 0 && tick <= last {
		return int((last-tick)/e.period + 1)
	}
	for tick <= last {
		sinceHour := (tick + offsetAt(tick, loc)) % secondsInHour
		if hourEnd := tick - sinceHour + secondsInHour - 1; hourEnd <= last && e.isUsualHour(tick, hourEnd, loc) {
			count, tick = count+e.ticksLeftInHour(sinceHour), hourEnd
		} else {
			count++
		}
		tick = e.next(tick, loc)
	}
	return count
}

// isUsualHour reports whether no change of the clocks affects the ticks between two instants.
func (e *Expression) isUsualHour(from, to int64, loc *time.Location) bool {
	if !e.hourRepeats {
		// A change can move a fixed time by as much as the clocks move.
		from, to = from-day, to+day
	}
	return offsetAt(from, loc) == offsetAt(to, loc)
}

// ticksLeftInHour counts an hour's ticks from one of them on, which is given in seconds since the hour began.
func (e *Expression) ticksLeftInHour(tick int64) int {
	// The calendars differ only in their days. Their higher bits are flags.
	const sixty = 1<<60 - 1
	minutes, seconds := e.calendars[0].Minute&sixty, e.calendars[0].Second&sixty
	return bits.OnesCount64(seconds>>(tick%60)) + bits.OnesCount64(minutes>>(tick/60+1))*bits.OnesCount64(seconds)
}
