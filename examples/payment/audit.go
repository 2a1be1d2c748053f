package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// An account has the amounts that the three tables hold for one order ID.
type account struct{ ordered, charged, booked []int }

// books has the accounts of all processes and runs, by order ID.
type books map[string]*account

// audit waits until no task is left to run, and then checks the books.
func audit(ctx context.Context, s *shop) error {
	b, err := finalBooks(ctx, s)
	if err == nil {
		err = b.check()
	}
	if err != nil {
		return fmt.Errorf("audit: %w", err)
	}
	s.log.Printf("audit: all %d committed orders are charged and booked once, for their amounts, and no other is", len(b))
	return nil
}

// finalBooks returns the books once every committed order has settled. It starts over if other
// processes commit orders meanwhile.
func finalBooks(ctx context.Context, s *shop) (books, error) {
	for {
		before, err := readBooks(ctx, s.db)
		if err != nil {
			return nil, err
		}
		if err := drain(ctx, s); err != nil {
			return nil, err
		}
		after, err := readBooks(ctx, s.db)
		if err != nil || after.orders() == before.orders() {
			return after, err
		}
	}
}

// drain returns once the tasks that were committed before the call have ended.
func drain(ctx context.Context, s *shop) error {
	if err := s.outbox.Flush(ctx); err != nil {
		return err
	}
	for {
		stats, err := s.outbox.Queue().Stats(ctx)
		if err != nil || stats.Waiting+stats.Running == 0 {
			return err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// readBooks uses one statement, so that it sees the three tables at one instant.
func readBooks(ctx context.Context, db *sql.DB) (books, error) {
	rows, err := db.QueryContext(ctx, `
		SELECT 'ordered', order_id, cents FROM example_orders UNION ALL
		SELECT 'charged', order_id, cents FROM example_charges UNION ALL
		SELECT 'booked', order_id, cents FROM example_bookings`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	b := books{}
	for rows.Next() {
		var kind, id string
		var cents int
		if err := rows.Scan(&kind, &id, &cents); err != nil {
			return nil, err
		}
		if b[id] == nil {
			b[id] = &account{}
		}
		switch a := b[id]; kind {
		case "ordered":
			a.ordered = append(a.ordered, cents)
		case "charged":
			a.charged = append(a.charged, cents)
		case "booked":
			a.booked = append(a.booked, cents)
		}
	}
	return b, rows.Err()
}

func (b books) orders() (count int) {
	for _, a := range b {
		count += len(a.ordered)
	}
	return count
}

// check names every order whose charges or bookings differ from what was committed.
func (b books) check() error {
	var faults []error
	for _, id := range slices.Sorted(maps.Keys(b)) {
		if a := b[id]; !slices.Equal(a.charged, a.ordered) || !slices.Equal(a.booked, a.ordered) {
			faults = append(faults, fmt.Errorf("%s: committed %v, charged %v, booked %v", id, a.ordered, a.charged, a.booked))
		}
	}
	return errors.Join(faults...)
}
