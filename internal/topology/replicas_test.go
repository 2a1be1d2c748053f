package topology_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

func TestWaitReplicasUnderSentinel(t *testing.T) {
	t.Parallel()
	m := redistest.NewMonitored(t)
	proxy := redistest.NewProxy(t, m.Master)
	testWaitReplicas(t, m.Shard, proxy, redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: redistest.MasterName, SentinelAddrs: m.Addrs(), Dialer: dialerThrough(m.Master, proxy),
	}))
}

func TestWaitReplicasOnACluster(t *testing.T) {
	t.Parallel()
	c := redistest.NewCluster(t)
	shard := c.Shards[1] // which has the slot of a lone partition
	proxy := redistest.NewProxy(t, shard.Master)
	testWaitReplicas(t, shard, proxy, redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: c.Addrs(), Dialer: dialerThrough(shard.Master, proxy),
	}))
}

func TestWaitReplicasKeepsAMessageThatAFailoverLoses(t *testing.T) {
	t.Parallel()
	c := redistest.NewCluster(t)
	r := open(t, c.URL(), dueq.Config{WaitReplicas: 1})
	// The dependant is not due, so only the answer to its question can change it.
	dependant := dueq.Task{Type: "dependent", Delay: time.Hour}
	target := r.byShard(c, 20, dueq.Task{Type: "target"})[1][0]
	dependant.ShardKey, dependant.DependsOn = r.byShard(c, 20, dependant)[0][0].ShardKey, dueq.Needs(target)
	ref := r.enqueue(dependant)
	isReleased := func() bool {
		status, err := r.Get(r.ctx, ref)
		return err == nil && status.State == dueq.Waiting
	}
	_, err := r.Compensate(r.ctx)
	must(t, err)
	shard := c.Shards[0]
	shard.AwaitReplicas(t)

	release := shard.HoldReplication(t)
	must(t, r.MarkComplete(r.ctx, target))
	r.until("the old master has applied the message", isReleased)
	shard.Master.Kill()
	release()
	shard.AwaitPromotion(t)

	r.work(succeed)
	r.until("the new master has applied the message", isReleased)
}

// dialerThrough returns a dialer that reaches one server through its proxy.
func dialerThrough(s *redistest.Server, proxy *redistest.Proxy) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == s.Addr() {
			addr = proxy.Addr()
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
}

func testWaitReplicas(t *testing.T, shard redistest.Shard, proxy *redistest.Proxy, rdb redis.UniversalClient) {
	t.Cleanup(func() { _ = rdb.Close() })
	connect := func(replicas int) *rig {
		return openWith(t, dueq.Config{Partitions: 1, WaitReplicas: replicas},
			func(ctx context.Context, cfg dueq.Config) (*dueq.Queue, error) { return dueq.New(ctx, rdb, cfg) })
	}
	r, noWait := connect(1), connect(0)
	dropReplyTo := func(id string) <-chan struct{} {
		return proxy.DropReply(func(args []string) bool {
			return slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, id) })
		})
	}

	dropped := dropReplyTo("resent-and-confirmed")
	receipt, err := r.Enqueue(r.ctx, dueq.Task{Type: "job", ID: "resent-and-confirmed"})
	must(t, err)
	<-dropped
	expect.Equal(t, "the outcome after a dropped reply", receipt.Outcome, dueq.Created)

	// The producer is busy when replication stops, and goes on until Enqueue returns an error.
	confirmed := []dueq.Ref{receipt.Ref}
	flowing := make(chan struct{})
	wantUnconfirmed := func(receipt dueq.Receipt, err error) {
		if err == nil || !strings.Contains(err.Error(), "WaitReplicas") || receipt.Outcome != 0 {
			t.Errorf("without replicas, Enqueue = %v, %v; want an unconfirmed Receipt and the reason", receipt, err)
		}
	}
	var producer sync.WaitGroup
	producer.Go(func() {
		flow := sync.OnceFunc(func() { close(flowing) })
		defer flow()
		for i := 0; ; i++ {
			receipt, err := r.Enqueue(r.ctx, dueq.Task{Type: "job", ID: fmt.Sprint(i)})
			if err != nil {
				wantUnconfirmed(receipt, err)
				return
			}
			if confirmed = append(confirmed, receipt.Ref); i == 20 {
				flow()
			}
		}
	})
	<-flowing
	release := shard.HoldReplication(t)
	lost := noWait.enqueue(dueq.Task{Type: "job", ID: "not-waited-for"})
	dropped = dropReplyTo("resent-in-vain")
	wantUnconfirmed(connect(1).Enqueue(r.ctx, dueq.Task{Type: "job", ID: "resent-in-vain"}))
	<-dropped
	producer.Wait()

	shard.Master.Kill()
	release()
	shard.AwaitPromotion(t)
	r.until("the new master shows that it lacks what was not waited for", func() bool {
		_, err := r.Get(r.ctx, lost)
		return errors.Is(err, dueq.ErrNotFound)
	})
	for _, ref := range confirmed {
		_, err := r.Get(r.ctx, ref)
		must(t, err)
	}
	r.check()
}
