package sqltest

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// Database has what is needed to connect to one database.
type Database struct {
	// Driver is "pgx", "mysql" or "sqlite".
	Driver string
	// DSN is the data source name for sql.Open. For Postgres it is a postgres:// URL.
	DSN string
}

// Open returns a new pool of connections, which is closed when the test ends.
func (d Database) Open(t testing.TB) *sql.DB {
	t.Helper()
	db, err := sql.Open(d.Driver, d.DSN)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// The shared servers give up durability for speed.
var (
	sharedPostgres = shared{start: func() (*Server, error) {
		return StartPostgres("fsync=off", "full_page_writes=off", "max_connections=500")
	}}
	sharedMariaDB = shared{start: func() (*Server, error) {
		return StartMariaDB("innodb_flush_log_at_trx_commit=0", "debug-no-sync", "max_connections=500")
	}}
)

// Postgres returns an empty database on a server that the test binary shares, so
// TestMain must call Stop. If Postgres is not installed the test is skipped, or
// fails when $CI is set.
func Postgres(t testing.TB) Database {
	t.Helper()
	return sharedPostgres.newDatabase(t)
}

// MariaDB is like Postgres, for MariaDB.
func MariaDB(t testing.TB) Database {
	t.Helper()
	return sharedMariaDB.newDatabase(t)
}

// SQLite returns an empty database in a temporary file, with a write-ahead log and
// a busy timeout. The caller imports the driver, modernc.org/sqlite.
func SQLite(t testing.TB) Database {
	path := filepath.Join(t.TempDir(), "test.db")
	return Database{Driver: "sqlite", DSN: path + "?_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)"}
}

// OwnPostgres starts a server that the test has to itself and may restart, and stops it when the test
// ends. It returns the server and an empty database on it. The settings are those of StartPostgres,
// and a missing installation is handled as in Postgres.
func OwnPostgres(t testing.TB, settings ...string) (*Server, Database) {
	t.Helper()
	server, err := StartPostgres(settings...)
	must(t, err)
	t.Cleanup(server.Stop)
	database, err := server.NewDatabase()
	must(t, err)
	return server, database
}

// Stop stops the shared servers. TestMain calls it once the tests have ended.
func Stop() {
	sharedPostgres.stop()
	sharedMariaDB.stop()
}

// shared is a server that starts on first use.
type shared struct {
	start  func() (*Server, error)
	once   sync.Once
	server *Server
	err    error
}

func (s *shared) newDatabase(t testing.TB) Database {
	t.Helper()
	s.once.Do(func() { s.server, s.err = s.start() })
	must(t, s.err)
	database, err := s.server.NewDatabase()
	must(t, err)
	return database
}

func (s *shared) stop() {
	if s.server != nil {
		s.server.Stop()
	}
}

// must fails the test on an error, but only skips it for a missing server outside CI.
func must(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
