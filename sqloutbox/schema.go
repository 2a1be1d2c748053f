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

// createStatements create the tables. The indexes are written as constraints, because Postgres's
// CREATE INDEX IF NOT EXISTS locks the table even if the index exists.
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

// Schema returns the statements that create the tables, for the application's own migrations. Each
// statement ends with a semicolon and contains no other, so the text can be split at semicolons.
func (o *Outbox) Schema() string {
	return o.tables.statement(strings.Join(createStatements, ";\n\n") + ";\n")
}

// CreateTables creates the tables that do not exist yet. All replicas may call it at the same time.
func (o *Outbox) CreateTables(ctx context.Context) error {
	return errs.Wrap("create the outbox's tables", o.tables.create(ctx))
}

func (t *tables) create(ctx context.Context) error {
	if err := t.verifyDialect(ctx); err != nil {
		return err
	}
	for i, name := range t.names {
		// Check first, for a database user who may use the tables but not create any.
		exists, err := t.exists(ctx, name)
		if err == nil && !exists {
			err = t.exec(ctx, createStatements[i])
		}
		if err == nil {
			continue
		}
		// On Postgres, when several processes create a table at once, all but one fail.
		if exists, _ := t.exists(ctx, name); !exists {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (t *tables) exists(ctx context.Context, name string) (bool, error) {
	var count int
	err := t.query(ctx, scanInto(&count), t.dialect.countTables, name)
	return count > 0, err
}

// verifyDialect returns ErrInvalid if a connection fails the dialect's own query, but answers a plain one.
func (t *tables) verifyDialect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	conn, err := t.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var number int64
	dialectErr := conn.QueryRowContext(ctx, "SELECT "+t.dialect.now).Scan(&number)
	if dialectErr == nil || conn.QueryRowContext(ctx, "SELECT 1").Scan(&number) != nil {
		return dialectErr
	}
	return errs.Invalid("Dialect", "the database is not %s: %w", t.dialect.name, dialectErr)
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

// diagnose explains why a statement failed. It returns the mistake in the set-up if it finds one,
// and otherwise err with the table's name.
func (t *tables) diagnose(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	// Do not wait long: the caller's transaction may hold the pool's last connection.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if setupErr := t.verify(ctx); errors.Is(setupErr, dueq.ErrInvalid) {
		return setupErr
	}
	return fmt.Errorf("in the %s table %s: %w", t.dialect.name, t.names[0], err)
}
