package sqltest

import (
	"cmp"
	"fmt"
	"os/exec"
	"syscall"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver "pgx"

	"github.com/dueq/dueq/internal/testproc"
)

// debianPostgres is where Debian keeps the programs, off PATH.
const debianPostgres = "/usr/lib/postgresql/*/bin"

// StartPostgres starts a Postgres server. It keeps its defaults, and so is durable,
// unless settings such as "fsync=off" say otherwise.
func StartPostgres(settings ...string) (*Server, error) {
	initdb, err := findProgram("initdb", debianPostgres)
	if err != nil {
		return nil, err
	}
	postgres, err := findProgram("postgres", debianPostgres)
	if err != nil {
		return nil, err
	}
	return start(engine{
		driver: "pgx",
		ready:  "database system is ready to accept connections",
		// Unlike SIGKILL, this also ends the backends and frees the shared memory.
		crashSignal: syscall.SIGQUIT,
		initialize: func(dir string) *exec.Cmd {
			return exec.Command(initdb, "--pgdata", dir, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
		},
		serve: func(dir, port string) *exec.Cmd {
			args := []string{"-D", dir, "-h", testproc.Loopback, "-p", port, "-c", "unix_socket_directories="}
			for _, setting := range settings {
				args = append(args, "-c", setting)
			}
			return exec.Command(postgres, args...)
		},
		dsn: func(port, database string) string {
			return fmt.Sprintf("postgres://postgres@%s:%s/%s?sslmode=disable", testproc.Loopback, port, cmp.Or(database, "postgres"))
		},
	})
}
