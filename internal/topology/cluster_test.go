package topology_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// partitionSlots returns the slots of the partitions on a master.
func (r *rig) partitionSlots(master *redistest.Server) (slots []int) {
	r.t.Helper()
	rdb := master.Client(r.t)
	keys, err := rdb.Keys(r.ctx, "*}:counters").Result()
	must(r.t, err)
	for _, key := range keys {
		slot, err := rdb.ClusterKeySlot(r.ctx, key).Result()
		must(r.t, err)
		slots = append(slots, int(slot))
	}
	return slots
}

// byShard registers tasks as spread does, and groups them by the shard that stores them. A task's
// shard is the one whose replication offset grows by the size of the payload.
func (r *rig) byShard(c *redistest.Cluster, n int, task dueq.Task) [][]dueq.Ref {
	r.t.Helper()
	const size = 16 << 10
	var written []func() int64
	for _, shard := range c.Shards {
		rdb := shard.Master.Client(r.t)
		written = append(written, func() int64 {
			role, err := rdb.Do(r.ctx, "role").Slice()
			must(r.t, err)
			offset, _ := role[1].(int64)
			return offset
		})
	}
	refs := make([][]dueq.Ref, len(c.Shards))
	for i := range n {
		var before []int64
		for _, offset := range written {
			before = append(before, offset())
		}
		task.ID, task.ShardKey, task.Payload = "task", fmt.Sprint("customer-", i), make([]byte, size)
		ref := r.enqueue(task)
		for shard, offset := range written {
			if offset()-before[shard] >= size {
				refs[shard] = append(refs[shard], ref)
			}
		}
	}
	expect.Equal(r.t, "tasks found on a shard", len(slices.Concat(refs...)), n)
	return refs
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := redistest.NewCluster(t)

	t.Run("a URL for one server is refused, and creates nothing", func(t *testing.T) {
		for _, shard := range c.Shards {
			_, err := dueq.Open(t.Context(), shard.Master.URL(), dueq.Config{})
			if !errors.Is(err, dueq.ErrInvalid) || !strings.Contains(err.Error(), "redis+cluster://") {
				t.Errorf("Open gave %v", err)
			}
			expect.Equal(t, "keys", shard.Master.Client(t).DBSize(t.Context()).Val(), 0)
		}
	})
	t.Run("a type with ShardKeys spreads over 16 partitions and all masters", func(t *testing.T) {
		r := open(t, c.URL(), dueq.Config{})
		refs := r.byShard(c, 300, dueq.Task{Type: "spread"})
		for i, want := range []int{5, 6, 5} {
			expect.Equal(t, "a master's partitions", len(r.partitionSlots(c.Shards[i].Master)), want)
			if n := len(refs[i]); n < 75 || n > 125 {
				t.Errorf("master %d has %d of 300 tasks", i, n)
			}
		}
	})
	t.Run("every feature works, with braces and colons in names", func(t *testing.T) {
		open(t, c.URL(), dueq.Config{Namespace: "{name}:space"}).useEveryFeature()
	})
	t.Run("the documented ACL rule is enough", func(t *testing.T) {
		for _, shard := range c.Shards {
			must(t, shard.Master.Client(t).FlushAll(t.Context()).Err())
		}
		testACL(t, asDocumentedUser(c.URL()), dueq.Config{WaitReplicas: 1}, c.Nodes()...)
	})
	for _, replicas := range []int{0, 1} {
		t.Run(fmt.Sprint("work goes on through a resharding, with WaitReplicas ", replicas), func(t *testing.T) {
			r := open(t, c.URL(), dueq.Config{Namespace: fmt.Sprint("moving", replicas), WaitReplicas: replicas})
			testResharding(r, c, c.Shards[replicas].Master, c.Shards[2].Master)
		})
	}
}

func testResharding(r *rig, c *redistest.Cluster, from, to *redistest.Server) {
	t := r.t
	r.work(succeed, "link")
	var completed atomic.Int64
	moving, moved := context.WithCancel(r.ctx)
	defer moved()
	// Pairs of tasks, mostly in two partitions, keep registrations, claims and messages in flight.
	produce := func() error {
		for i := 0; moving.Err() == nil; i++ {
			var pair []dueq.Ref
			for _, key := range []string{"a", "b"} {
				receipt, err := r.Enqueue(r.ctx, dueq.Task{Type: "link", ID: key, ShardKey: fmt.Sprint(key, i), DependsOn: dueq.Needs(pair...)})
				if err != nil {
					return err
				}
				pair = append(pair, receipt.Ref)
			}
			if err := <-r.watch(dueq.Complete, pair[1]); err != nil {
				return err
			}
			completed.Add(2)
		}
		return nil
	}
	produced := make(chan error, 1)
	go func() { produced <- produce() }()

	slots := slices.Compact(slices.Sorted(slices.Values(r.partitionSlots(from))))
	for _, slot := range slots {
		before := completed.Load()
		c.MoveSlot(t, slot, from, to)
		r.until("work has gone on", func() bool { return completed.Load() > before+10 || len(produced) > 0 })
	}
	moved()
	must(t, <-produced)
	expect.Equal(t, "partitions left behind", len(r.partitionSlots(from)), 0)
	stats, err := r.Stats(r.ctx)
	must(t, err)
	expect.Equal(t, "counts", stats.Counts, dueq.Counts{Complete: int(completed.Load())})
	r.check()
}

