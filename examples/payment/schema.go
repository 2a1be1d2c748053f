package main

import (
	"context"
	"database/sql"
	"fmt"
)

// schema suits both Postgres and SQLite. The key of example_orders refuses a second request for
// an order that has committed. example_bookings has none, so that only Once prevents a second booking.
const schema = `
CREATE TABLE IF NOT EXISTS example_orders (order_id text PRIMARY KEY, cents integer NOT NULL);
CREATE TABLE IF NOT EXISTS example_bookings (order_id text NOT NULL, cents integer NOT NULL);
CREATE TABLE IF NOT EXISTS example_charges (idempotency_key text PRIMARY KEY, order_id text NOT NULL, cents integer NOT NULL);`

// createTables stands for the application's migrations.
func createTables(ctx context.Context, db *sql.DB) error {
	_, err := db.ExecContext(ctx, schema)
	if err != nil {
		// On Postgres, all but one of those who create a table at once fail. It exists by then.
		_, err = db.ExecContext(ctx, schema)
	}
	if err != nil {
		return fmt.Errorf("create the shop's tables: %w", err)
	}
	return nil
}
