package policy_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq/policy"
)

func TestExponentialDelay(t *testing.T) {
	widest := policy.Exponential(1, math.MaxInt64)
	for _, tt := range []struct {
		backoff policy.Backoff
		attempt int
		ceiling time.Duration
	}{
		{policy.Backoff{}, math.MinInt, time.Second},
		{policy.Backoff{}, 1, time.Second},
		{policy.Backoff{}, 2, 2 * time.Second},
		{policy.Backoff{}, 12, 2048 * time.Second},
		{policy.Backoff{}, 13, time.Hour},
		{policy.Backoff{}, math.MaxInt, time.Hour},
		{policy.Exponential(time.Minute, time.Minute), 1, time.Minute},
		{widest, 63, 1 << 62},
		{widest, 64, math.MaxInt64},
		{widest, 65, math.MaxInt64},
		{policy.Steps(), 1, time.Second},
		{policy.Fixed(-1), 2, 2 * time.Second},
	} {
		seen := map[time.Duration]bool{}
		for range 200 {
			d := tt.backoff.Delay(tt.attempt)
			if d > tt.ceiling || d < tt.ceiling-tt.ceiling/4 {
				t.Fatalf("%v after attempt %d: %v, want within a quarter below %v", tt.backoff, tt.attempt, d, tt.ceiling)
			}
			seen[d] = true
		}
		if len(seen) == 1 {
			t.Errorf("%v after attempt %d has no jitter", tt.backoff, tt.attempt)
		}
	}
}

func TestExactDelay(t *testing.T) {
	for backoff, want := range map[policy.Backoff][]time.Duration{ // from attempt 0
		policy.Fixed(0):       {0, 0, 0},
		policy.Fixed(5):       {5, 5, 5},
		policy.Steps(7, 0, 3): {7, 7, 0, 3, 3},
	} {
		for attempt, d := range want {
			if got := backoff.Delay(attempt); got != d {
				t.Errorf("%v after attempt %d: %v, want %v", backoff, attempt, got, d)
			}
		}
	}
}

func TestInvalidBackoff(t *testing.T) {
	for backoff, want := range map[policy.Backoff]string{
		policy.Exponential(-1, time.Hour):           "first is negative",
		policy.Exponential(0, time.Hour):            "first is zero",
		policy.Exponential(time.Minute, 0):          "max (0s) is less than first (1m0s)",
		policy.Fixed(-time.Second):                  "negative (-1s)",
		policy.Steps():                              "no steps",
		policy.Steps(1, -1):                         "step 2 is negative",
		policy.Steps(make([]time.Duration, 101)...): "at most 100",
	} {
		_, marshalErr := backoff.MarshalText()
		unmarshalErr := new(policy.Backoff).UnmarshalText([]byte(backoff.String()))
		for _, err := range []error{backoff.Validate(), marshalErr, unmarshalErr} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%v: got error %v, want %q", backoff, err, want)
			}
		}
	}
}

func TestBackoffText(t *testing.T) {
	for backoff, want := range map[policy.Backoff]string{
		{}: "",
		policy.Exponential(time.Second, time.Hour): "exponential(1s,1h)",
		policy.Fixed(0):                                    "fixed(0s)",
		policy.Fixed(math.MaxInt64):                        "fixed(2562047h47m16.854775807s)",
		policy.Steps(1500, 10*time.Second, 70*time.Minute): "steps(1.5µs,10s,1h10m)",
		policy.Steps(make([]time.Duration, 100)...):        "steps(" + strings.Repeat("0s,", 99) + "0s)",
	} {
		if text, err := backoff.MarshalText(); err != nil || string(text) != want {
			t.Errorf("got %q, %v; want %q", text, err, want)
		}
		loose := " " + strings.NewReplacer("(", " ( ", ",", " , ", ")", " ) ").Replace(strings.ToUpper(want))
		for _, text := range []string{want, loose} {
			got := policy.Fixed(1)
			if err := got.UnmarshalText([]byte(text)); err != nil || got != backoff {
				t.Errorf("%q: got %v, %v; want %v", text, got, err, backoff)
			}
		}
	}
}

func TestBackoffRefusesBadText(t *testing.T) {
	for _, text := range []string{
		"5s", "fixed", "fixed()", "fixed(5)", "fixed(1s", "fixed(1s)x", "fixed(1 0s)", "fixed(1s,2s)",
		"exponential(1s)", "steps(1s,)", "linear(1s)", "(1s)",
	} {
		b := policy.Fixed(1)
		if err := b.UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), text) || b != policy.Fixed(1) {
			t.Errorf("%q: got %v, %v", text, b, err)
		}
	}
}
