package store

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/dueq/dueq/internal/expect"
)

// A serverError is an error reply from Redis.
type serverError string

func (e serverError) Error() string { return string(e) }
func (serverError) RedisError()     {}

func TestResendPolicies(t *testing.T) {
	var (
		network      = io.EOF
		loading      = serverError("LOADING Redis is loading the dataset in memory")
		moved        = serverError("MOVED 1 127.0.0.1:7000")
		tryAgain     = serverError("TRYAGAIN Multiple keys request during rehashing of slot")
		wrongType    = serverError("WRONGTYPE Operation against a key holding the wrong kind of value")
		full         = serverError("OOM command not allowed")
		unreplicated = fmt.Errorf("%w: 0 of 1 replicas have it", errNotReplicated)
	)
	const (
		resend    = "resend"
		giveUp    = "give up"
		interrupt = "interrupt"

		ms, s = time.Millisecond, time.Second
	)
	// Each send begins when the previous one failed, and the first begins at 0.
	type failure struct {
		at   time.Duration
		err  error
		want string
	}
	for _, test := range []struct {
		name     string
		policy   resendPolicy
		failures []failure
	}{
		{"an outage", resendBriefly, []failure{{0, network, resend}, {2*s - ms, loading, resend}, {2 * s, network, giveUp}}},
		{"a slow first send", resendBriefly, []failure{{2 * s, network, giveUp}}},
		{"a slot's move", resendBriefly, []failure{{0, moved, resend}, {60*s - ms, tryAgain, resend}, {60 * s, moved, giveUp}}},
		{"missing replicas", resendBriefly, []failure{{5*s - ms, unreplicated, resend}, {5 * s, unreplicated, giveUp}}},
		{"bad data", resendBriefly, []failure{{0, wrongType, giveUp}}},
		{"another error", resendBriefly, []failure{{0, network, resend}, {0, full, giveUp}}},
		{"an outage after a move", resendBriefly, []failure{{30 * s, moved, resend}, {32*s - ms, network, resend}, {32 * s, network, giveUp}}},
		{"the window covers all kinds", resendBriefly, []failure{{59 * s, moved, resend}, {60 * s, network, giveUp}}},

		{"a long outage", resendThroughOutage, []failure{{0, network, resend}, {60*s - ms, loading, resend}, {60 * s, network, giveUp}}},
		{"missing replicas are no outage", resendThroughOutage, []failure{{5 * s, unreplicated, giveUp}}},
		{"a full server is no outage", resendThroughOutage, []failure{{0, full, giveUp}}},

		{"beyond the window", resendUnlessBadData, []failure{{0, full, resend}, {time.Hour, network, resend}, {2 * time.Hour, moved, resend}}},
		{"until bad data", resendUnlessBadData, []failure{{0, network, resend}, {0, wrongType, giveUp}}},

		{"a broken connection", resendUnlessOutage, []failure{{0, network, interrupt}}},
		{"a restart after a move", resendUnlessOutage, []failure{{0, moved, resend}, {30 * s, tryAgain, resend}, {30 * s, loading, interrupt}}},
		{"missing replicas do not interrupt", resendUnlessOutage, []failure{{0, unreplicated, resend}, {5 * s, unreplicated, giveUp}}},
		{"bad data does not interrupt", resendUnlessOutage, []failure{{0, wrongType, giveUp}}},
	} {
		t.Run(test.name, func(t *testing.T) {
			var history failureHistory
			start := time.Unix(1_800_000_000, 0)
			sent := start
			for i, f := range test.failures {
				var err error
				now := start.Add(f.at)
				history, err = test.policy.decide(history, f.err, sent, now)
				sent = now

				got := giveUp
				switch {
				case err == nil:
					got = resend
				case !errors.Is(err, f.err):
					t.Fatalf("failure %d: the error %q does not wrap %q", i, err, f.err)
				case errors.Is(err, errInterrupted):
					got = interrupt
				}
				expect.Equal(t, fmt.Sprint("the decision after failure ", i), got, f.want)
			}
		})
	}
}
