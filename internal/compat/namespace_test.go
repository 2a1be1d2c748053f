package compat

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/store"
)

const (
	namespaceName = "dueq"
	partitions    = 4
)

// A namespace is a namespace that the first release has created, on a Redis of its own.
type namespace struct {
	t      *testing.T
	server *redistest.Server
	rdb    redis.UniversalClient
	// store tells which partition has a task or a schedule.
	store *store.Store
	// old and new are replicas of the release and of the current code.
	old, new *process
}

func newNamespace(t *testing.T) *namespace {
	t.Helper()
	releaseProgram(t)
	n := &namespace{t: t, server: redistest.Target(t)}
	n.rdb = n.server.Universal(t)
	n.old = n.join(release)
	n.new = n.join(current)
	var err error
	n.store, err = store.Open(t.Context(), n.rdb, store.Config{Namespace: namespaceName, MustExist: true})
	must(t, err)
	t.Cleanup(func() { n.store.Close() })
	return n
}

// join starts another replica in the namespace. It has a worker, which is not running.
func (n *namespace) join(v version) *process {
	n.t.Helper()
	return n.joinAt(n.server.URL(), v)
}

func (n *namespace) joinAt(url string, v version) *process {
	n.t.Helper()
	p := launch(n.t, v)
	// A command that a test holds back, or whose sender it freezes, must not time out.
	p.do("Open", url+"?read_timeout="+waitTimeout.String(), partitions)
	p.do("NewWorker", replica.WorkerConfig{})
	return p
}

// eachWay runs a scenario twice on a format 1 namespace. In the first run a is the release and b is
// the current code, and in the second they swap roles.
func eachWay(t *testing.T, scenario func(t *testing.T, n *namespace, a, b *process)) {
	t.Helper()
	t.Parallel()
	for _, first := range []version{release, current} {
		t.Run("a="+string(first), func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t)
			a, b := n.old, n.new
			if first == current {
				a, b = b, a
			}
			scenario(t, n, a, b)

			a.do("Stop")
			b.do("Stop")
			n.expectAgreement("List", dueq.Filter{})
			n.expectAgreement("Schedules")
			n.expectSameLanes()
			n.expectAgreement("Stats")
			n.old.expectSound()
			n.new.expectSound()
			expect.Equal(t, "the format", n.format(), 1)
		})
	}
}

// expectAgreement waits until both versions give the same answer, as they must once the data is at rest.
func (n *namespace) expectAgreement(method string, args ...any) {
	n.t.Helper()
	eventually(n.t, func() error {
		return includes(method, ask[any](n.new, method, args...), ask[any](n.old, method, args...))
	})
}

// expectSameLanes is like expectAgreement for Lanes, but allows that the release misses a lane whose
// only task waits for a rate.
func (n *namespace) expectSameLanes() {
	n.t.Helper()
	eventually(n.t, func() error {
		released := ask[[]any](n.old, "Lanes")
		nextID := func(lane any) any { return lane.(map[string]any)["Next"].(map[string]any)["ID"] }
		current := slices.DeleteFunc(ask[[]any](n.new, "Lanes"), func(lane any) bool {
			missed := !slices.ContainsFunc(released, func(other any) bool { return nextID(other) == nextID(lane) })
			return missed && lane.(map[string]any)["Waiting"] == 1.0
		})
		return includes("Lanes", current, released)
	})
}

func (n *namespace) format() (format int) {
	n.t.Helper()
	meta, err := n.rdb.Get(n.t.Context(), namespaceName+":meta").Result()
	must(n.t, err)
	_, err = fmt.Sscanf(meta, "format=%d", &format)
	must(n.t, err)
	return format
}

// taskIn returns a task that lies in a given partition.
func (n *namespace) taskIn(partition int, id string) dueq.Task {
	t := job(id)
	for i := 0; n.store.PartitionOf(store.Ref(refOf(t))) != partition; i++ {
		t.ShardKey = strconv.Itoa(i)
	}
	return t
}

// scheduleIn returns a name for a schedule that lies in a given partition.
func (n *namespace) scheduleIn(partition int) string {
	for i := 0; ; i++ {
		if name := "schedule-" + strconv.Itoa(i); n.store.SchedulePartition(name) == partition {
			return name
		}
	}
}
