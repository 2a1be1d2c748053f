package main

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"regexp"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver "sqlite"

	"github.com/dueq/dueq/embedded"
	"github.com/dueq/dueq/sqloutbox"
)

// servers is the database and the Redis that a shop runs on.
type servers struct {
	db       *sql.DB
	dialect  sqloutbox.Dialect
	redisURL string
	close    func() error
}

// openServers uses the two servers that are named, or temporary ones if neither is.
func openServers(databaseURL, redisURL string) (*servers, error) {
	switch {
	case databaseURL == "" && redisURL == "":
		return temporaryServers()
	case redisURL == "":
		return nil, errors.New("set DUEQ_URL too, or unset DATABASE_URL: orders in Postgres would outlive their tasks in an embedded Redis")
	case databaseURL == "":
		return nil, errors.New("set DATABASE_URL too, or unset DUEQ_URL: tasks in Redis would outlive their orders in a temporary database")
	}
	db, err := openPostgres(databaseURL)
	if err != nil {
		return nil, err
	}
	return &servers{db, sqloutbox.Postgres, redisURL, db.Close}, nil
}

// postgresURL does not match a URL whose password has an unescaped / ? # or @. The driver would
// take part of such a password for the host or the database, and quote it in its errors.
var postgresURL = regexp.MustCompile(`^postgres(ql)?://([^/?#@]*@)?[^#@]*$`)

func openPostgres(url string) (*sql.DB, error) {
	cfg, err := pgx.ParseConfig(url)
	if err != nil || !postgresURL.MatchString(url) {
		// The driver's own error may show the password.
		return nil, errors.New("DATABASE_URL is no valid postgres:// URL; check its options, and percent-encode special characters in its password")
	}
	db := stdlib.OpenDB(*cfg)
	db.SetMaxOpenConns(10)
	db.SetMaxIdleConns(10)
	return db, nil
}

func temporaryServers() (*servers, error) {
	dir, err := os.MkdirTemp("", "dueq-payment-")
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=journal_mode(WAL)&_pragma=busy_timeout(10000)")
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	db.SetMaxOpenConns(1) // SQLite has one writer at a time, so the others wait in the pool.
	closeDB := func() error { return errors.Join(db.Close(), os.RemoveAll(dir)) }

	redis, err := embedded.Start()
	if err != nil {
		return nil, errors.Join(err, closeDB())
	}
	return &servers{db, sqloutbox.SQLite, redis.URL(), func() error { return errors.Join(redis.Close(), closeDB()) }}, nil
}
