package main

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

const pollInterval = 300 * time.Millisecond

type order struct {
	ID    string `json:"id"`
	Cents int    `json:"cents"`
}

var settlement = dueq.Define[order](dueq.Task{
	Type: "payment:settle",
	// The safety net: if this process dies before its Execute, a worker takes over.
	Delay:   2 * time.Second,
	Timeout: 10 * time.Second,
	Backoff: policy.Exponential(100*time.Millisecond, time.Second),
	// An order's ID is refused for as long as its task is kept.
	Retention: dueq.Forever,
})

type shop struct {
	queue  *dueq.Queue
	worker *dueq.Worker
	ledger *ledger
	log    *log.Logger
}

// pay is what a request handler would do. Once it has returned nil, the order
// settles, whatever becomes of this process.
func (s *shop) pay(ctx context.Context, o order) error {
	return s.queue.WithLock(ctx, o.ID, func(ctx context.Context) error {
		receipt, err := s.queue.Enqueue(ctx, settlement.Task(o.ID, o))
		if errors.Is(err, dueq.ErrDuplicate) {
			return nil
		}
		if err != nil {
			return err
		}
		// The first attempt is made while the customer waits. Workers make the rest.
		if _, err := s.worker.Execute(ctx, receipt.Ref); err != nil {
			s.log.Printf("%s accepted, and not yet settled: %v", o.ID, err)
		}
		return nil
	})
}

// settle may run any number of times for one order, so the ledger gets a key by
// which to recognise it.
func (s *shop) settle(ctx context.Context, a *dueq.Attempt, o order) error {
	answer, err := s.ledger.charge(ctx, a.IdempotencyKey, o)
	if err != nil {
		return err
	}
	if answer == processing {
		return dueq.Snooze(pollInterval) // Polling spends no attempt.
	}
	s.log.Printf("%s settled at attempt %d", o.ID, a.Number)
	return nil
}
