package cron_test

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestCountAgreesWithNext(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	expressions := []string{
		"*/20 * * * * *", "5,50 10-40/7 * * * *", "30 2 * * *", "*/15 0-3 * * *", "0 */5 * * *", "*/30 */9 2,23 * * MON-FRI",
		"0 12 L-1W * *", "@hourly", "@daily", "@every 97s", "0 0 * * * ? 2011",
	}
	for _, zone := range loadZones(t) {
		for _, text := range expressions {
			e := mustParse(t, text)
			// Each period is near one of the zone's changes, if it has any.
			for _, month := range []time.Month{time.February, time.August, time.December} {
				near := time.Date(2011, month, 1, 0, 0, 0, 0, zone)
				if _, change := near.ZoneBounds(); change.Year() == 2011 {
					near = change
				}
				from := near.Add(-time.Duration(random.Int64N(int64(30 * time.Hour))))
				to := e.Next(near.Add(time.Duration(random.Int64N(int64(30 * time.Hour)))))
				want := 0
				for tick := e.Next(from); !tick.IsZero() && tick.Before(to); tick = e.Next(tick) {
					want++
				}
				for _, start := range []time.Time{from, e.Next(from)} {
					if got := e.Count(start, to); got != want {
						t.Errorf("%q has %d ticks from %v to %v, want %d", text, got, start, to, want)
					}
				}
			}
		}
	}
}

func TestCountOfAYearOfSeconds(t *testing.T) {
	from := time.Date(2040, 1, 1, 0, 0, 0, 0, loadZone(t, berlin))
	if got, want := mustParse(t, "* * * * * *").Count(from, from.AddDate(1, 0, 0)), 366*24*60*60; got != want {
		t.Errorf("got %d ticks, want %d", got, want)
	}
}
