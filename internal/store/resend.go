package store

import (
	"errors"
	"fmt"
	"time"
)

// resendWindow is the longest that a call is resent, except under resendUnlessBadData. It is well
// within the three minutes for which Redis keeps a sender's last answer.
const resendWindow = time.Minute

// errInterrupted reports that a call under resendUnlessOutage has met an outage.
var errInterrupted = errors.New("interrupted")

// A resendPolicy decides which failures of a call lead to sending it again, and for how long.
// Every policy resends a call while its Cluster slot moves, and while the replicas that
// WaitReplicas asks for have not confirmed it.
type resendPolicy uint8

const (
	// resendBriefly is the default. It resends through an outage for outageTimeout.
	resendBriefly resendPolicy = iota
	// resendThroughOutage resends through an outage for the whole resendWindow.
	resendThroughOutage
	// resendUnlessBadData resends after any error but bad data, for as long as the call's context
	// lasts. The guard may expire meanwhile, so the script must also be fenced by a claim's token.
	resendUnlessBadData
	// resendUnlessOutage fails with errInterrupted at the first outage. It is for a call whose
	// arguments were read from Redis, since a restart may have made them untrue.
	resendUnlessOutage
)

// A failureHistory is what a resendPolicy needs to know of a call's earlier failures. The zero
// value is for a call that has not failed yet.
type failureHistory struct {
	firstSent time.Time
	// limit is the time limit for the latest kind of failure, and counts from since. A change of
	// limit restarts the clock, so that a slot's move does not use up the time allowed for an outage.
	limit time.Duration
	since time.Time
}

// decide considers a send that began at sent, and had failed with err by now. It returns the history
// with that failure added, and the error to give up with, which is nil if the call should be resent.
func (p resendPolicy) decide(h failureHistory, err error, sent, now time.Time) (failureHistory, error) {
	limit := p.timeLimit(err)
	switch {
	case h.firstSent.IsZero():
		h = failureHistory{firstSent: sent, limit: limit, since: sent}
	case limit != h.limit:
		h.limit, h.since = limit, sent
	}
	switch {
	case p == resendUnlessOutage && IsOutage(err) && !hasPrefix(err, slotMoving...):
		return h, fmt.Errorf("%w: %w", errInterrupted, err)
	case p == resendUnlessBadData && !IsBadData(err):
		return h, nil
	case now.Sub(h.since) >= h.limit || now.Sub(h.firstSent) >= resendWindow:
		return h, err
	}
	return h, nil
}

// timeLimit returns for how long a call that keeps failing with err is worth resending.
func (p resendPolicy) timeLimit(err error) time.Duration {
	switch {
	case hasPrefix(err, slotMoving...):
		return resendWindow
	case errors.Is(err, errNotReplicated):
		return replicaTimeout
	case !IsOutage(err):
		return 0
	case p == resendThroughOutage:
		return resendWindow
	}
	return outageTimeout
}
