package cron_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/dueq/dueq/internal/cron"
)

const (
	newYork  = "America/New_York"
	berlin   = "Europe/Berlin"
	lordHowe = "Australia/Lord_Howe" // moves by half an hour
	havana   = "America/Havana"      // skips and repeats 00:00
	santiago = "America/Santiago"    // skips 00:00 and repeats 23:00
	troll    = "Antarctica/Troll"    // moves by two hours
	apia     = "Pacific/Apia"        // skipped 30 December 2011
)

func loadZone(t testing.TB, name string) *time.Location {
	t.Helper()
	loc, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return loc
}

func loadZones(t testing.TB) []*time.Location {
	t.Helper()
	var zones []*time.Location
	for _, name := range []string{"UTC", "Asia/Kathmandu", newYork, berlin, lordHowe, havana, santiago, troll, apia} {
		zones = append(zones, loadZone(t, name))
	}
	return zones
}

func mustParse(t testing.TB, expr string) *cron.Expression {
	t.Helper()
	e, err := cron.Parse(expr)
	if err != nil {
		t.Fatalf("Parse(%q): %v", expr, err)
	}
	return e
}

func format(tick time.Time) string {
	if tick.IsZero() {
		return "none"
	}
	return tick.Format(time.RFC3339)
}

// wantTicks checks the ticks that follow from, and that Prev retraces them.
func wantTicks(t *testing.T, expr string, from time.Time, ticks string) {
	t.Helper()
	e := mustParse(t, expr)
	for want := range strings.FieldsSeq(ticks) {
		wantAgreement(t, e, from)
		next := e.Next(from)
		if format(next) != want {
			t.Fatalf("Next(%s) = %s, want %s", format(from), format(next), want)
		}
		from = next
	}
}

// wantAgreement checks that Next and Prev see the same ticks around at.
func wantAgreement(t *testing.T, e *cron.Expression, at time.Time) {
	t.Helper()
	justAfter := at.Add(time.Nanosecond)
	last, next := e.Prev(justAfter), e.Next(at)
	if !next.IsZero() {
		if !next.After(at) || next.Location() != at.Location() {
			t.Fatalf("Next(%v) = %v", at, next)
		}
		if got := e.Prev(next); !got.Equal(last) {
			t.Fatalf("Prev(%v) = %v, but the last tick up to %v is %v", next, got, at, last)
		}
		if got := e.Prev(next.Add(time.Nanosecond)); !got.Equal(next) {
			t.Fatalf("Prev just after the tick %v = %v", next, got)
		}
	}
	if !last.IsZero() {
		if last.After(at) || last.Location() != at.Location() {
			t.Fatalf("Prev(%v) = %v", justAfter, last)
		}
		if got := e.Next(last); !got.Equal(next) {
			t.Fatalf("Next(%v) = %v, but the first tick after %v is %v", last, got, at, next)
		}
	}
}

func TestClockChanges(t *testing.T) {
	for _, row := range []struct{ zone, expr, from, ticks string }{
		{newYork, "30 2 * * *", "2026-03-07 12:00", "2026-03-08T03:30:00-04:00 2026-03-09T02:30:00-04:00"},
		{newYork, "30 1 * * *", "2026-03-07 12:00", "2026-03-08T01:30:00-05:00 2026-03-09T01:30:00-04:00"},
		{newYork, "30 2 * * *", "2026-10-31 12:00", "2026-11-01T02:30:00-05:00 2026-11-02T02:30:00-05:00"},
		{newYork, "30 1 * * *", "2026-10-31 12:00", "2026-11-01T01:30:00-04:00 2026-11-02T01:30:00-05:00"},
		{newYork, "0,30 2 * * *", "2026-03-07 12:00", "2026-03-08T03:00:00-04:00 2026-03-08T03:30:00-04:00 2026-03-09T02:00:00-04:00"},
		{newYork, "30 2,3 * * *", "2026-03-07 12:00", "2026-03-08T03:30:00-04:00 2026-03-09T02:30:00-04:00"},
		{newYork, "30 * * * *", "2026-03-08 01:00", "2026-03-08T01:30:00-05:00 2026-03-08T03:30:00-04:00 2026-03-08T04:30:00-04:00"},
		{newYork, "@hourly", "2026-11-01 00:30", "2026-11-01T01:00:00-04:00 2026-11-01T01:00:00-05:00 2026-11-01T02:00:00-05:00"},
		{newYork, "0 0-23 * * *", "2026-11-01 00:30", "2026-11-01T01:00:00-04:00 2026-11-01T01:00:00-05:00"},
		{newYork, "0 1/2 * * *", "2026-11-01 00:30", "2026-11-01T01:00:00-04:00 2026-11-01T01:00:00-05:00 2026-11-01T03:00:00-05:00"},
		{newYork, "0 */2 * * *", "2026-03-07 23:00", "2026-03-08T00:00:00-05:00 2026-03-08T04:00:00-04:00"},
		{newYork, "@every 1h", "2026-11-01 00:30", "2026-11-01T01:00:00-04:00 2026-11-01T01:00:00-05:00"},
		{newYork, "0 30 2 ? 3 SUN#2 2090", "2026-07-01 00:00", "2090-03-12T03:30:00-04:00 none"},
		{newYork, "0 30 1/24 1 11 ? 2026", "2026-01-01 00:00", "2026-11-01T01:30:00-04:00 2026-11-01T01:30:00-05:00 none"},
		{newYork, "0 0 29 2 *", "2096-07-01 00:00", "2104-02-29T00:00:00-05:00"},
		{berlin, "30 2 * * *", "2026-03-28 12:00", "2026-03-29T03:30:00+02:00 2026-03-30T02:30:00+02:00"},
		{berlin, "30 2 * * *", "2026-10-24 12:00", "2026-10-25T02:30:00+02:00 2026-10-26T02:30:00+01:00"},
		{lordHowe, "15 2 * * *", "2026-10-03 12:00", "2026-10-04T02:45:00+11:00 2026-10-05T02:15:00+11:00"},
		{lordHowe, "30 2 * * *", "2026-10-03 12:00", "2026-10-04T02:30:00+11:00 2026-10-05T02:30:00+11:00"},
		{lordHowe, "30 1 * * *", "2026-04-04 12:00", "2026-04-05T01:30:00+11:00 2026-04-06T01:30:00+10:30"},
		{lordHowe, "*/30 * * * *", "2026-04-05 01:10", "2026-04-05T01:30:00+11:00 2026-04-05T01:30:00+10:30 2026-04-05T02:00:00+10:30"},
		{havana, "@daily", "2026-03-07 12:00", "2026-03-08T01:00:00-04:00 2026-03-09T00:00:00-04:00"},
		{havana, "@daily", "2026-10-31 12:00", "2026-11-01T00:00:00-04:00 2026-11-02T00:00:00-05:00"},
		{santiago, "0 0 * * SUN", "2025-09-01 12:00", "2025-09-07T01:00:00-03:00 2025-09-14T00:00:00-03:00"},
		{santiago, "30 23 * * *", "2025-04-05 12:00", "2025-04-05T23:30:00-03:00 2025-04-06T23:30:00-04:00"},
		{apia, "0 9 30 12 *", "2011-06-01 00:00", "2011-12-31T09:00:00+14:00 2012-12-30T09:00:00+14:00"},
	} {
		t.Run(row.zone+" "+row.expr, func(t *testing.T) {
			from, err := time.ParseInLocation("2006-01-02 15:04", row.from, loadZone(t, row.zone))
			if err != nil {
				t.Fatal(err)
			}
			wantTicks(t, row.expr, from, row.ticks)
		})
	}
}

