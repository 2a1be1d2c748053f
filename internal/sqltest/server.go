// Package sqltest starts Postgres and MariaDB servers for tests and benchmarks, on
// free loopback ports and in temporary directories. On Linux they die with their parent.
//
// It links the drivers "pgx" and "mysql". SQLite is slow to compile, so a package
// that calls [SQLite] imports modernc.org/sqlite itself.
package sqltest

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dueq/dueq/internal/testproc"
)

const restartTimeout = 30 * time.Second

// ErrNotInstalled means that a server's programs were not found.
var ErrNotInstalled = errors.New("sqltest: the server is not installed")

// An engine describes how to run one kind of server.
type engine struct {
	driver string
	// ready is what the server logs once it accepts connections.
	ready string
	// crashSignal ends the server at once, without a checkpoint.
	crashSignal syscall.Signal
	// initialize returns the command that fills an empty data directory. It may be nil.
	initialize func(dir string) *exec.Cmd
	serve      func(dir, port string) *exec.Cmd
	// dsn names a database. The empty name gives a connection that can create others.
	dsn func(port, database string) string
}

// Server is a running Postgres or MariaDB. NewDatabase is safe for concurrent use;
// Restart and Stop must not overlap.
type Server struct {
	engine    engine
	account   account
	dir, port string
	process   *testproc.Process
	databases atomic.Int64
}

func start(e engine) (*Server, error) {
	dir, err := os.MkdirTemp("", "sqltest")
	if err != nil {
		return nil, err
	}
	s := &Server{engine: e, dir: dir}
	if err := s.firstLaunch(); err != nil {
		s.Stop()
		return nil, fmt.Errorf("sqltest: start the server for %s: %w", e.driver, err)
	}
	return s, nil
}

// firstLaunch prepares the data directory, and starts the server on a free port.
func (s *Server) firstLaunch() (err error) {
	if s.account, err = unprivilegedOwner(s.dir); err != nil {
		return err
	}
	if s.engine.initialize != nil {
		if output, err := s.inDirectory(s.engine.initialize(s.dir)).CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
	}
	for range testproc.StartAttempts {
		if s.port, err = testproc.FreePort(); err != nil {
			return err
		}
		if err = s.launch(); err == nil {
			break
		}
	}
	return err
}

func (s *Server) launch() (err error) {
	s.process, err = testproc.Start(s.inDirectory(s.engine.serve(s.dir, s.port)), s.engine.ready, s.engine.crashSignal)
	return err
}

// inDirectory makes cmd run in the data directory, as its owner.
func (s *Server) inDirectory(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = s.dir
	s.account.run(cmd)
	return cmd
}

func (s *Server) crash() {
	if s.process != nil {
		s.process.Stop()
	}
}

// Stop ends the server and removes its data. It may be called again.
func (s *Server) Stop() {
	s.crash()
	_ = os.RemoveAll(s.dir)
}

// Restart crashes the server, and returns once it has recovered at the same port.
func (s *Server) Restart() error {
	s.crash()
	// An outgoing connection may hold the port for a moment.
	for deadline := time.Now().Add(restartTimeout); ; time.Sleep(100 * time.Millisecond) {
		err := s.launch()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("sqltest: restart the server for %s: %w", s.engine.driver, err)
		}
	}
}

// NewDatabase creates an empty database, which lasts until Stop.
func (s *Server) NewDatabase() (Database, error) {
	db, err := sql.Open(s.engine.driver, s.engine.dsn(s.port, ""))
	if err != nil {
		return Database{}, err
	}
	defer db.Close()
	name := fmt.Sprint("test", s.databases.Add(1))
	if _, err := db.Exec("CREATE DATABASE " + name); err != nil {
		return Database{}, fmt.Errorf("sqltest: create a database: %w", err)
	}
	return Database{Driver: s.engine.driver, DSN: s.engine.dsn(s.port, name)}, nil
}

// findProgram looks for a program on PATH, and then in the directories that match
// a pattern, of which it prefers the last.
func findProgram(name, dirPattern string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	matches, _ := filepath.Glob(filepath.Join(dirPattern, name))
	if len(matches) == 0 {
		return "", fmt.Errorf("%w: %s is neither on PATH nor in %s", ErrNotInstalled, name, dirPattern)
	}
	return slices.Max(matches), nil
}
