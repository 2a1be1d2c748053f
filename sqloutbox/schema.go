package sqloutbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/errs"
)

// The indexes are written as constraints, since Postgres's CREATE INDEX IF NOT EXISTS locks
// the table even where the index exists.
var createStatements = []string{
	`CREATE TABLE IF NOT EXISTS {rows} (
    id {serial},
    namespace {text} NOT NULL,
    token {text} NOT NULL,
    placement bigint NOT NULL,
    task_type {text} NOT NULL,
    task_id {text} NOT NULL,
    task {blob} NOT NULL,
    created_ms bigint NOT NULL,
    error text,
    UNIQUE (namespace, id)
){options}`,
	`CREATE TABLE IF NOT EXISTS {keys} (
    namespace {text} NOT NULL,
    once_key {text} NOT NULL,
    expires_ms bigint NOT NULL,
    PRIMARY KEY (namespace, once_key),
    UNIQUE (namespace, expires_ms, once_key)
){options}`,
	`CREATE TABLE IF NOT EXISTS {source} (
    id integer PRIMARY KEY,
    name {text} NOT NULL
){options}`,
}

// Schema returns the statements that create the tables, for the application's own migrations.
// Each ends with a semicolon, and they have no other.
func (o *Outbox) Schema() string {
	return o.tables.statement(strings.Join(createStatements, ";\n\n") + ";\n")
}

// CreateTables creates the tables that do not exist. Every replica may call it at once.
func (o *Outbox) CreateTables(ctx context.Context) error {
	return errs.Wrap("create the outbox's tables", o.tables.create(ctx))
}

func (t *tables) create(ctx context.Context) error {
	if err := t.verifyDialect(ctx); err != nil {
		return err
	}
	for i, name := range t.names {
		// Looking first serves a user who may use the tables but not create any.
		exists, err := t.exists(ctx, name)
		if err == nil && !exists {
			err = t.exec(ctx, createStatements[i])
		}
		if err == nil {
			continue
		}
		// On Postgres, all but one of those who create a table at once fail.
		if exists, _ := t.exists(ctx, name); !exists {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (t *tables) exists(ctx context.Context, name string) (bool, error) {
	var count int
	err := t.query(ctx, into(&count), t.dialect.countTables, name)
	return count > 0, err
}

// verifyDialect returns ErrInvalid if one connection answers a plain query, but not the dialect's.
func (t *tables) verifyDialect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	conn, err := t.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var number int64
	refusal := conn.QueryRowContext(ctx, "SELECT "+t.dialect.now).Scan(&number)
	if refusal == nil || conn.QueryRowContext(ctx, "SELECT 1").Scan(&number) != nil {
		return refusal
	}
	return errs.Invalid("Dialect", "the database is not %s: %w", t.dialect.name, refusal)
}

// verify returns ErrInvalid if the dialect is wrong or a table is missing.
func (t *tables) verify(ctx context.Context) error {
	if t.verified.Load() {
		return nil
	}
	if err := t.verifyDialect(ctx); err != nil {
		return err
	}
	for _, name := range t.names {
		switch exists, err := t.exists(ctx, name); {
		case err != nil:
			return err
		case !exists:
			return errs.Invalid("Table", "%s does not exist; call CreateTables, or run the statements of Schema", name)
		}
	}
	t.verified.Store(true)
	return nil
}

// explain returns the mistake in the set-up that has made a statement fail, or else err.
func (t *tables) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	// The caller's transaction may hold the pool's last connection.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if mistake := t.verify(ctx); errors.Is(mistake, dueq.ErrInvalid) {
		return mistake
	}
	return fmt.Errorf("in the %s table %s: %w", t.dialect.name, t.names[0], err)
}
