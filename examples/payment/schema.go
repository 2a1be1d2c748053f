package main

import (
	"context"
	"database/sql"
	"fmt"
)

// schema works on both Postgres and SQLite. The primary key of example_orders refuses a second
// request for an order that has committed. example_bookings has no key, so that only Once prevents
// a second booking.
const schema = `
CREATE TABLE IF NOT EXISTS example_orders (order_id text PRIMARY KEY, cents integer NOT NULL);
CREATE TABLE IF NOT EXISTS example_bookings (order_id text NOT NULL, cents integer NOT NULL);
CREATE TABLE IF NOT EXISTS example_charges (idempotency_key text PRIMARY KEY, order_id text NOT NULL, cents integer NOT NULL);`

// createTables stands for the application's migrations.
func createTables(ctx context.Context, db *sql.DB) error {
	_, err := db.ExecContext(ctx, schema)
	if err != nil {
		// On Postgres, when several processes create a table at once, all but one fail. The table
		// exists by then, so a second try succeeds.
		_, err = db.ExecContext(ctx, schema)
	}
	if err != nil {
		return fmt.Errorf("create the shop's tables: %w", err)
	}
	return nil
}
