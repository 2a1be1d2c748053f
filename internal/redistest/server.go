// Package redistest gives each test a Redis of its own: a single server, one under Sentinels, or a
// Cluster. It also has a proxy that injects faults into the connections.
package redistest

import (
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/embedded"
)

// Server is a Redis that a test has to itself: miniredis, a process or a whole Cluster.
type Server struct {
	endpoint
	mini    *embedded.Server // nil for a real server
	members *Cluster         // nil for a single server

	process *os.Process
	kill    func()
}

// Mini starts an embedded server. It skips the test in a pass on a Cluster.
func Mini(t testing.TB) *Server {
	t.Helper()
	if onCluster() {
		t.Skip("needs miniredis, which is no Cluster")
	}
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

// HasFunctions reports whether the server runs Redis Functions. miniredis does not, and nor does any
// server if $DUEQ_TEST_EVAL is set.
func (s *Server) HasFunctions() bool { return s.Real() && !evalOnly() }

// Advance moves the clock of miniredis forward. It panics on a real server.
func (s *Server) Advance(d time.Duration) {
	if s.Real() {
		panic("redistest: a real server's clock cannot be advanced")
	}
	s.mini.Advance(d)
}

// Masters returns the servers that hold keys: a Cluster's masters, or else s itself.
func (s *Server) Masters() []*Server {
	if !s.clustered {
		return []*Server{s}
	}
	var masters []*Server
	for _, shard := range s.members.Shards {
		masters = append(masters, shard.Master)
	}
	return masters
}

// Nodes returns Masters and their replicas.
func (s *Server) Nodes() []*Server {
	if !s.clustered {
		return []*Server{s}
	}
	return s.members.Nodes()
}

// MasterOf returns the master that serves a key.
func (s *Server) MasterOf(t testing.TB, key string) *Server {
	t.Helper()
	if !s.clustered {
		return s
	}
	slot, _ := s.do(t, "cluster", "keyslot", key).(int64)
	shard := 0
	for firstSlot(shard+1) <= int(slot) {
		shard++
	}
	return s.members.Shards[shard].Master
}

// endpoint is where clients connect: a Server, or a Proxy in front of one.
type endpoint struct {
	addr     string
	password string
	// clustered is set if addr is only the first node that a client asks.
	clustered bool
}

// Clustered reports whether this is a Cluster.
func (e endpoint) Clustered() bool { return e.clustered }

// Addr returns the address as host:port.
func (e endpoint) Addr() string { return e.addr }

// URL returns the address as a URL, with the password if there is one.
func (e endpoint) URL() string {
	u := url.URL{Scheme: "redis", Host: e.addr}
	if e.clustered {
		u.Scheme = "redis+cluster"
	}
	if e.password != "" {
		u.User = url.UserPassword("", e.password)
	}
	return u.String()
}

// Client returns a new client with go-redis's defaults, closed when the test ends.
// It talks to one node, so on a Cluster it serves only commands without keys.
func (e endpoint) Client(t testing.TB) *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: e.addr, Password: e.password})
	t.Cleanup(func() { rdb.Close() })
	return rdb
}

// Universal is like Client, but also serves commands with keys on a Cluster.
func (e endpoint) Universal(t testing.TB) redis.UniversalClient {
	if !e.clustered {
		return e.Client(t)
	}
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{e.addr}})
	t.Cleanup(func() { rdb.Close() })
	return rdb
}
