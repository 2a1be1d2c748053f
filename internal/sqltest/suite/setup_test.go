package suite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/sqloutbox"
)

func TestNewRefusesBadSettings(t *testing.T) {
	t.Parallel()
	r := newRig(t, sqlite, redistest.Mini(t), dueq.Config{})
	for _, table := range []string{"a b", "a;b", `a"b`, "app.outbox", "1a", "é", "a\n", strings.Repeat("n", 57)} {
		r.refuses(errOf(sqloutbox.New(r.queue, r.db, sqloutbox.Config{Dialect: r.dialect, Table: table})), dueq.ErrInvalid, "Table")
	}
	for field, cfg := range map[string]sqloutbox.Config{
		"Dialect": {}, "Dialect:": {Dialect: 9}, "KeyRetention": {Dialect: r.dialect, KeyRetention: dueq.Discard},
	} {
		r.refuses(errOf(sqloutbox.New(r.queue, r.db, cfg)), dueq.ErrInvalid, field)
	}
	r.refuses(errOf(sqloutbox.New(nil, r.db, sqloutbox.Config{Dialect: r.dialect})), dueq.ErrInvalid, "Queue")
	r.refuses(errOf(sqloutbox.New(r.queue, nil, sqloutbox.Config{Dialect: r.dialect})), dueq.ErrInvalid, "DB")
}

// everyCallRefuses checks that each method that needs the tables fails with ErrInvalid, and that the
// error contains the words.
func (r *rig) everyCallRefuses(words ...string) {
	r.t.Helper()
	for _, call := range []func(tx sqloutbox.Tx) error{
		func(tx sqloutbox.Tx) error { return errOf(r.Enqueue(r.ctx, tx, dueq.Task{Type: "a"})) },
		func(tx sqloutbox.Tx) error { return errOf(r.Once(r.ctx, tx, "key")) },
		func(sqloutbox.Tx) error { return errOf(r.Stats(r.ctx)) },
		func(sqloutbox.Tx) error { return r.Flush(r.ctx) },
		func(sqloutbox.Tx) error { return r.Run(r.ctx) },
	} {
		tx := r.begin()
		r.refuses(call(tx), dueq.ErrInvalid, words...)
		_ = tx.Commit() // Postgres refuses to commit after an error.
	}
}

func TestMissingTablesAreNamed(t *testing.T) {
	each(t, func(r *rig) {
		r = r.with(r.db, sqloutbox.Config{Dialect: r.dialect, Table: "absent"})
		r.everyCallRefuses("absent does not exist", "CreateTables")
		r.ok(r.CreateTables(r.ctx))
		r.exec("DROP TABLE absent_source")
		r.refuses(r.Run(r.ctx), dueq.ErrInvalid, "absent_source does not exist")
		r.ok(r.CreateTables(r.ctx))
		r.commit(dueq.Task{Type: "a"})
		r.flush()
		expect.Equal(r.t, "the tasks", r.count("a"), 1)
	})
}

func TestAWrongDialectIsNamed(t *testing.T) {
	each(t, func(r *rig) {
		for _, other := range []kind{postgres, mariaDB, sqlite} {
			if other.dialect == r.dialect {
				continue
			}
			r.with(r.db, sqloutbox.Config{Dialect: other.dialect}).everyCallRefuses("Dialect", "is not "+other.dialect.String())
			fresh := r.with(r.db, sqloutbox.Config{Dialect: other.dialect, Table: "fresh"})
			r.refuses(fresh.CreateTables(r.ctx), dueq.ErrInvalid, "Dialect")
		}
		r.wantCounts(0, 0)
		r.refuses(r.with(r.db, sqloutbox.Config{Dialect: r.dialect, Table: "fresh"}).Flush(r.ctx), dueq.ErrInvalid, "fresh does not exist")
	})
}

func TestAnInvalidTaskWritesNothing(t *testing.T) {
	each(t, func(r *rig) {
		tx := r.begin()
		valid := dueq.Task{Type: "a", ID: "1", DependsOn: []dueq.Dependency{{Type: "a", ID: "2"}}}
		r.refuses(errOf(r.Enqueue(r.ctx, tx, valid, dueq.Task{Type: "a", Priority: 3})), dueq.ErrInvalid, "tasks[1]", "Priority")
		r.refuses(errOf(r.Enqueue(r.ctx, tx, valid, dueq.Task{Type: "a", Payload: make([]byte, 1<<20+1)})), dueq.ErrTooLarge, "Payload")
		cycle := dueq.Task{Type: "a", ID: "2", DependsOn: []dueq.Dependency{{Type: "a", ID: "1"}}}
		r.refuses(errOf(r.Enqueue(r.ctx, tx, valid, cycle)), dueq.ErrInvalid, "cycle")
		r.ok(tx.Commit())
		r.wantCounts(0, 0)
	})
}

