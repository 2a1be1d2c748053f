package sqltest_test

import (
	"database/sql"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/dueq/dueq/internal/sqltest"
)

func TestMain(m *testing.M) {
	defer sqltest.Stop()
	m.Run()
}

func TestEachDatabaseIsNew(t *testing.T) {
	t.Parallel()
	for name, newDatabase := range map[string]func(testing.TB) sqltest.Database{
		"postgres": sqltest.Postgres, "mariadb": sqltest.MariaDB, "sqlite": sqltest.SQLite,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for range 2 {
				db := newDatabase(t).Open(t)
				mustExec(t, db, "CREATE TABLE orders (id integer)")
				mustExec(t, db, "INSERT INTO orders VALUES (1)")
				wantOneOrder(t, db)
			}
		})
	}
}

func TestRestartKeepsOnlyWhatWasCommitted(t *testing.T) {
	t.Parallel()
	server, database := sqltest.OwnPostgres(t)
	db := database.Open(t)
	mustExec(t, db, "CREATE TABLE orders (id integer)")
	mustExec(t, db, "INSERT INTO orders VALUES (1)")
	tx, err := db.Begin()
	if err != nil {
		t.Fatal(err)
	}
	mustExec(t, tx, "INSERT INTO orders VALUES (2)")
	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	if tx.Commit() == nil {
		t.Error("a transaction outlived the restart")
	}
	wantOneOrder(t, database.Open(t))
}

type executor interface {
	Exec(query string, args ...any) (sql.Result, error)
}

func mustExec(t *testing.T, db executor, query string) {
	t.Helper()
	if _, err := db.Exec(query); err != nil {
		t.Fatal(err)
	}
}

func wantOneOrder(t *testing.T, db *sql.DB) {
	t.Helper()
	var n int
	if err := db.QueryRow("SELECT count(*) FROM orders").Scan(&n); n != 1 || err != nil {
		t.Errorf("%d orders, %v; want 1", n, err)
	}
}
