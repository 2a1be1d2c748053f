//go:build unix

package faults

import (
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/sqloutbox"
)

// businessTables have no keys, so that nothing but Once prevents a second booking.
const businessTables = `CREATE TABLE orders (id bigint); CREATE TABLE bookings (idempotency_key text)`

// connections is the size of each process's pool. All of them together stay below Postgres's limit.
const connections = 8

// A database is one process's connection pool to Postgres, and the outbox in that database.
type database struct {
	db     *sql.DB
	outbox *sqloutbox.Outbox
}

// openDatabase connects only on first use, so it succeeds while Postgres is down.
func openDatabase(q *dueq.Queue, dsn string, tracer pgx.QueryTracer) (*database, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	config.Tracer = tracer
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	outbox, err := sqloutbox.New(q, db, sqloutbox.Config{Dialect: sqloutbox.Postgres})
	return &database{db, outbox}, err
}

// withDatabase calls use with an outbox whose relay stops at the suite's traps.
func (r role) withDatabase(use func(*database) error) error {
	q, err := r.open(nil)
	if err != nil {
		return err
	}
	defer q.Close()
	d, err := openDatabase(q, r.Postgres, r.Traps)
	if err != nil {
		return err
	}
	defer d.db.Close()
	return use(d)
}

// book returns once a task is booked, by this call or another. It retries during an outage.
func (d *database) book(idempotencyKey string) {
	for d.tryToBook(idempotencyKey) != nil {
		time.Sleep(retryPause)
	}
}

func (d *database) tryToBook(idempotencyKey string) error {
	tx, err := d.db.Begin()
	if err != nil {
		return err
	}
	defer rollBack(tx)
	if first, err := d.outbox.Once(context.Background(), tx, idempotencyKey+"/book"); err != nil || !first {
		return err
	}
	if _, err := tx.Exec("INSERT INTO bookings VALUES ($1)", idempotencyKey); err != nil {
		return err
	}
	return tx.Commit()
}

// rollBack ends a transaction that may have ended already.
func rollBack(tx *sql.Tx) { _ = tx.Rollback() }
