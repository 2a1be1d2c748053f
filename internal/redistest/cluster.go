package redistest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	clusterSlots  = 16384
	clusterShards = 3
)

// Cluster is a Redis Cluster of three masters with one replica each. When a whole shard is down, the
// others keep serving their slots.
type Cluster struct {
	Shards []Shard
	launches
}

// NewCluster starts the servers as Real does, and returns once they can fail over.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	c := &Cluster{launches: launches{}}
	busPorts := map[*Server]string{}
	node := func() *Server {
		var bus string
		s := c.start(t, func(listen []string) []string {
			bus = FreePort(t)
			return slices.Concat(listen, noPersistence, replicating, []string{
				"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", nodeTimeout,
				"--cluster-require-full-coverage", "no", "--cluster-replica-validity-factor", "0",
				"--cluster-allow-replica-migration", "no",
			})
		})
		busPorts[s] = bus
		s.do(t, "cluster", "set-config-epoch", len(busPorts))
		return s
	}
	for i := range clusterShards {
		shard := Shard{Master: node(), Replicas: []*Server{node()}}
		shard.Master.do(t, "cluster", "addslotsrange", firstSlot(i), firstSlot(i+1)-1)
		c.Shards = append(c.Shards, shard)
	}

	nodes := c.Nodes()
	for i, s := range nodes {
		for _, other := range nodes[:i] {
			s.do(t, "cluster", "meet", loopback, other.port(), busPorts[other])
		}
	}
	for _, shard := range c.Shards {
		id, replica := shard.Master.nodeID(t), shard.Replicas[0]
		await(t, "a replica knows its master", func() bool { return strings.Contains(replica.cluster(t, "nodes"), id) })
		replica.do(t, "cluster", "replicate", id)
	}
	for _, s := range nodes {
		await(t, "a node knows every role", func() bool {
			return strings.Count(s.cluster(t, "nodes"), "slave") == clusterShards &&
				strings.Contains(s.cluster(t, "info"), "cluster_state:ok") &&
				strings.Contains(s.cluster(t, "info"), fmt.Sprint("cluster_slots_ok:", clusterSlots))
		})
	}
	for _, shard := range c.Shards {
		shard.AwaitReplicas(t)
	}
	return c
}

func firstSlot(shard int) int { return shard * clusterSlots / clusterShards }

// Nodes returns every master and replica.
func (c *Cluster) Nodes() (nodes []*Server) {
	for _, shard := range c.Shards {
		nodes = append(append(nodes, shard.Master), shard.Replicas...)
	}
	return nodes
}

// Addrs returns the addresses of Nodes.
func (c *Cluster) Addrs() []string { return addrs(c.Nodes()) }

// URL returns a redis+cluster:// URL.
func (c *Cluster) URL() string { return "redis+cluster://" + strings.Join(c.Addrs(), ",") }

// ShardOf returns the shard that serves a slot.
func (c *Cluster) ShardOf(t testing.TB, slot int) *Shard {
	t.Helper()
	rdb := c.Shards[0].Master.Client(t)
	defer rdb.Close()
	ranges, err := rdb.ClusterSlots(context.Background()).Result() //nolint:staticcheck // CLUSTER SHARDS does not put the master first
	must(t, err)
	for _, r := range ranges {
		for i, shard := range c.Shards {
			if r.Start <= slot && slot <= r.End && r.Nodes[0].Addr == shard.Master.addr {
				return &c.Shards[i]
			}
		}
	}
	t.Fatalf("no master serves slot %d: %v", slot, ranges)
	return nil
}

// MoveSlot moves a slot between masters as a resharding does, in some tens of steps.
func (c *Cluster) MoveSlot(t testing.TB, slot int, from, to *Server) {
	t.Helper()
	target := to.nodeID(t)
	to.do(t, "cluster", "setslot", slot, "importing", from.nodeID(t))
	from.do(t, "cluster", "setslot", slot, "migrating", target)
	source := from.Client(t)
	defer source.Close()
	count, err := source.ClusterCountKeysInSlot(context.Background(), slot).Result()
	must(t, err)
	for {
		keys, err := source.ClusterGetKeysInSlot(context.Background(), slot, max(5, int(count)/30)).Result()
		must(t, err)
		if len(keys) == 0 {
			break
		}
		migrate := []any{"migrate", loopback, to.port(), "", 0, settleTimeout.Milliseconds(), "keys"}
		for _, key := range keys {
			migrate = append(migrate, key)
		}
		from.do(t, migrate...)
	}
	to.do(t, "cluster", "setslot", slot, "node", target)
	for _, shard := range c.Shards {
		shard.Master.do(t, "cluster", "setslot", slot, "node", target)
	}
}

func (s *Server) nodeID(t testing.TB) string {
	t.Helper()
	return s.cluster(t, "myid")
}

func (s *Server) cluster(t testing.TB, subcommand string) string {
	t.Helper()
	return fmt.Sprint(s.do(t, "cluster", subcommand))
}
