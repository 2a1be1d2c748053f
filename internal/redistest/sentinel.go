package redistest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// MasterName is the name by which Sentinels know their master.
const MasterName = "main"

const sentinelConfig = `sentinel monitor %[1]s %[2]s %[3]s 2
sentinel down-after-milliseconds %[1]s %[4]s
sentinel failover-timeout %[1]s 3000
`

// NewSentinel starts a Sentinel for the master at a loopback port, in the way that Real starts a server.
func NewSentinel(t testing.TB, masterPort string, args ...string) *Server {
	t.Helper()
	return start(t, "+monitor", func(listen []string) []string {
		file := filepath.Join(t.TempDir(), "sentinel.conf")
		must(t, os.WriteFile(file, fmt.Appendf(nil, sentinelConfig, MasterName, loopback, masterPort, nodeTimeout), 0o600))
		return slices.Concat([]string{file, "--sentinel"}, listen, args)
	})
}

// Monitored is a master with two replicas, under three Sentinels.
type Monitored struct {
	Shard
	Sentinels []*Server
	launches
}

// NewMonitored starts the servers as Real does, and returns once they can fail over.
func NewMonitored(t testing.TB) *Monitored {
	t.Helper()
	m := &Monitored{launches: launches{}}
	node := func(args ...string) *Server {
		return m.start(t, func(listen []string) []string { return slices.Concat(listen, noPersistence, replicating, args) })
	}
	m.Master = node()
	for range 2 {
		m.Replicas = append(m.Replicas, node("--replicaof", loopback, m.Master.port()))
	}
	m.AwaitReplicas(t)

	for range 3 {
		m.Sentinels = append(m.Sentinels, NewSentinel(t, m.Master.port()))
	}
	for _, s := range m.Sentinels {
		await(t, "a Sentinel knows all the others and the replicas", func() bool {
			master := s.monitoredMaster(t)
			return master["num-other-sentinels"] == "2" && master["num-slaves"] == "2"
		})
	}
	return m
}

// monitoredMaster returns what the Sentinel s knows about its master.
func (s *Server) monitoredMaster(t testing.TB) map[string]string {
	t.Helper()
	sentinel := redis.NewSentinelClient(&redis.Options{Addr: s.addr})
	defer sentinel.Close()
	master, err := sentinel.Master(context.Background(), MasterName).Result()
	must(t, err)
	return master
}

// Nodes returns the master and the replicas.
func (m *Monitored) Nodes() []*Server { return append([]*Server{m.Master}, m.Replicas...) }

// Addrs returns the Sentinels' addresses.
func (m *Monitored) Addrs() []string { return addrs(m.Sentinels) }

// URL returns a redis+sentinel:// URL.
func (m *Monitored) URL() string {
	return "redis+sentinel://" + strings.Join(m.Addrs(), ",") + "/" + MasterName
}

func addrs(servers []*Server) []string {
	all := make([]string, len(servers))
	for i, s := range servers {
		all[i] = s.addr
	}
	return all
}
