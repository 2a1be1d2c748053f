package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

type order struct {
	Number   int    `json:"number"`
	Customer string `json:"customer"`
	Coffee   string `json:"coffee"`
	Bags     int    `json:"bags"`
	Cents    int    `json:"cents"`
	Express  bool   `json:"express"`
}

func (o order) id() string { return fmt.Sprintf("order-%d", o.Number) }

// declined depends only on the order's number, so that a rerun is declined again.
func (o order) declined() bool { return o.Number%50 == 3 }

var (
	// The order's ID is the task's, so an order that is sent twice is charged once.
	charge = dueq.Define(dueq.Task{
		Type: "payment:charge", MaxAttempts: 4, Backoff: policy.Exponential(4*time.Second, time.Minute),
		Timeout: 10 * time.Second, Retention: shortRetention,
	}, func(o order, t *dueq.Task) {
		t.Headers = map[string]string{"channel": oneOf("web", "app")}
		if o.Express {
			t.Priority = 1
		}
	})

	// The receipt of an order that was declined stays Blocked.
	receipt = dueq.Define(dueq.Task{Type: "email:receipt", Retention: shortRetention}, func(o order, t *dueq.Task) {
		t.DependsOn = dueq.Needs(charge.Ref(o.id()))
	})

	askForReview = dueq.Define[string](dueq.Task{Type: "email:review", Delay: 3 * time.Minute, Priority: -1, Retention: shortRetention})

	// The carrier sends a text every five seconds, and a code that comes late is of no use.
	sendCode = dueq.Define[string](dueq.Task{
		Type: "sms:code", Priority: 2, Policy: policy.Delay(5 * time.Second), IgnoreAfter: 15 * time.Second, Retention: shortRetention,
	})
)

func (s *shop) addCheckout() {
	charge.Handle(s.web, chargeCard)
	receipt.Handle(s.web, sleepingHandler[order](0, time.Second))
	askForReview.Handle(s.web, sleepingHandler[string](0, time.Second))
	sendCode.Handle(s.web, sleepingHandler[string](0, time.Second))

	number := 1000
	s.demands = append(s.demands, demand{perMinute: 120, maxWaiting: 100, tasks: func() []dueq.Task {
		number++
		return checkOut(number)
	}})
	s.addDemand(10, 50, func() dueq.Task { return askForReview.Task("", anyCustomer()) })
	s.addDemand(15, 10, func() dueq.Task { return sendCode.Task("", anyCustomer()) })
}

func checkOut(number int) []dueq.Task {
	bags := between(1, 4)
	o := order{Number: number, Customer: anyCustomer(), Coffee: oneOf(coffees...), Bags: bags, Cents: bags * 1150, Express: chance(20)}
	tasks := []dueq.Task{charge.Task(o.id(), o), receipt.Task(o.id(), o)}
	if clickedTwice := chance(10); clickedTwice {
		return append(tasks, tasks...)
	}
	return tasks
}

func chargeCard(ctx context.Context, a *dueq.Attempt, o order) error {
	if err := simulateWork(ctx, between(0, 2*time.Second)); err != nil {
		return err
	}
	switch {
	case o.declined():
		return dueq.Permanent(errors.New("card declined: " + oneOf("insufficient funds", "expired card")))
	case chance(3):
		return dueq.RetryAfter(20*time.Second, errors.New("gateway: 429 Too Many Requests"))
	case chance(12):
		return errors.New("gateway: 503 Service Unavailable")
	}
	return a.SetResult(map[string]any{"charge": "ch_" + rand.Text()[:12], "cents": o.Cents})
}
