package agent

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// spareConnections serve a library's own queries, beside the callers' transactions.
const spareConnections = 20

// A database is the application's Postgres, which is the same for every library.
type database struct{ pool *pgxpool.Pool }

func openDatabase(ctx context.Context, spec Spec) (database, error) {
	config, err := pgxpool.ParseConfig(spec.Database)
	if err != nil {
		return database{}, err
	}
	config.MaxConns = int32(spec.Callers + spareConnections)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return database{}, err
	}
	_, err = pool.Exec(ctx, "CREATE TABLE IF NOT EXISTS orders (id bigint PRIMARY KEY, amount bigint NOT NULL)")
	if err != nil {
		return database{}, err
	}
	// The callers' connections are made now, before any clock starts.
	for range spec.Callers {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return database{}, err
		}
		defer conn.Release()
	}
	return database{pool}, nil
}

// commitOrder makes a transaction that inserts an order, and calls register for its task.
func (d database) commitOrder(ctx context.Context, t task, register func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, d.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO orders (id, amount) VALUES ($1, 100)", t.number); err != nil {
			return err
		}
		err := register(tx)
		// The clock starts before the commit, since a handler may start before the commit returns.
		t.startClock()
		return err
	})
}
