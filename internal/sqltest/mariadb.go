package sqltest

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"

	_ "github.com/go-sql-driver/mysql" // registers the driver "mysql"

	"github.com/dueq/dueq/internal/testproc"
)

// StartMariaDB starts a MariaDB server. It keeps its defaults, and so is durable,
// unless settings such as "innodb_flush_log_at_trx_commit=0" say otherwise.
func StartMariaDB(settings ...string) (*Server, error) {
	mariadbd, err := findProgram("mariadbd", "/usr/sbin")
	if err != nil {
		return nil, err
	}
	return start(engine{
		driver:      "mysql",
		ready:       "ready for connections",
		crashSignal: syscall.SIGKILL,
		serve: func(dir, port string) *exec.Cmd {
			// Without accounts the server needs no system tables, which take seconds to install.
			// The character set is the one in Debian's configuration file.
			args := []string{
				"--no-defaults", "--skip-grant-tables", "--character-set-server=utf8mb4",
				"--datadir=" + dir, "--tmpdir=" + dir, "--socket=" + filepath.Join(dir, "socket"),
				"--bind-address=" + testproc.Loopback, "--port=" + port,
			}
			for _, setting := range settings {
				args = append(args, "--"+setting)
			}
			return exec.Command(mariadbd, args...)
		},
		dsn: func(port, database string) string {
			return fmt.Sprintf("root@tcp(%s:%s)/%s", testproc.Loopback, port, database)
		},
	})
}
