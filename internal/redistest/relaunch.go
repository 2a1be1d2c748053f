package redistest

import (
	"cmp"
	"net"
	"os"
	"slices"
	"testing"
)

const accepting = "Ready to accept connections"

// launches records how each server was started, so that it can be started again.
type launches map[*Server]*launched

type launched struct {
	args []string
	// placeholders listen on the server's ports while it is down, so that no other test takes them.
	placeholders []net.Listener
}

func (l launches) start(t testing.TB, args func(listen []string) []string) *Server {
	t.Helper()
	record := new(launched)
	s := start(t, accepting, func(listen []string) []string {
		record.args = args(listen)
		return record.args
	})
	l[s] = record
	return s
}

// Crash kills a server that will be started again at the same address.
func (l launches) Crash(t testing.TB, s *Server) {
	s.Kill()
	record := l[s]
	for i, arg := range record.args {
		if arg != "--port" && arg != "--cluster-port" {
			continue
		}
		if listener, err := net.Listen("tcp", net.JoinHostPort(loopback, record.args[i+1])); err == nil {
			t.Cleanup(func() { listener.Close() })
			record.placeholders = append(record.placeholders, listener)
			go hangUp(listener)
		}
	}
}

func hangUp(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		conn.Close()
	}
}

// relaunch starts a killed server again, with more arguments.
func (l launches) relaunch(t testing.TB, s *Server, more ...string) {
	t.Helper()
	record := l[s]
	for _, listener := range record.placeholders {
		listener.Close()
	}
	record.placeholders = nil
	// An outgoing connection may hold the port for a moment.
	await(t, "the server has restarted", func() bool {
		next, err := launch(cmp.Or(os.Getenv("DUEQ_TEST_SERVER"), "redis-server"), slices.Concat(record.args, more), accepting)
		if err != nil {
			t.Log(err)
			return false
		}
		s.process, s.kill = next.process, next.kill
		return true
	})
}
