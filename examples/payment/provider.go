package main

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	latency     = 100 * time.Millisecond
	failureRate = 0.15 // before a charge is made, and again after
)

// A provider stands for a payment provider: slow, unreliable and idempotent by key. Its books
// are a table, so that all processes share them. It writes outside the shop's transactions,
// so no rollback undoes a charge.
type provider struct{ db *sql.DB }

type charge struct {
	cents      int
	processing bool
}

// charge charges an order's amount, unless the key has been used before, and returns the key's
// first charge. A new charge is often still processing.
func (p *provider) charge(ctx context.Context, key string, o order) (charge, error) {
	if rand.Float64() < failureRate {
		return charge{}, errors.New("the provider is unavailable")
	}
	result, err := p.db.ExecContext(ctx,
		"INSERT INTO example_charges (idempotency_key, order_id, cents) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", key, o.ID, o.Cents)
	if err != nil {
		return charge{}, err
	}
	inserted, err := result.RowsAffected()
	if err != nil {
		return charge{}, err
	}
	if err := sleep(ctx, latency); err != nil {
		return charge{}, err
	}
	if rand.Float64() < failureRate {
		return charge{}, errors.New("the provider's reply was lost")
	}
	c := charge{processing: inserted > 0 && rand.N(3) == 0}
	err = p.db.QueryRowContext(ctx, "SELECT cents FROM example_charges WHERE idempotency_key = $1", key).Scan(&c.cents)
	return c, err
}
