//go:build unix

package faults

import (
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/redistest"
)

type topology string

const (
	single   topology = "single"
	sentinel topology = "sentinel"
	cluster  topology = "cluster"
)

var topologies = []topology{single, sentinel, cluster}

// The kinds of fault in which a server restarts or is replaced.
const (
	restartFault      = "restart"
	snapshotRestart   = "restart from a snapshot"
	emptyRestart      = "restart with no data"
	replacedNamespace = "replaced namespace"
	killedMaster      = "killed master"
	frozenMaster      = "frozen master"
	postgresRestart   = "Postgres restart"
)

// A deployment is the servers of a run, and the faults that they can have.
type deployment struct {
	// addrs are the addresses that a client connects to first.
	addrs       []string
	servers     []*redistest.Server
	shards      []*redistest.Shard
	cluster     *redistest.Cluster // nil unless it is one
	partitions  int
	redisFaults []injector
	// openingFaults come once, before all others.
	openingFaults []injector
}

func (s *suite) deploy() {
	switch s.topology {
	case single:
		d := redistest.NewDurable(s.t)
		s.deployment = deployment{addrs: []string{d.Addr()}, servers: []*redistest.Server{d.Server}, shards: []*redistest.Shard{{Master: d.Server}}, partitions: 4}
		s.addFault(restartFault, func() []int {
			d.Restart(s.t)
			return s.everyPartition()
		})
		s.addDataLoss(d)
	case sentinel:
		m := redistest.NewMonitored(s.t)
		s.deployment = deployment{addrs: m.Addrs(), servers: m.Nodes(), shards: []*redistest.Shard{&m.Shard}, partitions: 4}
		s.addFailovers(m)
	case cluster:
		c := redistest.NewCluster(s.t)
		s.deployment = deployment{addrs: c.Addrs(), servers: c.Nodes(), cluster: c, partitions: 6}
		for i := range c.Shards {
			s.shards = append(s.shards, &c.Shards[i])
		}
		s.addFailovers(c)
		s.addFault("resharding", s.reshard)
	}
	s.addFault("refused writes", s.refuseWrites)
	s.addMildFault("SCRIPT FLUSH", s.flushScripts)
	s.addMildFault(fullMemory, s.fillMemory)
}

// addFault adds a fault of Redis. inject returns the partitions in which the fault may cost a lease.
func (s *suite) addFault(kind string, inject func() []int) {
	s.redisFaults = append(s.redisFaults, injector{kind, func(*suite) injected { return injected{partitions: inject()} }})
}

// addMildFault adds a fault of Redis that must cost no lease.
func (s *suite) addMildFault(kind string, inject func()) {
	s.addFault(kind, func() []int {
		inject()
		return nil
	})
}

func (s *suite) everyPartition() (all []int) {
	for p := range s.partitions {
		all = append(all, p)
	}
	return all
}

func (s *suite) addFailovers(r redistest.Replicated) {
	r.Steady(s.t)
	s.addFault(killedMaster, func() []int {
		shard, old, partitions := s.failOver(r, func(master *redistest.Server) { r.Crash(s.t, master) })
		r.Revive(s.t, shard, old)
		r.Steady(s.t)
		return partitions
	})
	s.addFault(frozenMaster, func() []int {
		shard, old, partitions := s.failOver(r, func(master *redistest.Server) { master.Freeze(s.t) })
		// For a moment there are two masters, and every write that the old one accepts is lost.
		thawed := now()
		old.Thaw(s.t)
		time.Sleep(s.between(0, lease/2))
		r.Demote(s.t, shard, old)
		s.history.Rollbacks = append(s.history.Rollbacks, rollback{partitions, interval{thawed, now()}})
		r.Steady(s.t)
		return partitions
	})
}

// failOver fails a master and waits until it is replaced. Two times in three, it first cuts
// replication for up to a second.
func (s *suite) failOver(r redistest.Replicated, fail func(*redistest.Server)) (shard *redistest.Shard, old *redistest.Server, partitions []int) {
	shard = s.anyShard()
	old, partitions = shard.Master, s.partitionsOf(shard)
	replicated := now()
	shard.AwaitReplicas(s.t)
	release := func() {}
	if len(s.history.Failovers)%3 != 2 {
		release = shard.HoldReplication(s.t)
		time.Sleep(s.between(100*time.Millisecond, time.Second))
	}
	failed := now()
	fail(old)
	release()
	s.history.Rollbacks = append(s.history.Rollbacks, rollback{partitions, interval{replicated, now()}})
	r.Promote(s.t, shard)
	s.history.Failovers = append(s.history.Failovers, interval{failed, now()})
	return shard, old, partitions
}

// reshard moves a partition to another master, and returns that partition.
func (s *suite) reshard() []int {
	c := s.cluster
	partition, skip := s.random.IntN(s.partitions), s.random.IntN(len(c.Shards)-1)
	from, to := s.shardOf(partition).Master, c.Shards[skip].Master
	if to == from {
		to = c.Shards[len(c.Shards)-1].Master
	}
	c.MoveSlot(s.t, s.slotOf(partition), from, to)
	c.Steady(s.t)
	return []int{partition}
}

func (s *suite) slotOf(partition int) int {
	slot, err := s.admin(s.servers[0]).ClusterKeySlot(s.t.Context(), s.partitionKeys[partition]).Result()
	must(s.t, err)
	return int(slot)
}

// shardOf returns the shard that serves a partition now.
func (s *suite) shardOf(partition int) *redistest.Shard {
	if s.cluster == nil {
		return s.shards[0]
	}
	return s.cluster.ShardOf(s.t, s.slotOf(partition))
}

func (s *suite) partitionsOf(shard *redistest.Shard) []int {
	return slices.DeleteFunc(s.everyPartition(), func(p int) bool { return s.shardOf(p) != shard })
}

func (s *suite) anyShard() *redistest.Shard { return s.shardOf(s.random.IntN(s.partitions)) }

func (s *suite) flushScripts() {
	master := s.admin(s.anyShard().Master)
	must(s.t, master.ScriptFlush(s.t.Context()).Err())
	// FUNCTION FLUSH is a write, which another fault may make the server refuse.
	if err := master.FunctionFlush(s.t.Context()).Err(); !redis.IsReadOnlyError(err) && !redis.HasErrorPrefix(err, "NOREPLICAS") {
		must(s.t, err)
	}
}

func (s *suite) fillMemory() {
	master := s.admin(s.anyShard().Master)
	must(s.t, master.ConfigSet(s.t.Context(), "maxmemory", "1").Err())
	time.Sleep(s.between(lease/4, lease))
	must(s.t, master.ConfigSet(s.t.Context(), "maxmemory", "0").Err())
}

// refuseWrites makes a master require more replicas than it has, for a time that a lease may or may
// not survive.
func (s *suite) refuseWrites() []int {
	shard := s.anyShard()
	master := s.admin(shard.Master)
	must(s.t, master.ConfigSet(s.t.Context(), "min-replicas-to-write", "9").Err())
	time.Sleep(s.between(lease/4, longestFault))
	must(s.t, master.ConfigSet(s.t.Context(), "min-replicas-to-write", "0").Err())
	return s.partitionsOf(shard)
}

// admin returns a client of one server, with a long read timeout.
func (s *suite) admin(server *redistest.Server) *redis.Client {
	if s.admins[server] == nil {
		rdb := redis.NewClient(&redis.Options{Addr: server.Addr(), ReadTimeout: waitTimeout})
		s.t.Cleanup(func() { rdb.Close() })
		s.admins[server] = rdb
	}
	return s.admins[server]
}
