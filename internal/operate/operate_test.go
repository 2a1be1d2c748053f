package operate_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/operate"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2027, 1, 31, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		" Now ":                     "2027-01-31T11:00:00Z",
		"+5m":                       "2027-01-31T11:05:00Z",
		"-1d12h":                    "2027-01-29T23:00:00Z",
		"+7d":                       "2027-02-07T11:00:00Z",
		"2027-03-01T02:00:00+09:00": "2027-02-28T17:00:00Z",
		"2027-03-01T02:00:00+0530":  "2027-02-28T20:30:00Z",
		"2027-03-01t02:00z":         "2027-03-01T02:00:00Z",
		"2027-03-01 02:00":          "2027-03-01T01:00:00Z",
		"2027-03-01":                "2027-02-28T23:00:00Z",
	} {
		got, err := operate.ParseTime(text, now)
		expect.Equal(t, "the error for "+text, err, nil)
		expect.Equal(t, text, got.UTC().Format(time.RFC3339), want)
	}
	for _, text := range []string{"", "5m", "+", "+5", "+d", "+1d-1h", "+1.5d", "+999999d", "01/02/2027", "2027-02-30"} {
		if got, err := operate.ParseTime(text, now); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestDurationsAndNumbers(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0s", 250 * time.Millisecond: "250ms", 1500 * time.Millisecond: "1s", 200 * time.Second: "3m 20s",
		time.Hour + time.Second: "1h", -50 * time.Hour: "-2d 2h", dueq.Forever: "forever", math.MinInt64: "-106751d 23h",
	} {
		expect.Equal(t, d.String(), operate.FormatDuration(d), want)
	}
	for n, want := range map[int]string{0: "0", 999: "999", -999: "-999", 1000: "1,000", -1234567: "-1,234,567"} {
		expect.Equal(t, fmt.Sprint(n), operate.Number(n), want)
	}
}

func TestTicks(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	expect.Equal(t, "LoadLocation's error", err, nil)
	upTo := time.Date(2026, 3, 30, 2, 30, 0, 0, berlin)
	for cron, want := range map[string][]string{
		"30 2 * * *":       {"2026-03-30T02:30:00+02:00", "2026-03-29T03:30:00+02:00", "2026-03-28T02:30:00+01:00"},
		"* * * * * *":      {"2026-03-30T02:30:00+02:00", "2026-03-30T02:29:59+02:00", "2026-03-30T02:29:58+02:00"},
		"0 0 29 2 *":       {"2024-02-29T00:00:00+01:00", "2020-02-29T00:00:00+01:00", "2016-02-29T00:00:00+01:00"},
		"0 0 0 1 1 ? 2025": {"2025-01-01T00:00:00+01:00"},
		"nonsense":         nil,
	} {
		var got []string
		for _, tick := range operate.Ticks(dueq.Schedule{Cron: cron, Location: berlin}, upTo, 3) {
			got = append(got, tick.Format(time.RFC3339))
		}
		expect.Equal(t, cron, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestStepTellsTasksOfOneTypeApart(t *testing.T) {
	s := dueq.Schedule{Name: "night", Tasks: []dueq.Task{{Type: "load"}, {Type: "load", ID: "eu"}, {Type: "sync", Mode: dueq.Update("k")}}}
	for i, want := range []string{"night@1970-01-02T00:00:00Z", "eu@1970-01-02T00:00:00Z", ""} {
		ref, known := operate.Step(s, i, time.Unix(86400, 0))
		expect.Equal(t, "whether it is known", known, want != "")
		if known {
			expect.Equal(t, "Ref", ref, dueq.Ref{Type: "load", ID: want})
		}
	}
}
