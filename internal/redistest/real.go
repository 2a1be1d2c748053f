package redistest

import (
	"cmp"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/dueq/dueq/internal/testproc"
)

const loopback = testproc.Loopback

// Real starts a server process and returns once it accepts connections. It
// runs in a temporary directory without persistence. The args, such as
// "--maxmemory", "20mb", override that and any other setting, but must leave
// the port and the log alone.
//
// The program is $DUEQ_TEST_SERVER, or else redis-server on PATH. If it is
// missing the test is skipped, or fails when $CI is set. If $DUEQ_TEST_EVAL
// is set, the server has no command FCALL.
func Real(t testing.TB, args ...string) *Server {
	t.Helper()
	server := start(t, "Ready to accept connections", func(listen []string) []string {
		return slices.Concat(listen, noPersistence, args)
	})
	if i := slices.Index(args, "--requirepass"); i >= 0 && i+1 < len(args) {
		server.password = args[i+1]
	}
	return server
}

var noPersistence = []string{"--save", "", "--appendonly", "no"}

// start runs the server program until the test ends, and returns once its log contains ready. For each
// attempt, args receives the arguments that set the address and directory, and returns the full list.
func start(t testing.TB, ready string, args func(listen []string) []string) *Server {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("DUEQ_TEST_SERVER"), "redis-server"))
	if err != nil {
		if os.Getenv("CI") != "" {
			t.Fatalf("CI needs a real Redis: %v", err)
		}
		t.Skipf("no real Redis: %v", err)
	}
	for range testproc.StartAttempts {
		var server *Server
		port := FreePort(t)
		listen := []string{"--bind", loopback, "--port", port, "--dir", t.TempDir()}
		if server, err = launch(program, args(listen), ready); err == nil {
			// Kill also ends the process that a relaunch has put in this one's place.
			t.Cleanup(server.Kill)
			server.addr = net.JoinHostPort(loopback, port)
			return server
		}
	}
	t.Fatalf("start %s: %v", program, err)
	return nil
}

// launch makes one attempt to start the program.
func launch(program string, args []string, ready string) (*Server, error) {
	if evalOnly() && !slices.Contains(args, "--sentinel") {
		args = slices.Concat(args, []string{"--rename-command", "fcall", ""})
	}
	process, err := testproc.Start(exec.Command(program, args...), ready, syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	return &Server{process: process.Process, kill: process.Stop}, nil
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort(t testing.TB) string {
	t.Helper()
	port, err := testproc.FreePort()
	must(t, err)
	return port
}
