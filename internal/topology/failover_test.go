package topology_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/lua"
)

func TestSentinelReplacesAKilledMaster(t *testing.T) {
	t.Parallel()
	m := redistest.NewMonitored(t)
	testFailover(open(t, m.URL(), dueq.Config{}), []redistest.Shard{m.Shard}, m.Master.Kill)
}

func TestSentinelReplacesAFrozenMaster(t *testing.T) {
	t.Parallel()
	m := redistest.NewMonitored(t)
	testFailover(open(t, m.URL(), dueq.Config{}), []redistest.Shard{m.Shard}, func() { m.Master.Freeze(t) })
}

func TestWorkerLeavesAReplacedMasterThatStillAnswers(t *testing.T) {
	t.Parallel()
	m := redistest.NewMonitored(t)
	r := open(t, m.URL(), dueq.Config{})
	r.work(succeed, "job")
	r.await(dueq.Complete, r.enqueue(dueq.Task{Type: "job"}))
	m.AwaitReplicas(t)

	// With this rule the Sentinels can neither demote the master nor close its connections, as if they
	// could not reach it.
	must(t, m.Master.Client(t).Do(r.ctx, "acl", "setuser", "default", "-slaveof", "-replicaof", "-client|kill").Err())
	sentinel := m.Sentinels[0].Client(t)
	r.until("a failover begins", func() bool { return sentinel.Do(r.ctx, "sentinel", "failover", redistest.MasterName).Err() == nil })

	promoted := open(t, m.AwaitPromotion(t).URL(), dueq.Config{MustExist: true})
	promoted.await(dueq.Complete, promoted.enqueue(dueq.Task{Type: "job"}))
}

// testFailover fails the first shard's master while tasks are running, tasks are waiting and a caller
// is in Wait.
func testFailover(r *rig, shards []redistest.Shard, fail func()) {
	t, shard := r.t, shards[0]
	const n = 12 // enough ShardKeys to reach every shard of a Cluster
	failed, started, causes := make(chan struct{}), make(chan struct{}, 10*n), make(chan error, 10*n)
	r.work(func(ctx context.Context, a *dueq.Attempt) error {
		switch a.Type {
		case "running":
			started <- struct{}{}
			select {
			case <-failed:
			case <-ctx.Done():
			}
		case "endless":
			<-ctx.Done()
			causes <- context.Cause(ctx)
		}
		return ctx.Err()
	}, "running", "dependent", "later", "endless")

	running := r.spread(n, dueq.Task{Type: "running"})
	dependant := r.enqueue(dueq.Task{Type: "dependent", DependsOn: dueq.Needs(running...)})
	waited := r.watch(dueq.Complete, dependant)
	// A Wait outlasts an outage only once it has reached Redis. From then on it polls with this script.
	poll := redis.NewScript(lua.Source("unwatched")).Hash()
	r.until("the Wait has begun", func() bool {
		return slices.ContainsFunc(shards, func(s redistest.Shard) bool {
			return slices.Contains(s.Master.Client(t).ScriptExists(r.ctx, poll).Val(), true)
		})
	})
	r.until("the tasks run", func() bool { return len(started) >= n })
	shard.AwaitReplicas(t)

	fail()
	close(failed)
	shard.AwaitPromotion(t)
	var later []dueq.Ref
	for i := range n {
		later = append(later, r.enqueueUntilConfirmed(dueq.Task{Type: "later", ID: "task", ShardKey: fmt.Sprint(i)}))
	}
	must(t, <-waited)
	r.await(dueq.Complete, running...)
	r.await(dueq.Complete, later...)

	endless := r.spread(n, dueq.Task{Type: "endless"})
	for _, ref := range endless {
		r.until("a task runs", func() bool {
			status, err := r.Get(r.ctx, ref)
			must(t, err)
			return status.State == dueq.Running
		})
		must(t, r.Cancel(r.ctx, ref))
	}
	r.await(dueq.Canceled, endless...)
	r.until("a handler has seen its cancellation", func() bool { return len(causes) > 0 && errors.Is(<-causes, dueq.ErrCanceled) })
	r.check()
}
