package suite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jmoiron/sqlx"
	gormmysql "gorm.io/driver/mysql"
	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/sqloutbox"
)

// A transactor runs fn in a transaction of some library, which it commits unless fn fails.
type transactor func(fn func(sqloutbox.Tx) error) error

func finish(tx interface {
	Commit() error
	Rollback() error
}, err error) error {
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func (r *rig) gorm(prepare bool) *gorm.DB {
	// The test only borrows GORM's transaction, so the Postgres dialector also works for SQLite, and
	// needs no cgo.
	dialector := gormpostgres.New(gormpostgres.Config{Conn: r.db})
	if r.dialect == sqloutbox.MySQL {
		dialector = gormmysql.New(gormmysql.Config{Conn: r.db})
	}
	return must(gorm.Open(dialector, &gorm.Config{PrepareStmt: prepare}))
}

func (r *rig) transactors() map[string]transactor {
	withGORM := func(db *gorm.DB) transactor {
		return func(fn func(sqloutbox.Tx) error) error {
			return db.Transaction(func(tx *gorm.DB) error { return fn(tx.Statement.ConnPool) })
		}
	}
	all := map[string]transactor{
		"database/sql": func(fn func(sqloutbox.Tx) error) error {
			tx := r.begin()
			return finish(tx, fn(tx))
		},
		"sqlx": func(fn func(sqloutbox.Tx) error) error {
			tx := sqlx.NewDb(r.db, r.database.Driver).MustBegin()
			return finish(tx, fn(tx))
		},
		"GORM":                  withGORM(r.gorm(false)),
		"GORM with PrepareStmt": withGORM(r.gorm(true)),
	}
	if r.dialect != sqloutbox.Postgres {
		return all
	}
	// Behind PgBouncer, pgx is often set to one of the last two modes.
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol} {
		cfg := must(pgxpool.ParseConfig(r.database.DSN))
		cfg.ConnConfig.DefaultQueryExecMode = mode
		pool := must(pgxpool.NewWithConfig(r.ctx, cfg))
		r.t.Cleanup(pool.Close)
		all[fmt.Sprint("pgx, ", mode)] = func(fn func(sqloutbox.Tx) error) error {
			return pgx.BeginFunc(r.ctx, pool, func(tx pgx.Tx) error {
				return fn(sqloutbox.TxFunc(func(ctx context.Context, query string, args ...any) (int64, error) {
					tag, err := tx.Exec(ctx, query, args...)
					return tag.RowsAffected(), err
				}))
			})
		}
	}
	return all
}

func TestEveryLibrarysTransactionDecides(t *testing.T) {
	errChangedMind := errors.New("changed its mind")
	each(t, func(r *rig) {
		for name, transact := range r.transactors() {
			// This many tasks take more than one INSERT statement.
			tasks := numbered(260, dueq.Task{Type: name})
			var firsts []bool
			for _, outcome := range []error{errChangedMind, nil, nil} {
				err := transact(func(tx sqloutbox.Tx) error {
					first, err := r.Once(r.ctx, tx, name)
					if firsts = append(firsts, first); first {
						_, err = r.Enqueue(r.ctx, tx, tasks...)
					}
					return errors.Join(err, outcome)
				})
				r.refuses(err, outcome)
				r.flush()
				if outcome != nil {
					expect.Equal(r.t, "the tasks of "+name+" after a rollback", r.count(name), 0)
				}
			}
			expect.Equal(r.t, "what Once said with "+name, fmt.Sprint(firsts), "[true true false]")
			expect.Equal(r.t, "the tasks of "+name, r.count(name), len(tasks))
		}
	})
}

func TestWhatIsNoTransactionIsRefused(t *testing.T) {
	each(t, func(r *rig) {
		conn := must(r.db.Conn(r.ctx))
		defer conn.Close()
		for _, tx := range []sqloutbox.Tx{
			r.db, conn, sqlx.NewDb(r.db, r.database.Driver), r.gorm(false).Statement.ConnPool, r.gorm(true).Statement.ConnPool,
		} {
			r.refuses(errOf(r.Enqueue(r.ctx, tx, dueq.Task{Type: "a"})), dueq.ErrInvalid, fmt.Sprintf("%T is no transaction", tx))
			r.refuses(errOf(r.Once(r.ctx, tx, "key")), dueq.ErrInvalid, "no transaction")
		}
		for _, tx := range []sqloutbox.Tx{nil, (*sql.Tx)(nil), sqloutbox.TxFunc(nil)} {
			r.refuses(errOf(r.Enqueue(r.ctx, tx, dueq.Task{Type: "a"})), dueq.ErrInvalid, "Tx", "nil")
		}
		ended := r.begin()
		r.ok(ended.Commit())
		r.refuses(errOf(r.Enqueue(r.ctx, ended, dueq.Task{Type: "a"})), sql.ErrTxDone)
		r.wantCounts(0, 0)
		expect.Equal(r.t, "the keys", r.number("SELECT count(*) FROM dueq_outbox_keys"), 0)
	})
}
