package main

import (
	"context"
	"database/sql"
	"log"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
	"github.com/dueq/dueq/sqloutbox"
)

// The times in this file are short, so that the example ends within seconds.
const (
	headStart    = 500 * time.Millisecond // how long a request has to run its task before the workers may
	pollInterval = 300 * time.Millisecond // between checks of a charge that is still processing
)

type order struct {
	ID    string `json:"id"`
	Item  string `json:"item"`
	Cents int    `json:"cents"`
}

var settlement = dueq.Define[order](dueq.Task{
	Type:    "payment:settle",
	Delay:   headStart, // This only decides who tries first. Correctness does not depend on it.
	Timeout: 10 * time.Second,
	Backoff: policy.Exponential(100*time.Millisecond, time.Second),
})

// A shop is one replica of the application. Requests and handlers share it, and it needs no lock
// because its fields never change.
type shop struct {
	db       *sql.DB
	outbox   *sqloutbox.Outbox
	worker   *dueq.Worker
	provider *provider
	log      *log.Logger
	// settleTimeout is how long a request waits for Redis and the first attempt.
	settleTimeout time.Duration
}

// placeOrder is what a request handler does. The order and its task commit together or not
// at all, so a committed order settles whatever becomes of this process.
func (s *shop) placeOrder(ctx context.Context, o order) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // After Commit it does nothing.

	if _, err := tx.ExecContext(ctx, "INSERT INTO example_orders (order_id, cents) VALUES ($1, $2)", o.ID, o.Cents); err != nil {
		return err
	}
	if _, err := s.outbox.Enqueue(ctx, tx, settlement.Task(o.ID, o)); err != nil {
		return err
	}
	if err := reserve(ctx, o.Item); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}

	// The order is committed, so nothing may fail the request from here on.
	if err := s.settleNow(ctx, o); err != nil {
		s.log.Printf("%s is left to the workers: %v", o.ID, err)
	}
	return nil
}

// settleNow makes the first attempt while the customer waits. If the transaction has outlasted
// the head start, a worker may claim the task first, and Execute then refuses it.
func (s *shop) settleNow(ctx context.Context, o order) error {
	ctx, cancel := context.WithTimeout(ctx, s.settleTimeout)
	defer cancel()
	if err := s.outbox.Flush(ctx); err != nil {
		return err
	}
	_, err := s.worker.Execute(ctx, settlement.Ref(o.ID))
	return err
}

// settle is the task's handler, and may run any number of times for one order. The provider's
// key makes the charge happen once, and Once's key the booking. Both come from the order's ID,
// so they hold even if the task is rerun or registered anew.
func (s *shop) settle(ctx context.Context, _ *dueq.Attempt, o order) error {
	c, err := s.provider.charge(ctx, "charge/"+o.ID, o)
	if err != nil {
		return err
	}
	if c.processing {
		return dueq.Snooze(pollInterval) // A snooze does not use up an attempt.
	}

	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // After Commit it does nothing.

	if first, err := s.outbox.Once(ctx, tx, "book/"+o.ID); err != nil || !first {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO example_bookings (order_id, cents) VALUES ($1, $2)", o.ID, c.cents); err != nil {
		return err
	}
	return tx.Commit()
}
