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

func percent(n int) bool { return rand.N(100) < n }

func between[T int | time.Duration](least, most T) T { return least + rand.N(most-least+1) }

// numbered returns a source of IDs such as batch-301.
func numbered(prefix string, last int) func() string {
	return func() string {
		last++
		return fmt.Sprintf("%s-%d", prefix, last)
	}
}

// work stands in for a job that takes about d. It ends on a whole second, so that
// outcomes share their calls to the server.
func work(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(time.Until(time.Now().Add(d).Round(time.Second))):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// takes returns a handler that only works, for a time between two bounds.
func takes[P any](least, most time.Duration) func(context.Context, *dueq.Attempt, P) error {
	return func(ctx context.Context, _ *dueq.Attempt, _ P) error { return work(ctx, between(least, most)) }
}
