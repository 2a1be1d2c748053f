package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dueq/dueq"
)

var (
	coffees   = []string{"ethiopia-guji", "colombia-huila", "kenya-nyeri", "brazil-cerrado", "house-espresso", "decaf"}
	customers = []string{"amara", "bruno", "chen", "dalia", "emil", "farah", "goran", "hana", "ines", "jonas"}
)

func anyCustomer() string { return oneOf(customers...) + "@example.com" }

func oneOf[T any](choices ...T) T { return choices[rand.N(len(choices))] }

func chance(n int) bool { return rand.N(100) < n }

func between[T int | time.Duration](least, most T) T { return least + rand.N(most-least+1) }

// idSequence returns a source of IDs such as batch-301.
func idSequence(prefix string, last int) func() string {
	return func() string {
		last++
		return fmt.Sprintf("%s-%d", prefix, last)
	}
}

// simulateWork sleeps for about d. It ends on a whole second, so that many outcomes share one call
// to the server.
func simulateWork(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(time.Until(time.Now().Add(d).Round(time.Second))):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// sleepingHandler returns a handler that only sleeps, for a random time between two bounds.
func sleepingHandler[P any](least, most time.Duration) func(context.Context, *dueq.Attempt, P) error {
	return func(ctx context.Context, _ *dueq.Attempt, _ P) error { return simulateWork(ctx, between(least, most)) }
}
