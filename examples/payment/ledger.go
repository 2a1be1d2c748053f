package main

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	latency     = 100 * time.Millisecond
	failureRate = 0.15 // before a charge is booked, and again after
)

type answer int

const (
	processing answer = iota + 1
	settled
)

// A ledger stands for a payment provider: slow, unreliable and idempotent. Its
// books are a hash in Redis, so that all processes share them.
type ledger struct {
	rdb   *redis.Client
	books string
}

// charge books an order unless it knows the key. A new charge is often still processing.
func (l *ledger) charge(ctx context.Context, key string, o order) (answer, error) {
	if rand.Float64() < failureRate {
		return 0, errors.New("the ledger is unavailable")
	}
	entry, err := json.Marshal(o)
	if err != nil {
		return 0, err
	}
	booked, err := l.rdb.HSetNX(ctx, l.books, key, entry).Result()
	if err != nil {
		return 0, err
	}
	select {
	case <-time.After(latency):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	switch {
	case rand.Float64() < failureRate:
		return 0, errors.New("the ledger's reply was lost")
	case booked && rand.N(2) == 0:
		return processing, nil
	}
	return settled, nil
}

// charges returns how often each order has been booked.
func (l *ledger) charges(ctx context.Context) (map[order]int, error) {
	entries, err := l.rdb.HVals(ctx, l.books).Result()
	if err != nil {
		return nil, err
	}
	charges := map[order]int{}
	for _, entry := range entries {
		var o order
		if err := json.Unmarshal([]byte(entry), &o); err != nil {
			return nil, err
		}
		charges[o]++
	}
	return charges, nil
}
