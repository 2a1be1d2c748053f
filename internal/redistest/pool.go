package redistest

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

// clusters is the pool that all tests share, because a Cluster takes seconds to form but only
// milliseconds to empty.
var clusters pool

// A pool lends Clusters to tests, and grows to as many as they need at once. mu guards its fields, and
// Main stops it.
type pool struct {
	mu       sync.Mutex
	idle     []*Server
	cleanups []func()
}

// lend returns an empty Cluster, which the test has to itself.
func (p *pool) lend(t testing.TB) *Server {
	t.Helper()
	s := p.takeIdle()
	if s == nil {
		s = steadyCluster(poolTB{t, p})
	}
	t.Cleanup(func() {
		for _, master := range s.Masters() {
			master.empty(t)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = append(p.idle, s)
	})
	return s
}

func (p *pool) takeIdle() *Server {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	s := p.idle[0]
	p.idle = p.idle[1:]
	return s
}

func (p *pool) stop() {
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
}

// A poolTB is a testing.TB whose cleanups run when the pool stops, so that its servers and directories
// outlive the test.
type poolTB struct {
	testing.TB
	pool *pool
}

func (o poolTB) Cleanup(cleanup func()) {
	o.pool.mu.Lock()
	defer o.pool.mu.Unlock()
	o.pool.cleanups = append(o.pool.cleanups, cleanup)
}

func (o poolTB) TempDir() string {
	dir, err := os.MkdirTemp("", "redistest")
	must(o, err)
	o.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// steadyCluster returns a new Cluster as one Server. Its masters stay masters,
// however long a busy machine keeps them from answering.
func steadyCluster(t testing.TB, settings ...string) *Server {
	t.Helper()
	c := NewCluster(t)
	for _, node := range c.Nodes() {
		node.do(t, "config", "set", "cluster-node-timeout", 10*settleTimeout.Milliseconds())
		for setting := range slices.Chunk(settings, 2) {
			node.do(t, "config", "set", strings.TrimPrefix(setting[0], "--"), setting[1])
		}
	}
	return &Server{endpoint: endpoint{addr: c.Shards[0].Master.addr, clustered: true}, members: c}
}

// empty resets a server for the next test. It disconnects the clients first, so that none of their
// calls arrives afterwards.
func (s *Server) empty(t testing.TB) {
	t.Helper()
	rdb := s.Client(t)
	defer rdb.Close()
	for _, command := range [][]any{
		{"client", "kill", "type", "normal"}, {"flushall"}, {"script", "flush"}, {"function", "flush"},
		{"slowlog", "reset"}, {"config", "resetstat"},
	} {
		must(t, rdb.Do(context.Background(), command...).Err())
	}
}
