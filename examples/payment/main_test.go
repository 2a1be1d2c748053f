package main

import (
	"database/sql"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/sqltest"
)

// asProgram is set in the environment of a test binary that is to be the example itself.
const asProgram = "PAYMENT_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	redistest.Main(m, sqltest.Stop)
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

func count(t *testing.T, db *sql.DB, query string) (n int) {
	t.Helper()
	expect.Equal(t, query, db.QueryRowContext(t.Context(), query).Scan(&n), nil)
	return n
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	expect.Equal(t, "the error", run(t.Context(), "", "", 7, log.New(&out, "", 0)), nil)
	contains(t, out.String(),
		"-002 for 4200 cents is placed",
		"-003 for 100 cents is rolled back", "-003 for 250 cents is placed",
		"-005 for 700 cents is rolled back", "-005 for 700 cents is placed",
		"-006 for 9900 cents is rolled back",
		"all 6 committed orders are charged and booked once")
}

func TestBadSettingsAreRefusedWithoutShowingAPassword(t *testing.T) {
	t.Parallel()
	postgres, redis := sqltest.Postgres(t).DSN, redistest.Real(t).URL()
	withPassword := func(password string) string { return strings.Replace(postgres, "@", ":"+password+"@", 1) }
	for _, c := range []struct{ databaseURL, redisURL, want string }{
		{withPassword("secret"), "", "set DUEQ_URL too"},
		{"", redis, "set DATABASE_URL too"},
		{withPassword("secret") + "&connect_timeout=soon", redis, "DATABASE_URL is no valid"},
		{withPassword("secret%zz"), redis, "DATABASE_URL is no valid"},
		{withPassword("1/secret"), redis, "DATABASE_URL is no valid"},
		{withPassword("a@secret"), redis, "DATABASE_URL is no valid"},
		{strings.Replace(withPassword("secret"), "postgres://", "mysql://", 1), redis, "DATABASE_URL is no valid"},
		{strings.Replace(withPassword("secret"), "?", "_absent?", 1), redis, "does not exist"},
		{postgres, strings.Replace(redis, "://", "://:1/secret@", 1), "percent-encode"},
	} {
		err := run(t.Context(), c.databaseURL, c.redisURL, 0, log.New(t.Output(), "", 0))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("with %q and %q: got %v, want %q and no password", c.databaseURL, c.redisURL, err, c.want)
		}
	}
}
