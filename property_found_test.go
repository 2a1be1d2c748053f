package dueq_test

import (
	"errors"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

// This file has cases that TestAgainstModel reaches only in a long search.

func TestARestingHolderShowsThatOthersHoldItBack(t *testing.T) {
	each(t, func(r *rig) {
		holder, other := r.opens(inLane(policy.Queue(), "holder")), r.opens(inLane(policy.Limit(2), "other"))
		r.holdOpen(holder).end(dueq.RetryAfter(0, errors.New("again")))
		r.shows(holder, dueq.Waiting, dueq.CauseRetrying)

		running := r.holdOpen(other)
		r.shows(holder, dueq.Waiting, dueq.CauseLane)
		running.end(nil)
		r.shows(holder, dueq.Waiting, dueq.CauseRetrying)
	})
}
