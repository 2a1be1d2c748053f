package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	customersAtOnce = 4
	// longPause is long enough for a task to become due.
	longPause = 2 * headStart
)

// An order's item decides whether its transaction is quick, slow or rolled back.
const (
	inStock    = "in stock"
	hardToFind = "hard to find"
	soldOut    = "sold out"
)

var errSoldOut = errors.New("the item is sold out")

// reserve stands for the rest of an order's transaction, which may be slow or fail.
func reserve(ctx context.Context, item string) error {
	switch item {
	case hardToFind:
		return sleep(ctx, longPause)
	case soldOut:
		return errSoldOut
	}
	return nil
}

// A request is one try at placing an order, after a pause.
type request struct {
	pause time.Duration
	item  string
	cents int
}

// customers has the requests that each kind of customer makes, all with one order ID.
var customers = [][]request{
	{{0, inStock, 1000}},
	{{0, hardToFind, 4200}},                // The transaction outlasts the task's Delay.
	{{0, soldOut, 100}, {0, inStock, 250}}, // It rolls back, and is retried at once with a new amount.
	{{0, inStock, 1999}},
	{{0, soldOut, 700}, {longPause, inStock, 700}}, // It rolls back, and is retried after the Delay.
	{{0, soldOut, 9900}},                           // It rolls back for good.
	{{0, inStock, 350}},
}

// serveCustomers makes the requests of count customers. Their order IDs share a random
// prefix, which sets them apart from those of other processes and earlier runs.
func serveCustomers(ctx context.Context, s *shop, count uint) error {
	prefix := rand.Text()[:6]
	visits, ctx := errgroup.WithContext(ctx)
	visits.SetLimit(customersAtOnce)
	for i := uint(0); i < count && ctx.Err() == nil; i++ {
		id := fmt.Sprintf("%s-%03d", prefix, i+1)
		visits.Go(func() error { return visit(ctx, s, id, customers[i%uint(len(customers))]) })
	}
	return visits.Wait()
}

func visit(ctx context.Context, s *shop, orderID string, requests []request) error {
	for _, r := range requests {
		if err := sleep(ctx, r.pause); err != nil {
			return err
		}
		switch err := s.placeOrder(ctx, order{orderID, r.item, r.cents}); {
		case errors.Is(err, errSoldOut):
			s.log.Printf("%s for %d cents is rolled back: %v", orderID, r.cents, err)
		case err != nil:
			return fmt.Errorf("place the order %s: %w", orderID, err)
		default:
			s.log.Printf("%s for %d cents is placed", orderID, r.cents)
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
