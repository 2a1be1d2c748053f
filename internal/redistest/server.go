// Package redistest gives each test a Redis of its own, alone, under Sentinels or
// as a Cluster, and a proxy that breaks the connection to it in chosen ways.
package redistest

import (
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/embedded"
)

// Server is a Redis that lives as long as the test that started it.
type Server struct {
	endpoint
	mini *embedded.Server // nil for a real server

	process *os.Process
	kill    func()
}

// Each runs fn in the parallel subtests "miniredis" and "redis", each with a
// fresh server.
func Each(t *testing.T, fn func(t *testing.T, s *Server)) {
	t.Helper()
	t.Run("miniredis", func(t *testing.T) {
		t.Parallel()
		fn(t, Mini(t))
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		fn(t, Real(t))
	})
}

// Mini starts an embedded server.
func Mini(t testing.TB) *Server {
	t.Helper()
	mini, err := embedded.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { mini.Close() })
	u, err := url.Parse(mini.URL())
	if err != nil {
		t.Fatal(err)
	}
	return &Server{endpoint: endpoint{addr: u.Host}, mini: mini}
}

// Real reports whether the server is a process rather than miniredis.
func (s *Server) Real() bool { return s.mini == nil }

// Advance moves the clock of miniredis forward. It panics on a real server.
func (s *Server) Advance(d time.Duration) {
	if s.Real() {
		panic("redistest: a real server's clock cannot be advanced")
	}
	s.mini.Advance(d)
}

// endpoint is where clients connect: a Server, or a Proxy in front of one.
type endpoint struct {
	addr     string
	password string
}

// Addr returns the address as host:port.
func (e endpoint) Addr() string { return e.addr }

// URL returns the address as a redis:// URL, with the password if there is one.
func (e endpoint) URL() string {
	u := url.URL{Scheme: "redis", Host: e.addr}
	if e.password != "" {
		u.User = url.UserPassword("", e.password)
	}
	return u.String()
}

// Client returns a new client with go-redis's defaults, closed when the test ends.
func (e endpoint) Client(t testing.TB) *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: e.addr, Password: e.password})
	t.Cleanup(func() { rdb.Close() })
	return rdb
}
