package policy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq/policy"
)

func TestExecutionRoundTripsThroughText(t *testing.T) {
	for want, e := range map[string]policy.Execution{
		"":                                  policy.Parallel(),
		"queue()":                           policy.Queue(),
		"cancelrunning()":                   policy.CancelRunning(),
		`ignoreifrunning().per("Acme")`:     policy.IgnoreIfRunning().Per("Acme"),
		"delay(1.5µs)":                      policy.Delay(1500),
		"limit(1000000)":                    policy.Limit(1_000_000),
		`rate(10,1h).per(" a,\").b ")`:      policy.Rate(10, time.Hour).Per(` a,").b `),
		`queue().rate(10,1s).per("acme")`:   policy.Queue().Per("acme").Rate(10, time.Second),
		`limit(3).rate(1,1m30s).per("ünï")`: policy.Limit(3).Rate(1, 90*time.Second).Per("ünï"),
	} {
		text, err := e.MarshalText()
		if err != nil || string(text) != want {
			t.Errorf("MarshalText() = %q, %v; want %q", text, err, want)
		}
		for _, form := range []string{want, e.String()} {
			back := policy.Limit(9).Per("other")
			if err := back.UnmarshalText([]byte(form)); err != nil || back != e {
				t.Errorf("%q is read as %v, %v", form, back, err)
			}
		}
	}
}

func TestExecutionIsReadLeniently(t *testing.T) {
	for text, want := range map[string]policy.Execution{
		" Parallel( ) ":                        {},
		"CancelRunning().Per(Acme)":            policy.CancelRunning().Per("Acme"),
		`LIMIT( 2 ) . per("k") . Rate(5, 1M) `: policy.Limit(2).Rate(5, time.Minute).Per("k"),
		"parallel().rate(1,1s)":                policy.Rate(1, time.Second),
	} {
		var got policy.Execution
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q is read as %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestBadTextLeavesAnExecutionAlone(t *testing.T) {
	for _, text := range []string{
		"queue", "queue(", "queue(1)", "parallel(1)", "serial()", "()", "limit()", "limit(x)", "limit(1,2)", "limit(0)",
		"limit(99999999999999999999)", "delay(5)", "rate(1)", "rate(1s,1)", "queue().limit(2)", "queue().per()",
		`queue().per("a)`, `per("a")`, "delay(1s).rate(1,1s)", "queue().rate(1,1s).rate(100,1h)", "queue().per(a).per(b)",
	} {
		e := policy.Limit(7)
		if err := e.UnmarshalText([]byte(text)); err == nil || e != policy.Limit(7) {
			t.Errorf("%q is read as %v, %v", text, e, err)
		}
	}
}

func TestSenselessExecutionsAreRefusedByName(t *testing.T) {
	for e, words := range map[policy.Execution][]string{
		policy.Limit(0):                                {"Limit 0"},
		policy.Limit(1_000_001):                        {"Limit 1000001"},
		policy.Delay(0):                                {"Delay 0s"},
		policy.Delay(-time.Second):                     {"Delay -1s"},
		policy.Rate(0, time.Second):                    {"Rate 0"},
		policy.Rate(1_000_001, time.Second):            {"Rate 1000001"},
		policy.Queue().Rate(1, 0):                      {"Rate", "0s"},
		policy.CancelRunning().Rate(1, time.Second):    {"Rate", "CancelRunning"},
		policy.IgnoreIfRunning().Rate(1, time.Second):  {"Rate", "IgnoreIfRunning"},
		policy.Delay(time.Second).Rate(1, time.Second): {"Rate", "Delay"},
		policy.Parallel().Per("k"):                     {"Per", "Parallel"},
	} {
		_, marshalErr := e.MarshalText()
		for _, err := range []error{e.Validate(), marshalErr, new(policy.Execution).UnmarshalText([]byte(e.String()))} {
			for _, word := range words {
				if err == nil || !strings.Contains(err.Error(), word) {
					t.Errorf("%v: got the error %v, want one that mentions %q", e, err, word)
				}
			}
		}
	}
}
