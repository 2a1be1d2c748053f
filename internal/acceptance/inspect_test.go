package acceptance

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

func TestLanesShowsWhoHoldsAndWhoWaits(t *testing.T) {
	each(t, func(r *rig) {
		in := func(key, id string) dueq.Task { return dueq.Task{Type: "job", ID: id, Policy: policy.Queue().Per(key)} }
		r.enqueueAll(in("short", "s0"), in("long", "l0"), in("free", "f0"))
		h, started := r.parking()
		r.work(dueq.WorkerConfig{}, h, "job")
		for range 3 {
			receive(r.t, started)
		}
		later := in("free", "f1")
		later.Delay = time.Hour
		r.enqueueAll(in("short", "s1"), in("long", "l1"), in("long", "l2"), in("long", "l3"), later)

		lanes, err := r.Lanes(r.ctx)
		r.ok(err)
		var got []string
		for _, lane := range lanes {
			got = append(got, fmt.Sprint(lane.Next.ID, " of ", lane.Waiting, " behind ", lane.Running, lane.Holders))
		}
		wantList(r.t, "lanes", got, "l1 of 3 behind 1 [{job l0 }]", "s1 of 1 behind 1 [{job s0 }]")
		expect.Equal(r.t, "policy", lanes[0].Next.Task.Policy, policy.Queue().Per("long"))
	})
}

func TestLanesCountsMoreWaitingTasksThanItSamples(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{})
	r.enqueueN(1000, dueq.Task{Type: "job", Policy: policy.Queue()})
	lanes, err := r.Lanes(r.ctx)
	r.ok(err)
	expect.Equal(t, "lanes", len(lanes), 1)
	expect.Equal(t, "waiting", lanes[0].Waiting, 1000)
}

func TestDependantsAreThoseThatStillWait(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		target := dueq.Ref{Type: "extract", ID: "monday"}
		dependants := func() (ids []string) {
			for status, err := range r.Dependants(r.ctx, target) {
				r.ok(err)
				ids = append(ids, status.ID)
			}
			slices.Sort(ids)
			return ids
		}
		r.enqueue(dueq.Task{Type: "load", ID: "a", DependsOn: dueq.Needs(target)})
		r.enqueue(dueq.Task{Type: "report", ID: "b", DependsOn: []dueq.Dependency{{Type: target.Type, ID: target.ID, AnyOutcome: true}}})
		r.ok(r.Cancel(r.ctx, r.enqueue(dueq.Task{Type: "load", ID: "canceled", DependsOn: dueq.Needs(target)})))
		wantList(r.t, "dependants of an absent task", dependants(), "a", "b")

		r.ok(r.Cancel(r.ctx, r.enqueue(dueq.Task{Type: target.Type, ID: target.ID})))
		wantList(r.t, "dependants of a canceled task", dependants(), "a")
		r.ok(r.MarkComplete(r.ctx, target))
		wantList(r.t, "dependants of a complete task", dependants())

		for _, err := range r.Dependants(r.ctx, dueq.Ref{Type: "extract"}) {
			r.refuses(err, dueq.ErrInvalid, "ID")
		}
	})
}

func TestDependantsGoesOnPastItsFirstPage(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t), onePartition)
	target := r.enqueue(dueq.Task{Type: "extract"})
	r.enqueueN(450, dueq.Task{Type: "load", DependsOn: dueq.Needs(target)})
	seen := map[dueq.Ref]bool{}
	for status, err := range r.Dependants(r.ctx, target) {
		r.ok(err)
		seen[status.Ref] = true
	}
	expect.Equal(t, "dependants", len(seen), 450)
}

func TestServersReportsTheEvictionAndPersistenceSettings(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Real(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"), dueq.Config{})
	servers, err := r.Servers(r.ctx)
	r.ok(err)
	expect.Equal(t, "servers", len(servers), 1)
	expect.Equal(t, "settings", fmt.Sprint(servers[0].Settings),
		"map[appendfsync:everysec appendonly:no maxmemory:104857600 maxmemory-policy:allkeys-lru save:]")
	if s := servers[0]; s.Addr == "" || s.Version == "" || s.UsedMemory == 0 {
		t.Errorf("the server is %+v", s)
	}
}

func TestServersHasEveryMaster(t *testing.T) {
	each(t, func(r *rig) {
		servers, err := r.Servers(r.ctx)
		r.ok(err)
		if len(servers) != 1 && len(servers) != 3 || servers[0].Addr == "" {
			r.t.Errorf("the servers are %+v", servers)
		}
	})
}

func TestValidateNamesTheTaskAtFault(t *testing.T) {
	t.Parallel()
	a, b := dueq.Ref{Type: "job", ID: "a"}, dueq.Ref{Type: "job", ID: "b"}
	for name, c := range map[string]struct {
		tasks []dueq.Task
		index int
		want  error
	}{
		"valid":         {[]dueq.Task{{Type: "job"}, {Type: "job", Mode: dueq.Merge(time.Second)}}, -1, nil},
		"a setting":     {[]dueq.Task{{Type: "job"}, {Type: "job", Priority: 9}}, 1, dueq.ErrInvalid},
		"the limit":     {[]dueq.Task{{Type: "job"}, {Type: "job", Payload: make([]byte, 101)}}, 1, dueq.ErrTooLarge},
		"two executors": {[]dueq.Task{{Type: "job", ID: "a"}, {Type: "job", ID: "a", Executor: "x"}}, 1, dueq.ErrInvalid},
		"a cycle": {[]dueq.Task{
			{Type: "job"}, {Type: "job", ID: "a", DependsOn: dueq.Needs(b)}, {Type: "job", ID: "b", DependsOn: dueq.Needs(a)},
		}, 1, dueq.ErrInvalid},
	} {
		index, err := dueq.Validate(c.tasks, dueq.Config{MaxValueBytes: 100})
		if index != c.index || !errors.Is(err, c.want) {
			t.Errorf("%s: got %d and %v, want %d and %v", name, index, err, c.index, c.want)
		}
	}
}

func TestABulkOperationReportsHowFarItHasCome(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{})
	r.enqueueN(500, dueq.Task{Type: "job"})
	var reports []int
	n, err := r.CancelMany(dueq.WithBulkReport(r.ctx, func(changed int) { reports = append(reports, changed) }), dueq.Filter{})
	r.ok(err)
	if len(reports) < 2 || !slices.IsSorted(reports) || reports[len(reports)-1] != 500 || n != 500 {
		t.Errorf("it changed %d tasks, and reported %v", n, reports)
	}
}
