package redistest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// A node counts as down after alertTimeout of silence during a planned failover, and after
// steadyTimeout between failovers.
const (
	alertTimeout  = time.Second
	steadyTimeout = 10 * time.Minute
)

// Replicated is a Monitored or a Cluster that can fail over many times, but only when it is told to,
// however loaded the machine is. Call Steady first. A failover is then either Crash, Promote, Revive
// and Steady, or Freeze, Promote, Thaw, Demote and Steady.
type Replicated interface {
	// Steady returns once all nodes agree on their roles and the replicas have
	// caught up. From then on nothing fails over.
	Steady(t testing.TB)
	// Crash kills a master that Revive will start again.
	Crash(t testing.TB, master *Server)
	// Promote lets a shard notice that its master has failed, and returns once a replica has replaced
	// that master.
	Promote(t testing.TB, shard *Shard)
	// Revive starts a crashed master again, without its data, to be a replica.
	Revive(t testing.TB, shard *Shard, old *Server)
	// Demote returns once a thawed master has become a replica.
	Demote(t testing.TB, shard *Shard, old *Server)
}

// swapRoles waits for a promotion, and then records the promoted replica as the master and the old
// master as a replica.
func (s *Shard) swapRoles(t testing.TB) {
	t.Helper()
	promoted := s.AwaitPromotion(t)
	s.Replicas = slices.Clone(s.Replicas)
	s.Replicas[slices.Index(s.Replicas, promoted)], s.Master = s.Master, promoted
}

// Steady is part of Replicated.
func (m *Monitored) Steady(t testing.TB) {
	t.Helper()
	for _, s := range m.Sentinels {
		s.do(t, "sentinel", "set", MasterName, "down-after-milliseconds", steadyTimeout.Milliseconds())
	}
	m.AwaitReplicas(t)
}

// Promote is part of Replicated. Only one Sentinel stands for election, so that no vote is split.
//
// All the Sentinels must first see that the master is down. A Sentinel that believes the master to be
// healthy can take the promoted replica for a misconfigured one, and point it back at the dead master.
func (m *Monitored) Promote(t testing.TB, shard *Shard) {
	t.Helper()
	// A Sentinel that can never reach its quorum still votes, but starts no failover.
	unreachableQuorum := len(m.Sentinels) + 1
	for _, s := range m.Sentinels {
		s.do(t, "sentinel", "set", MasterName, "quorum", unreachableQuorum, "down-after-milliseconds", alertTimeout.Milliseconds())
	}
	// The leader chooses a replica by offsets that may be a second old. In production the
	// longer down-after-milliseconds covers that second.
	time.Sleep(time.Second)
	for _, s := range m.Sentinels {
		await(t, "a Sentinel sees that the master is down", func() bool { return strings.Contains(s.monitoredMaster(t)["flags"], "s_down") })
	}
	old, leader := shard.Master, m.Sentinels[0]
	leader.do(t, "sentinel", "set", MasterName, "quorum", 1)
	shard.swapRoles(t)
	leader.do(t, "sentinel", "set", MasterName, "quorum", unreachableQuorum)
	for _, s := range m.Sentinels {
		await(t, "a Sentinel names the new master", func() bool {
			return fmt.Sprint(s.do(t, "sentinel", "get-master-addr-by-name", MasterName)) == fmt.Sprint([]string{loopback, shard.Master.port()})
		})
	}
	for _, replica := range shard.Replicas {
		await(t, "a replica has left the old master", func() bool {
			return replica == old || replica.replication(t, "master_port") == shard.Master.port()
		})
	}
}

// Revive is part of Replicated.
func (m *Monitored) Revive(t testing.TB, shard *Shard, old *Server) {
	t.Helper()
	m.relaunch(t, old, "--replicaof", loopback, shard.Master.port())
}

// Demote is part of Replicated. It does at once what the Sentinels would do after about ten seconds.
func (m *Monitored) Demote(t testing.TB, shard *Shard, old *Server) {
	t.Helper()
	old.do(t, "replicaof", loopback, shard.Master.port())
	old.do(t, "client", "kill", "type", "pubsub")
	old.do(t, "client", "kill", "type", "normal")
}

// Steady is part of Replicated.
func (c *Cluster) Steady(t testing.TB) {
	t.Helper()
	for _, s := range c.Nodes() {
		s.do(t, "config", "set", "cluster-replica-no-failover", "yes", "cluster-node-timeout", alertTimeout.Milliseconds())
	}
	for _, shard := range c.Shards {
		shard.AwaitReplicas(t)
	}
	await(t, "the nodes agree", func() bool {
		first := c.Shards[0].Master.view(t)
		return !strings.Contains(first, "fail") && !slices.ContainsFunc(c.Nodes(), func(s *Server) bool {
			return s.view(t) != first || !strings.Contains(s.cluster(t, "info"), "cluster_state:ok")
		})
	})
	for _, s := range c.Nodes() {
		s.do(t, "config", "set", "cluster-node-timeout", steadyTimeout.Milliseconds())
	}
}

// view returns each node's role, health and slots as the node s sees them.
func (s *Server) view(t testing.TB) string {
	t.Helper()
	var nodes []string
	for line := range strings.Lines(s.cluster(t, "nodes")) {
		f := strings.Fields(strings.NewReplacer("myself,", "", ",nofailover", "").Replace(line))
		id, flags, master, epoch, slots := f[0], f[2], f[3], f[6], f[8:]
		if master != "-" {
			epoch = ""
		}
		nodes = append(nodes, fmt.Sprintln(id, flags, master, epoch, slots))
	}
	slices.Sort(nodes)
	return strings.Join(nodes, "")
}

// Promote is part of Replicated.
func (c *Cluster) Promote(t testing.TB, shard *Shard) {
	t.Helper()
	for _, s := range c.Nodes() {
		if s != shard.Master {
			s.do(t, "config", "set", "cluster-node-timeout", alertTimeout.Milliseconds())
		}
	}
	shard.Replicas[0].do(t, "config", "set", "cluster-replica-no-failover", "no")
	shard.swapRoles(t)
}

// Revive is part of Replicated.
func (c *Cluster) Revive(t testing.TB, shard *Shard, old *Server) {
	t.Helper()
	c.relaunch(t, old, "--cluster-replica-no-failover", "yes")
	c.Demote(t, shard, old)
}

// Demote is part of Replicated.
func (c *Cluster) Demote(t testing.TB, _ *Shard, old *Server) {
	t.Helper()
	await(t, "the old master is a replica", func() bool { return old.replication(t, "role") == "slave" })
}
