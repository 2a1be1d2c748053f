package sqloutbox

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"reflect"

	"github.com/dueq/dueq/internal/errs"
)

// Tx is an open transaction: a *sql.Tx, a transaction of sqlx, ent or GORM (tx.Statement.ConnPool),
// or a [TxFunc]. Except for a TxFunc, it must also have a Commit method, which distinguishes it
// from a connection pool.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// TxFunc adapts any other transaction, such as a pgx.Tx, to [Tx]. The function must run the
// statement in the transaction, and return the number of rows affected.
type TxFunc func(ctx context.Context, query string, args ...any) (rows int64, err error)

// ExecContext calls f.
func (f TxFunc) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	rows, err := f(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return driver.RowsAffected(rows), nil
}

// checkTx refuses a pool or a connection, on which a statement would commit by itself.
func checkTx(tx Tx) error {
	if v := reflect.ValueOf(tx); tx == nil || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil() {
		return errs.Invalid("Tx", "it is nil")
	}
	switch tx.(type) {
	case TxFunc, interface{ Commit() error }:
		return nil
	}
	return errs.Invalid("Tx", "%T is no transaction; begin one, or wrap one of another kind in a TxFunc", tx)
}
