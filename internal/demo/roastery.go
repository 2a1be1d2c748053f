package demo

import (
	"context"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

type batch struct {
	Coffee  string `json:"coffee"`
	Kilos   int    `json:"kilos"`
	Roaster string `json:"roaster"`
}

type parcel struct {
	Customer string `json:"customer"`
	Carrier  string `json:"carrier"`
}

var (
	// Each roaster takes one batch at a time, in order.
	roast = dueq.Define(dueq.Task{Type: "beans:roast", Retention: shortRetention}, func(b batch, t *dueq.Task) {
		t.Policy = policy.Queue().Per(b.Roaster)
	})

	// There are three packing tables.
	pack = dueq.Define[parcel](dueq.Task{Type: "parcel:pack", Policy: policy.Limit(3), Retention: shortRetention})

	// Each carrier's API allows three labels in 20 seconds.
	label = dueq.Define(dueq.Task{Type: "parcel:label", Retention: shortRetention}, func(p parcel, t *dueq.Task) {
		t.Policy = policy.Rate(3, 20*time.Second).Per(p.Carrier)
	})

	track = dueq.Define[parcel](dueq.Task{Type: "parcel:track", Retention: shortRetention})
)

func (s *shop) addRoastery() {
	roast.Handle(s.web, sleepingHandler[batch](8*time.Second, 16*time.Second))
	pack.Handle(s.web, sleepingHandler[parcel](4*time.Second, 10*time.Second))
	label.Handle(s.web, sleepingHandler[parcel](0, time.Second))
	track.Handle(s.web, trackParcel)

	// The first three types get more tasks than their lanes let through, so some are always waiting.
	nextBatch := idSequence("batch", 300)
	s.addDemand(24, 9, func() dueq.Task {
		return roast.Task(nextBatch(), batch{oneOf(coffees...), between(5, 15), oneOf("big-drum", "small-drum")})
	})
	s.addDemand(42, 14, parcelsFor(pack))
	s.addDemand(42, 12, parcelsFor(label))
	s.addDemand(9, 20, parcelsFor(track))
}

func parcelsFor(step dueq.Definition[parcel]) func() dueq.Task {
	nextID := idSequence("parcel", 7000)
	return func() dueq.Task { return step.Task(nextID(), parcel{anyCustomer(), oneOf("post", "courier")}) }
}

// trackParcel polls the carrier by snoozing, which does not use up an attempt.
func trackParcel(_ context.Context, a *dueq.Attempt, _ parcel) error {
	if time.Since(a.CreatedAt) < time.Minute {
		return dueq.Snooze(30 * time.Second)
	}
	return a.SetResult(oneOf("handed over", "left with a neighbour", "in the parcel locker"))
}
