package connect_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/connect"
	"github.com/dueq/dueq/internal/redistest"
)

func reserve(t *testing.T, rdb redis.UniversalClient) redis.UniversalClient {
	t.Helper()
	own, ok := connect.Reserve(rdb)
	if !ok {
		t.Fatalf("no reserve for a %T", rdb)
	}
	t.Cleanup(func() { own.Close() })
	return own
}

// eachClient runs fn for every kind of client on every kind of server. The
// client goes through the proxy, has one connection and times out after a minute.
func eachClient(t *testing.T, fn func(t *testing.T, rdb redis.UniversalClient, p *redistest.Proxy)) {
	t.Helper()
	for name, build := range map[string]func(t *testing.T, addr string) redis.UniversalClient{
		"single": func(_ *testing.T, addr string) redis.UniversalClient {
			return redis.NewClient(&redis.Options{Addr: addr, PoolSize: 1, MaxActiveConns: 1, ReadTimeout: time.Minute})
		},
		"sentinel": func(t *testing.T, addr string) redis.UniversalClient {
			return dial(t, "redis+sentinel://"+startSentinel(t, addr)+"/mymaster?pool_size=1&max_active_conns=1&read_timeout=1m")
		},
		"cluster": func(_ *testing.T, addr string) redis.UniversalClient {
			return redis.NewClusterClient(&redis.ClusterOptions{
				ClusterSlots: oneShard(addr), PoolSize: 1, MaxActiveConns: 1, ReadTimeout: time.Minute,
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				p := redistest.NewProxy(t, s)
				rdb := build(t, p.Addr())
				t.Cleanup(func() { rdb.Close() })
				fn(t, rdb, p)
			})
		})
	}
}

// oneShard describes a Cluster with one master, the first address, and its replicas.
func oneShard(addrs ...string) func(context.Context) ([]redis.ClusterSlot, error) {
	shard := redis.ClusterSlot{End: 16383}
	for _, addr := range addrs {
		shard.Nodes = append(shard.Nodes, redis.ClusterNode{Addr: addr})
	}
	return func(context.Context) ([]redis.ClusterSlot, error) { return []redis.ClusterSlot{shard}, nil }
}

// block has n calls wait in Redis for the list "gate", and returns their results.
func block(t *testing.T, rdb redis.UniversalClient, p *redistest.Proxy, n int) <-chan error {
	t.Helper()
	sent, results := make(chan struct{}, n), make(chan error, n)
	p.Watch(func(args []string) {
		if args[0] == "blpop" {
			select {
			case sent <- struct{}{}:
			default:
			}
		}
	})
	for range n {
		go func() { results <- rdb.BLPop(t.Context(), 0, "gate").Err() }()
	}
	for range n {
		select {
		case <-sent:
		case err := <-results:
			t.Fatalf("a call did not block: %v", err)
		}
	}
	return results
}

func TestReserveWorksWhileThePoolIsExhausted(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, rdb redis.UniversalClient, p *redistest.Proxy) {
		blocked := block(t, rdb, p, 1)
		own := reserve(t, rdb)
		if n := own.PoolStats().TotalConns; n != 0 {
			t.Errorf("%d connections before the first call", n)
		}
		must(t, own.LPush(t.Context(), "gate", "open").Err())
		must(t, <-blocked)
	})
}

func TestClosingTheReserveInterruptsOnlyItsOwnCalls(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, rdb redis.UniversalClient, p *redistest.Proxy) {
		const calls = 32
		own := reserve(t, rdb)
		blocked := block(t, own, p, calls)
		must(t, own.Close())
		for range calls {
			if <-blocked == nil {
				t.Error("an interrupted call succeeded")
			}
		}
		must(t, rdb.Set(t.Context(), "key", 1, 0).Err())
	})
}

func TestReserveHonorsDeadlines(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, rdb redis.UniversalClient, _ *redistest.Proxy) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		// Without the deadline, Redis would answer with a nil.
		if err := reserve(t, rdb).BLPop(ctx, 30*time.Second, "gate").Err(); err == nil || errors.Is(err, redis.Nil) {
			t.Errorf("BLPOP = %v; want a timeout", err)
		}
	})
}

