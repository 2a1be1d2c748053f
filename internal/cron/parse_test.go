package cron_test

import (
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq/internal/cron"
)

// Each expression with its first ticks after Thursday 1 January 2026, 00:00 UTC.
var accepted = []struct{ expr, ticks string }{
	{"30 2 * * *", "2026-01-01T02:30:00Z 2026-01-02T02:30:00Z"},
	{" \t30  2\t* *   * \n", "2026-01-01T02:30:00Z"},
	{"* * * * * *", "2026-01-01T00:00:01Z 2026-01-01T00:00:02Z"},
	{"23 0/1 * * * ?", "2026-01-01T00:00:23Z 2026-01-01T00:01:23Z"},
	{"0/5 * ? * *", "2026-01-01T00:05:00Z 2026-01-01T00:10:00Z"},
	{"*/60 * * * *", "2026-01-01T01:00:00Z 2026-01-01T02:00:00Z"},
	{"0 23-1 * * *", "2026-01-01T01:00:00Z 2026-01-01T23:00:00Z 2026-01-02T00:00:00Z"},
	{"0 0 1 mAr,Jul *", "2026-03-01T00:00:00Z 2026-07-01T00:00:00Z"},
	{"0 0 * * Fri-MON", "2026-01-02T00:00:00Z 2026-01-03T00:00:00Z 2026-01-04T00:00:00Z 2026-01-05T00:00:00Z 2026-01-09T00:00:00Z"},
	{"0 0 * * 0", "2026-01-04T00:00:00Z"},
	{"0 0 * * 7", "2026-01-04T00:00:00Z"},
	{"0 0 3 * MON", "2026-01-03T00:00:00Z 2026-01-05T00:00:00Z"},
	{"0 0 31 2 MON", "2026-02-02T00:00:00Z"},
	{"0 0 L * *", "2026-01-31T00:00:00Z 2026-02-28T00:00:00Z"},
	{"0 0 l-2 * ?", "2026-01-29T00:00:00Z 2026-02-26T00:00:00Z"},
	{"0 0 LW * *", "2026-01-30T00:00:00Z 2026-02-27T00:00:00Z"},
	{"0 0 L-1W * *", "2026-01-30T00:00:00Z 2026-02-27T00:00:00Z 2026-03-30T00:00:00Z 2026-04-29T00:00:00Z 2026-05-29T00:00:00Z"},
	{"0 0 l-1w 2 ?", "2026-02-27T00:00:00Z 2027-02-26T00:00:00Z 2028-02-28T00:00:00Z"},
	{"0 0 L-30W,15 * *", "2026-01-15T00:00:00Z 2026-02-15T00:00:00Z 2026-03-02T00:00:00Z 2026-03-15T00:00:00Z 2026-04-15T00:00:00Z"},
	{"0 0 0 L-28W 2 ? 2026-2032", "2028-02-01T00:00:00Z 2032-02-02T00:00:00Z none"},
	{"0 0 L-0 * *", "2026-01-31T00:00:00Z"},
	{"0 0 L-0W * *", "2026-01-30T00:00:00Z"},
	{"0 /5 * * * ?", "2026-01-01T00:05:00Z 2026-01-01T00:10:00Z"},
	{"0 0 /10 /6 ?", "2026-01-11T00:00:00Z 2026-01-21T00:00:00Z 2026-01-31T00:00:00Z 2026-07-01T00:00:00Z"},
	{"0 0 15w * *", "2026-01-15T00:00:00Z 2026-02-16T00:00:00Z"},
	{"0 0 ? * 6#3", "2026-01-17T00:00:00Z 2026-02-21T00:00:00Z"},
	{"0 0 ? * 6L", "2026-01-31T00:00:00Z 2026-02-28T00:00:00Z"},
	{"0 0 ? * 7l,FriL,wed#L", "2026-01-25T00:00:00Z 2026-01-28T00:00:00Z 2026-01-30T00:00:00Z"},
	{"0 0 29 2 *", "2028-02-29T00:00:00Z 2032-02-29T00:00:00Z"},
	{"0 0 * 2 MON#5", "2044-02-29T00:00:00Z 2072-02-29T00:00:00Z 2112-02-29T00:00:00Z"},
	{"0 0 12 * * ? *", "2026-01-01T12:00:00Z"},
	{"0 0 0 ? * MON#2 2027", "2027-01-11T00:00:00Z"},
	{"0 0 0 1 1 ? 2090,2199", "2090-01-01T00:00:00Z 2199-01-01T00:00:00Z none"},
	{"0 0 0 1 1 ? 2030-2031", "2030-01-01T00:00:00Z 2031-01-01T00:00:00Z none"},
	{"0 0 0 1 1 ? 2031/5", "2031-01-01T00:00:00Z 2036-01-01T00:00:00Z"},
	{"0 0 0 1 1 ? */10", "2030-01-01T00:00:00Z 2040-01-01T00:00:00Z"},
	{"0 0 0 1 1 ? 2020", "none"},
	{"@hourly", "2026-01-01T01:00:00Z"},
	{" @DAILY ", "2026-01-02T00:00:00Z"},
	{"@midnight", "2026-01-02T00:00:00Z"},
	{"@Weekly", "2026-01-04T00:00:00Z"},
	{"@monthly", "2026-02-01T00:00:00Z"},
	{"@yearly", "2027-01-01T00:00:00Z"},
	{"@annually", "2027-01-01T00:00:00Z"},
	{"@every 1s", "2026-01-01T00:00:01Z"},
	{"@EVERY\t 1M30S", "2026-01-01T00:01:30Z 2026-01-01T00:03:00Z"},
	{"@every 11s", "2026-01-01T00:00:03Z 2026-01-01T00:00:14Z"},
	{"@daily" + strings.Repeat(" ", 250), "2026-01-02T00:00:00Z"},
}

