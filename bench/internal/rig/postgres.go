package rig

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/dueq/dueq/internal/sqltest"
)

// CountStatements is the setting of Postgres that Session.Statements needs.
const CountStatements = "shared_preload_libraries=pg_stat_statements"

// Postgres is a durable server, which lasts as long as its Run.
type Postgres struct {
	server *sqltest.Server
	run    *Run
}

// StartPostgres starts a server on a free loopback port. It has Postgres's defaults,
// except for a higher max_connections and the given settings.
func (r *Run) StartPostgres(settings ...string) *Postgres {
	server, err := sqltest.StartPostgres(append([]string{"max_connections=200"}, settings...)...)
	r.Check(err)
	r.Cleanup(server.Stop)
	return &Postgres{server, r}
}

// NewDatabase creates an empty database, and returns its URL.
func (p *Postgres) NewDatabase() string {
	database, err := p.server.NewDatabase()
	p.run.Check(err)
	return database.DSN
}

// A Session is a connection to a database, which lasts as long as its Run.
type Session struct {
	conn *pgx.Conn
	run  *Run
}

// Connect begins a Session.
func (r *Run) Connect(url string) *Session {
	conn, err := pgx.Connect(r.ctx, url)
	r.Check(err)
	r.Cleanup(func() { _ = conn.Close(context.WithoutCancel(r.ctx)) })
	return &Session{conn, r}
}

// Exec runs a statement.
func (s *Session) Exec(statement string) {
	_, err := s.conn.Exec(s.run.ctx, statement)
	s.run.Check(err)
}

// Statements returns how many statements the server has run during an action.
func (s *Session) Statements(action func()) (count float64) {
	s.Exec("CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
	s.Exec("SELECT pg_stat_statements_reset()")
	action()
	s.run.Check(s.conn.QueryRow(s.run.ctx,
		"SELECT coalesce(sum(calls), 0) FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat_statements%'").Scan(&count))
	return count
}

// PostgresVersion starts a server, and returns its name and version.
func PostgresVersion(ctx context.Context) (version string, err error) {
	err = Do(ctx, "", func(r *Run) {
		conn := r.Connect(r.StartPostgres().NewDatabase()).conn
		number, _, _ := strings.Cut(conn.PgConn().ParameterStatus("server_version"), " ")
		version = "Postgres " + number
	})
	return version, err
}