func TestPrevFarAway(t *testing.T) {
	for _, row := range []struct {
		expr string
		year int
		want string
	}{
		{"* * * * * ? 1999", 9999, "1999-12-31T23:59:59Z"},
		{"0 0 29 2 *", 2104, "2096-02-29T00:00:00Z"},
		{"* * * * * ? 2090", 2090, "none"},
		{"@yearly", 1971, "1970-01-01T00:00:00Z"},
		{"@yearly", 1970, "none"},
		{"@every 1s", 1970, "none"},
		{"@daily", 1, "none"},
	} {
		at := time.Date(row.year, 1, 1, 0, 0, 0, 0, time.UTC)
		if got := format(mustParse(t, row.expr).Prev(at)); got != row.want {
			t.Errorf("%q: Prev(%v) = %s, want %s", row.expr, at, got, row.want)
		}
	}
}

// nearClockChange returns a time within three hours of a change of loc's
// clocks, if it has any.
func nearClockChange(r *rand.Rand, loc *time.Location) time.Time {
	at := time.Date(2005+r.IntN(40), time.Month(1+r.IntN(12)), 1, 0, 0, 0, 0, loc)
	if _, change := at.ZoneBounds(); !change.IsZero() {
		at = change
	}
	return at.Add(time.Duration(r.Int64N(int64(6*time.Hour))) - 3*time.Hour)
}

func TestNextAndPrevAgree(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(choices string) string {
		words := strings.Fields(choices)
		return words[r.IntN(len(words))]
	}
	zones := loadZones(t)
	for range 1000 {
		expr := strings.Join([]string{
			pick("0 0 * 59 */7"),
			pick("0 30 * 15,45 */20"),
			pick("* */2 1/3 0 1 2 23 1-3"),
			pick("* * * L 1W 1-7"),
			pick("* * * 3,10 2"),
			pick("? ? SUN SUNL MON#2"),
			pick("* * * 2020-2030"),
		}, " ")
		at := nearClockChange(r, zones[r.IntN(len(zones))])
		t.Run(expr, func(t *testing.T) { wantAgreement(t, mustParse(t, expr), at) })
	}
}

// The model watches a clock minute by minute, as a cron daemon does.
func TestNextMatchesAWatchedClock(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	zones := loadZones(t)
	for range 300 {
		start := nearClockChange(r, zones[r.IntN(len(zones))]).Add(-30 * time.Hour).Truncate(time.Minute)
		end := start.Add(60 * time.Hour)
		minute, hour, stepped := 15*r.IntN(4), (22+r.IntN(6))%24, r.IntN(2) == 0
		expr := fmt.Sprintf("%d %d * * *", minute, hour)
		if stepped {
			expr = fmt.Sprintf("%d %d/2 * * *", minute, hour%2)
		}

		var want []int64
		latest := wallClock(start)
		for at := start.Add(time.Minute); at.Before(end); at = at.Add(time.Minute) {
			wall := wallClock(at)
			if stepped {
				if wall.Minute() == minute && wall.Hour()%2 == hour%2 {
					want = append(want, at.Unix())
				}
				continue
			}
			for due := at; latest.Before(wall); due = due.Add(time.Minute) {
				latest = latest.Add(time.Minute)
				if latest.Minute() != minute || latest.Hour() != hour {
					continue
				}
				if latest.Equal(wall) {
					want = append(want, at.Unix())
				} else {
					want = append(want, due.Unix())
				}
			}
		}
		slices.Sort(want)
		want = slices.Compact(want)

		var got []int64
		e := mustParse(t, expr)
		for at := e.Next(start); at.Before(end); at = e.Next(at) {
			got = append(got, at.Unix())
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q after %v in %v: ticks %v, want %v", expr, start, start.Location(), got, want)
		}
	}
}

func wallClock(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC)
}