var refused = []struct{ expr, cause string }{
	{"", "empty"},
	{" \t", "empty"},
	{"* * * *", "found 4"},
	{"* * * * * * * *", "found 8"},
	{"@daily" + strings.Repeat(" ", 251), "limit is 256"},
	{"TZ=UTC", "given separately"},
	{" cron_tz=Europe/Paris 0 0 * * *", "given separately"},
	{"60 * * * * *", "second field"},
	{"60 * * * *", "minute field"},
	{", * * * *", "minute field"},
	{"1,,2 * * * *", "minute field"},
	{"*-5 * * * *", "minute field"},
	{"+5 * * * *", "minute field"},
	{"*/0 * * * *", "minute field"},
	{"*/99999999999999999999 * * * *", "minute field"},
	{"H * * * *", "minute field"},
	{"\xff * * * *", "minute field"},
	{"0 24 * * *", "hour field"},
	{"0 1-2-3 * * *", "hour field"},
	{"0 0 0 * *", "day-of-month field"},
	{"0 0 32W * *", "day-of-month field"},
	{"0 0 W * *", "day-of-month field"},
	{"0 0 31 2 *", `day-of-month field "31": never fires`},
	{"0 0 31W 4,6 *", `day-of-month field "31w": never fires`},
	{"0 0 L-30 2 *", `day-of-month field "l-30": never fires`},
	{"0 0 0 30 2 ? 2028", `day-of-month field "30": never fires`},
	{"0 0 * 13 *", "month field"},
	{"0 0 * MON *", "month field"},
	{"0 0 * * 8", "weekday field"},
	{"0 0 * * L", "weekday field"},
	{"0 0 * * MON#6", "weekday field"},
	{"0 0 1 1 * 2030", "weekday field"},
	{"0 0 0 ? * 2 *", `weekday field "2": a number is ambiguous`},
	{"0 0 0 ? * 6L 2030", `weekday field "6l": a number is ambiguous`},
	{"0 0 0 ? * MON,6#3 2030", `weekday field "mon,6#3": a number is ambiguous`},
	{"0 0 0 ? * MON-5 2030", `weekday field "mon-5": a number is ambiguous`},
	{"0 0 0 * * ? 30", "year field"},
	{"0 0 0 * * ? 2030-2200", "year field"},
	{"0 0 0 * * ? 2031-2030", "year field"},
	{"0 0 0 * * ? ,", "year field"},
	{"0 0 0 29 2 ? 2100", `year field "2100": never fires`},
	{"0 0 L-31W * *", "day-of-month field"},
	{"0 0 L-29W 2 *", `day-of-month field "l-29w": never fires`},
	{"0 0 0 L-28W 2 ? 2027", `year field "2027": never fires`},
	{"0 / * * * ?", "minute field"},
	{"0 /0 * * * ?", "minute field"},
	{"0 /90 * * * ?", "minute field"},
	{"0 0 12 ? * L", `write "SAT"`},
	{"0 0 12 ? * 2-6 *", `write "MON-FRI" for what Quartz means`},
	{"0 0 * * Monday-Friday", `write "MON-FRI"`},
	{"0 0 1 Sept *", `write "SEP"`},
	{"H/15 * * * *", `write "*/15"`},
	{"0 12 ? * MON *", `write "0 0 12 ? * MON *"`},
	{"15 10 ? * 6L 2030", `write "0 15 10 ? * FRIL 2030"`},
	{"@every_minute", `write "* * * * *"`},
	{"@every 7d", "168h"},
	{"@reboot", "descriptor"},
	{"@manual", "descriptor"},
	{"@every_start 5s", "descriptor"},
	{"@daily 5", "descriptor"},
	{"@every", "want a duration"},
	{"@every 5", "want a duration"},
	{"@every 5s 5s", "want a duration"},
	{"@every 0s", "at least 1s"},
	{"@every -5s", "at least 1s"},
	{"@every 1500ms", "whole seconds"},
}

func TestParseAccepts(t *testing.T) {
	for _, row := range accepted {
		t.Run(row.expr, func(t *testing.T) {
			wantTicks(t, row.expr, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), row.ticks)
		})
	}
}

func TestParseRefuses(t *testing.T) {
	for _, row := range refused {
		if _, err := cron.Parse(row.expr); err == nil || !strings.Contains(err.Error(), row.cause) {
			t.Errorf("Parse(%q) = %v, want an error with %q", row.expr, err, row.cause)
		}
	}
}

func FuzzParse(f *testing.F) {
	for i, row := range accepted {
		f.Add(row.expr, uint32(i)*100_000_000, uint8(i))
	}
	for _, row := range refused {
		f.Add(row.expr, uint32(0), uint8(0))
	}
	zones := loadZones(f)
	f.Fuzz(func(t *testing.T, expr string, unix uint32, zone uint8) {
		e, err := cron.Parse(expr)
		if err != nil {
			return
		}
		if e.Next(time.Time{}).IsZero() {
			t.Fatalf("%q was accepted but never fires", expr)
		}
		_ = e.Warnings()
		wantAgreement(t, e, time.Unix(int64(unix), 0).In(zones[int(zone)%len(zones)]))
	})
}