func TestClusterReplacesAKilledMaster(t *testing.T) {
	t.Parallel()
	c := redistest.NewCluster(t)
	testFailover(open(t, c.URL(), dueq.Config{}), c.Shards, c.Shards[0].Master.Kill)
}

func TestClusterReplacesAFrozenMaster(t *testing.T) {
	t.Parallel()
	c := redistest.NewCluster(t)
	testFailover(open(t, c.URL(), dueq.Config{}), c.Shards, func() { c.Shards[0].Master.Freeze(t) })
}

func TestLocksFindAClustersNewMaster(t *testing.T) {
	t.Parallel()
	c := redistest.NewCluster(t)
	// With no worker, nothing else tells this Queue's clients of the failover.
	r := open(t, c.URL(), dueq.Config{})
	var name string
	for i, master := 0, c.Shards[0].Master.Client(t); name == ""; i++ {
		must(t, r.WithLock(r.ctx, fmt.Sprint(i), func(context.Context) error {
			if len(master.Keys(r.ctx, "*:lock:*").Val()) > 0 {
				name = fmt.Sprint(i)
			}
			return nil
		}))
	}
	c.Shards[0].AwaitReplicas(t)
	c.Shards[0].Master.Freeze(t)
	promoted := c.Shards[0].AwaitPromotion(t).Client(t)

	r.until("the lock can be taken", func() bool {
		return r.TryWithLock(r.ctx, name, func(context.Context) error { return nil }) == nil
	})
	expect.Equal(t, "locks left after the release", len(promoted.Keys(r.ctx, "*:lock:*").Val()), 0)
}

func TestDeadShardStallsOnlyItsOwnPartitions(t *testing.T) {
	t.Parallel()
	c := redistest.NewCluster(t)
	// The URL names only the node that will die, so nothing may need it to find the others by then.
	r := open(t, "redis+cluster://"+c.Shards[0].Master.Addr(), dueq.Config{})
	jobs := r.byShard(c, 40, dueq.Task{Type: "job"})
	stale := r.byShard(c, 40, dueq.Task{Type: "stale", Delay: time.Hour, Retention: time.Millisecond})
	_, err := r.CancelMany(r.ctx, dueq.Filter{Type: "stale", State: dueq.Waiting})
	must(t, err)
	_, err = r.Get(r.ctx, stale[1][0])
	must(t, err)

	// The first shard has the first partitions, so code that visits the partitions in order meets the
	// dead shard first.
	c.Shards[0].Replicas[0].Kill()
	c.Shards[0].Master.Freeze(t)
	stalled := r.watch(dueq.Complete, jobs[0][0])

	pass, giveUp := context.WithCancel(r.ctx)
	defer giveUp()
	compensated := make(chan error, 1)
	go func() {
		_, err := r.Compensate(pass)
		compensated <- err
	}()
	for _, ref := range slices.Concat(stale[1:]...) {
		r.until("a task on another shard is trimmed", func() bool {
			_, err := r.Get(r.ctx, ref)
			return errors.Is(err, dueq.ErrNotFound)
		})
	}
	giveUp()
	if <-compensated == nil {
		t.Error("Compensate did not report the dead shard")
	}

	var late []dueq.Task
	for _, ref := range slices.Concat(jobs...) {
		late = append(late, dueq.Task{Type: "job", ID: "late", ShardKey: ref.ShardKey, Delay: time.Hour})
	}
	receipts, err := r.EnqueueMany(r.ctx, late)
	for i, receipt := range receipts {
		if confirmed := receipt.Outcome == dueq.Created; err == nil || confirmed != (i >= len(jobs[0])) {
			t.Fatalf("EnqueueMany gave %v and %v for task %d, of which %d are on the dead shard", receipt.Outcome, err, i, len(jobs[0]))
		}
	}

	stop := r.work(succeed, "job")
	r.await(dueq.Complete, slices.Concat(jobs[1:]...)...)
	r.await(dueq.Complete, r.enqueue(dueq.Task{Type: "job", ShardKey: jobs[1][0].ShardKey}))

	c.Shards[0].Master.Thaw(t)
	for _, shard := range c.Shards[1:] {
		for _, node := range []*redistest.Server{shard.Master, shard.Replicas[0]} {
			rdb := node.Client(t)
			r.until("the shard is back", func() bool { return !strings.Contains(rdb.ClusterNodes(r.ctx).Val(), "master,fail") })
		}
	}
	r.until("the shard's own tasks have run", func() bool {
		n, err := r.Count(r.ctx, dueq.Filter{Type: "job", State: dueq.Complete})
		return err == nil && n == 41
	})
	<-stalled // Ignore the result: a Wait that never reached Redis fails.
	must(t, stop())
	r.check()
}
