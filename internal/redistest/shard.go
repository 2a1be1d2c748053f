package redistest

import (
	"context"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// nodeTimeout is how many milliseconds of silence make a node count as down.
	nodeTimeout = "2000"
	// settleTimeout bounds every wait for the servers. It is long, since it only turns a hang into a failure.
	settleTimeout = 60 * time.Second
)

// replicating has the settings that start a replica's first synchronization at once, and without a file.
var replicating = []string{"--repl-diskless-sync-delay", "0", "--repl-diskless-load", "swapdb"}

// Kill ends a real server as a crash does, and returns when it is gone.
func (s *Server) Kill() { s.kill() }

// Shard is a master and its replicas, in the roles that they started with or that Promote gave them.
type Shard struct {
	Master   *Server
	Replicas []*Server
}

// AwaitReplicas returns once every replica has all that the master had at the call.
func (s Shard) AwaitReplicas(t testing.TB) {
	t.Helper()
	for _, replica := range s.Replicas {
		await(t, "a replica is linked", func() bool { return replica.replication(t, "master_link_status") == "up" })
	}
	written := s.Master.offset(t)
	for _, replica := range s.Replicas {
		await(t, "a replica has caught up", func() bool { return replica.offset(t) >= written })
	}
}

// HoldReplication keeps the master's writes from its replicas until release is called. Freezing the
// replicas would not do that, since their sockets would go on receiving.
func (s Shard) HoldReplication(t testing.TB) (release func()) {
	t.Helper()
	for _, replica := range s.Replicas {
		replica.do(t, "config", "set", "masteruser", "nobody", "masterauth", "wrong")
		replica.do(t, "client", "kill", "type", "master")
	}
	return func() {
		for _, replica := range s.Replicas {
			replica.do(t, "config", "set", "masteruser", "", "masterauth", "")
		}
	}
}

// AwaitPromotion returns the replica that has become a master, once there is one.
func (s Shard) AwaitPromotion(t testing.TB) (promoted *Server) {
	t.Helper()
	await(t, "a replica is promoted", func() bool {
		for _, replica := range s.Replicas {
			if replica.replication(t, "role") == "master" {
				promoted = replica
			}
		}
		return promoted != nil
	})
	return promoted
}

// admin returns a client that waits as long as await does, which the caller must close. On a busy
// machine, a replica that is loading its master's data can be silent beyond go-redis's own timeout.
func (s *Server) admin() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: s.addr, Password: s.password, ReadTimeout: settleTimeout})
}

func (s *Server) replication(t testing.TB, field string) string {
	t.Helper()
	rdb := s.admin()
	defer rdb.Close()
	info := rdb.InfoMap(context.Background(), "replication")
	must(t, info.Err())
	return info.Item("Replication", field)
}

func (s *Server) offset(t testing.TB) int {
	t.Helper()
	offset, err := strconv.Atoi(s.replication(t, "master_repl_offset"))
	must(t, err)
	return offset
}

// do runs a command that must succeed.
func (s *Server) do(t testing.TB, command ...any) any {
	t.Helper()
	rdb := s.admin()
	defer rdb.Close()
	reply, err := rdb.Do(context.Background(), command...).Result()
	if err != nil {
		t.Fatalf("%v on %s: %v", command, s.addr, err)
	}
	return reply
}

func (s *Server) port() string {
	_, port, _ := net.SplitHostPort(s.addr)
	return port
}

func await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	tick := time.NewTicker(50 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(settleTimeout); !holds(); <-tick.C {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