func TestAFailedStatementTakesBackTheEarlierOnes(t *testing.T) {
	errBroken := errors.New("broken")
	each(t, func(r *rig) {
		tx, inserts := r.begin(), 0
		r.enqueue(tx, dueq.Task{Type: "kept"})
		flaky := sqloutbox.TxFunc(func(ctx context.Context, query string, args ...any) (int64, error) {
			if strings.HasPrefix(query, "INSERT") {
				if inserts++; inserts == 2 {
					return 0, errBroken
				}
			}
			return 0, errOf(tx.ExecContext(ctx, query, args...))
		})
		r.refuses(errOf(r.Enqueue(r.ctx, flaky, numbered(600, dueq.Task{Type: "a"})...)), errBroken)
		r.ok(tx.Commit())
		r.wantCounts(1, 0)
	})
}

func TestEveryReplicaCreatesTheTablesAtOnce(t *testing.T) {
	each(t, func(r *rig) {
		for round := range 5 {
			var waits []func() error
			for range 8 {
				replica := r.with(r.db, sqloutbox.Config{Dialect: r.dialect, Table: fmt.Sprint("round", round)})
				waits = append(waits, r.start(func(ctx context.Context) error { return errors.Join(replica.CreateTables(ctx), replica.Flush(ctx)) }))
			}
			for _, wait := range waits {
				r.ok(wait())
			}
		}
		// A replica that starts later does not wait for the transactions of the others.
		r.enqueue(r.begin(), dueq.Task{Type: "a"})
		r.ok(r.start(r.CreateTables)())
	})
}

func TestSchemaServesAsAMigration(t *testing.T) {
	each(t, func(r *rig) {
		r = r.with(r.db, sqloutbox.Config{Dialect: r.dialect, Table: "migrated"})
		r.migrate(r.Schema())
		r.commit(dueq.Task{Type: "a"})
		r.flush()
		expect.Equal(r.t, "the tasks", r.count("a"), 1)
		expect.Equal(r.t, "whether the key is new", r.once("key"), true)
	})
}

func (r *rig) migrate(schema string) {
	r.t.Helper()
	for statement := range strings.SplitSeq(strings.TrimSuffix(schema, ";\n"), ";") {
		r.exec(statement)
	}
}

func TestFormat1IsRefusedUntilItIsUpgraded(t *testing.T) {
	each(t, func(r *rig) {
		r.ok(r.server.Universal(r.t).Set(r.ctx, "old:meta", "format=1 partitions=2 id=released", 0).Err())
		old := r.replica(r.server.URL(), dueq.Config{Namespace: "old"})
		tx := old.begin()
		r.refuses(errOf(old.Enqueue(r.ctx, tx, dueq.Task{Type: "a"})), dueq.ErrWrongState, "upgrade")
		r.ok(tx.Commit())
		r.refuses(old.Flush(r.ctx), dueq.ErrWrongState, "upgrade")
		old.wantCounts(0, 0)
		old.background(old.Run)
		r.until("Run asks for the upgrade", func() bool { return old.log.has("dueq upgrade") })

		r.ok(r.replica(r.server.URL(), dueq.Config{Namespace: "old"}).queue.Upgrade(r.ctx))
		old.commit(dueq.Task{Type: "a"})
		old.untilRelayed()
		old.wantCounts(0, 1)
		old.check()
	})
}

func TestOneConnectionIsEnough(t *testing.T) {
	each(t, func(r *rig) {
		r.db.SetMaxOpenConns(1)
		r.background(r.Run)
		r.commit(dueq.Task{Type: "a", Payload: make([]byte, 100_000)}, dueq.Task{Type: "a"})
		r.flush()
		r.wantCounts(0, 2)

		// The transaction holds the only connection, so only the driver's error can name the cause.
		absent := r.with(r.db, sqloutbox.Config{Dialect: r.dialect, Table: "absent"})
		if _, err := absent.Enqueue(r.ctx, r.begin(), dueq.Task{Type: "a"}); err == nil || strings.Count(err.Error(), "absent") != 2 {
			r.t.Errorf("got error %v, want the driver's for a missing table", err)
		}
	})
}

func TestRunOnAClosedQueueLogsNoFailure(t *testing.T) {
	each(t, func(r *rig) {
		closed := r.replica(r.server.URL(), dueq.Config{})
		closed.flush()
		r.ok(closed.queue.Close())
		// The failed call races with Run's stop, so one try would not do.
		for range 100 {
			r.refuses(closed.Run(r.ctx), dueq.ErrClosed)
		}
		expect.Equal(r.t, "whether another try is promised", closed.log.has("again"), false)
	})
}

func TestCloseEndsRunAndFlush(t *testing.T) {
	each(t, func(r *rig) {
		closing := r.replica(r.server.URL(), dueq.Config{})
		wait := closing.start(closing.Run)
		closing.commit(dueq.Task{Type: "a"})
		closing.untilRelayed()
		r.ok(closing.queue.Close())
		r.refuses(wait(), dueq.ErrClosed)
		r.refuses(closing.Flush(r.ctx), dueq.ErrClosed)

		expired, cancel := context.WithTimeout(r.ctx, -time.Second)
		defer cancel()
		r.refuses(r.Flush(expired), context.DeadlineExceeded)
		r.ok(r.Run(expired))
	})
}
