package acceptance

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/check"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// countCalls counts the calls of a script that pass a proxy from now on.
func countCalls(proxy *redistest.Proxy, script string) *atomic.Int64 {
	var calls atomic.Int64
	matches := redistest.CallsScript(script)
	proxy.Watch(func(args []string) {
		if matches(args) && redistest.BeginsCall(args) {
			calls.Add(1)
		}
	})
	return &calls
}

func TestWaitsThatRedisIsSlowToAnswerLeaveThePoolToOthers(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		const waits = 600
		refs := r.enqueueN(waits, dueq.Task{Type: "job"})
		remote, proxy := r.behindProxy(dueq.Config{})
		reached, release := holdScript(r.t, proxy, "watch")
		var waiters sync.WaitGroup
		defer waiters.Wait()
		defer r.cancelMany(dueq.Filter{})
		defer release()
		for _, ref := range refs {
			waiters.Go(func() {
				if status, err := remote.Wait(r.ctx, ref); err != nil || status.Ref != ref || status.State != dueq.Canceled {
					r.t.Errorf("Wait for %s returned %v, %v", ref.ID, status, err)
				}
			})
		}
		receive(r.t, reached)
		for range 5 {
			remote.enqueue(dueq.Task{Type: "other"})
		}
	})
}

func TestWaitsThatShareACallGetTheirOwnAnswers(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		// Together these are more than one reply takes.
		large := r.enqueueN(6, dueq.Task{Type: "job", Payload: strings.Repeat("x", 900<<10)})
		r.cancelMany(dueq.Filter{})
		damaged := r.enqueue(dueq.Task{Type: "job", ID: "its bucket is damaged"})
		r.damaged = true
		raw := r.rawData()
		for _, key := range r.keyNames() {
			if _, bucket, found := strings.Cut(key, "}:ids:"); found && strings.Contains(fmt.Sprint(raw.rdb.HKeys(r.ctx, key).Val()), damaged.ID) {
				raw.do("set", "ids:"+bucket, "of the wrong type")
			}
		}
		// The others gather while the first call is held.
		remote, proxy := r.behindProxy(dueq.Config{})
		reached, release := holdScript(r.t, proxy, "watch")
		var waiters sync.WaitGroup
		defer waiters.Wait()
		for i, ref := range append(large, large[0], damaged, dueq.Ref{Type: "job", ID: "absent"}) {
			waiters.Go(func() {
				status, err := remote.Wait(r.ctx, ref)
				if got := fmt.Sprint(err); i <= len(large) && (err != nil || status.Ref != ref) ||
					ref == damaged && err == nil || ref.ID == "absent" && !strings.Contains(got, dueq.ErrNotFound.Error()) {
					r.t.Errorf("Wait for %s returned the error %v", ref.ID, err)
				}
			})
		}
		receive(r.t, reached)
		remote.get(large[0])
		release()
	})
}

func TestDependantsAreReadInBatches(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		const dependants = 400
		target := r.enqueue(dueq.Task{Type: "target"})
		tasks := make([]dueq.Task, dependants)
		for i := range tasks {
			tasks[i] = dueq.Task{Type: "job", ID: fmt.Sprint(i), ShardKey: fmt.Sprint(i), DependsOn: dueq.Needs(target)}
		}
		r.enqueueAll(tasks...)
		r.compensateOnce()
		remote, proxy := r.behindProxy(dueq.Config{})
		reads, found := countCalls(proxy, "read"), map[dueq.Ref]bool{}
		for status, err := range remote.Dependants(r.ctx, target) {
			r.ok(err)
			found[status.Ref] = true
		}
		expect.Equal(r.t, "the dependants", len(found), dependants)
		if n := reads.Load(); n > 10 {
			r.t.Errorf("%d dependants took %d calls", dependants, n)
		}
	})
}

func TestCheckScansEachMasterOnceAndReportsItsProgress(t *testing.T) {
	eachWith(t, sixteenPartitions, func(r *rig) {
		const tasks = 100
		for i := range tasks {
			r.enqueue(dueq.Task{Type: "job", ShardKey: fmt.Sprint(i)})
		}
		remote, proxy := r.behindProxy(dueq.Config{})
		scans, checked := countCalls(proxy, "scan"), 0
		problems, err := remote.Check(check.WithProgress(r.ctx, func(n int) { checked = n }))
		r.ok(err)
		expect.Equal(r.t, "the problems", len(problems), 0)
		expect.Equal(r.t, "the tasks that were checked", checked, tasks)
		expect.Equal(r.t, "the scans", int(scans.Load()), len(r.server.Masters()))
	})
}

func TestCheckReachesTheEndOfALargeIndex(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		r.enqueueN(1100, dueq.Task{Type: "job"})
		r.damaged = true
		r.rawData().do("zadd", "index:W20e\x1fjob", "+inf", "10000000009999")
		problems := must(r.Check(r.ctx))
		if len(problems) != 1 || problems[0].Kind != "index" {
			r.t.Errorf("got the problems %v, want one of an index", problems)
		}
	})
}