func TestReserveDoesNotResend(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		p := redistest.NewProxy(t, s)
		own := reserve(t, p.Client(t))
		p.DropReply(func(args []string) bool { return args[0] == "incr" })
		if own.Incr(t.Context(), "n").Err() == nil {
			t.Error("the lost reply went unnoticed")
		}
		if n, err := own.Get(t.Context(), "n").Int(); n != 1 {
			t.Errorf("INCR ran %d times, %v", n, err)
		}
	})
}

type refuseAll struct{}

func (refuseAll) Allow() error       { return errors.New("refused by the limiter") }
func (refuseAll) ReportResult(error) {}

func TestReserveConnectsAsItsModelDoes(t *testing.T) {
	t.Parallel()
	const password = "s3cret"
	for name, start := range map[string]func(t *testing.T) string{
		"miniredis": func(t *testing.T) string {
			mini := miniredis.RunT(t)
			mini.RequireAuth(password)
			return mini.Addr()
		},
		"redis": func(t *testing.T) string { return redistest.Real(t, "--requirepass", password).Addr() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addr := start(t)
			var connects atomic.Int32
			rdb := redis.NewClient(&redis.Options{
				Addr: addr, Password: password, DB: 3, Limiter: refuseAll{},
				OnConnect: func(context.Context, *redis.Conn) error {
					connects.Add(1)
					return nil
				},
			})
			defer rdb.Close()
			must(t, reserve(t, rdb).Set(t.Context(), "key", 1, 0).Err())
			must(t, dial(t, "redis://:"+password+"@"+addr+"/3").Get(t.Context(), "key").Err())
			if n := connects.Load(); n != 1 {
				t.Errorf("OnConnect ran %d times", n)
			}
		})
	}
}

func TestClusterReserveReadsTheMasterWithTheFactorysCredentials(t *testing.T) {
	t.Parallel()
	master, replica := miniredis.RunT(t), miniredis.RunT(t)
	master.RequireAuth("s3cret")
	must(t, master.Set("key", "fresh"))
	must(t, replica.Set("key", "stale"))
	rdb := redis.NewClusterClient(&redis.ClusterOptions{
		ClusterSlots: oneShard(master.Addr(), replica.Addr()),
		ReadOnly:     true,
		NewClient: func(opt *redis.Options) *redis.Client {
			opt.Password, opt.Limiter = "s3cret", refuseAll{}
			return redis.NewClient(opt)
		},
	})
	defer rdb.Close()
	if got, err := reserve(t, rdb).Get(t.Context(), "key").Result(); got != "fresh" {
		t.Errorf("GET = %q, %v", got, err)
	}
}

func TestReserveHasFiniteTimeouts(t *testing.T) {
	t.Parallel()
	addr := redistest.Mini(t).Addr()
	for given, want := range map[time.Duration]time.Duration{-2: 3 * time.Second, -1: 3 * time.Second, time.Minute: time.Minute} {
		single := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: given, WriteTimeout: given})
		if o := reserve(t, single).(*redis.Client).Options(); o.ReadTimeout != want || o.WriteTimeout != want {
			t.Errorf("%v became %v and %v; want %v", given, o.ReadTimeout, o.WriteTimeout, want)
		}
		single.Close()
		cluster := redis.NewClusterClient(&redis.ClusterOptions{ReadTimeout: given, WriteTimeout: given})
		if o := reserve(t, cluster).(*redis.ClusterClient).Options(); o.ReadTimeout != want || o.WriteTimeout != want {
			t.Errorf("on a Cluster %v became %v and %v; want %v", given, o.ReadTimeout, o.WriteTimeout, want)
		}
		cluster.Close()
	}
}

func TestReserveDeclinesOtherClients(t *testing.T) {
	t.Parallel()
	wrapped := struct{ redis.UniversalClient }{redistest.Mini(t).Client(t)}
	if own, ok := connect.Reserve(wrapped); ok || own != nil {
		t.Errorf("Reserve = %v, %t", own, ok)
	}
}
