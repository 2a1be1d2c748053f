package acceptance

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

// holdingChild is a worker whose handler never returns. It keeps its lease until the test calls expireLeases.
var holdingChild = defineWorkerChild("holding", time.Hour, func(_ context.Context, a *dueq.Attempt) error {
	fmt.Println(a.ID, a.Number)
	select {}
}, "job")

func TestUpdatesDuringARunMakeOneMoreRun(t *testing.T) {
	each(t, func(r *rig) {
		started := r.parkOnReplicas("job")
		for _, outcome := range []error{nil, errOnPurpose} {
			first := update(1)
			first.Backoff = promptBackoff
			old := r.starts(started, r.enqueueNew(first))
			next := r.enqueueNew(update(2))
			for v := 3; v <= 50; v++ {
				r.enqueueJoining(next, dueq.Updated, update(v))
			}
			expect.Equal(r.t, "started beside its predecessor", len(started), 0)
			old.finish <- outcome
			p := r.starts(started, next)
			wantList(r.t, "payload", payloadsOf[int](r, p), 50)
			expect.Equal(r.t, "it has the old IdempotencyKey", p.IdempotencyKey == old.IdempotencyKey, false)
			p.finish <- nil
			r.completedOnce(next)
			expect.Equal(r.t, "waiting", r.count(dueq.Filter{State: dueq.Waiting}), 0)
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), 4)
	})
}

func TestEqualMapsFromManyProducersAreOneTask(t *testing.T) {
	each(t, func(r *rig) {
		receipts := make([]dueq.Receipt, 1000)
		var wg sync.WaitGroup
		for part := range slices.Chunk(receipts, 250) {
			producer := r.replica(r.server.URL(), dueq.Config{})
			for i := range part {
				wg.Go(func() {
					payload := map[string]any{"a": 1, "b": "2", "c": map[int]bool{1: true, 2: false, 3: true}, "d": nil}
					var err error
					if part[i], err = producer.Enqueue(r.ctx, dueq.Task{Type: "job", Mode: dueq.Merge(time.Hour), Payload: payload}); err != nil {
						r.t.Error(err)
					}
				})
			}
		}
		wg.Wait()
		counts, ref := map[dueq.Receipt]int{}, receipts[0].Ref
		for _, receipt := range receipts {
			counts[receipt]++
		}
		expect.Equal(r.t, "created", counts[dueq.Receipt{Ref: ref, Outcome: dueq.Created}], 1)
		expect.Equal(r.t, "merged", counts[dueq.Receipt{Ref: ref, Outcome: dueq.Merged}], 999)
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), 1)
	})
}

func TestEachPolicyHoldsAcrossThreeWorkers(t *testing.T) {
	t.Parallel()
	const work, per = 10 * time.Millisecond, 40 * time.Millisecond
	for p, c := range map[policy.Execution]struct {
		atOnce int32
		starts int        // within per
		rest   dueq.State // of those that do not complete
	}{
		policy.Queue():               {atOnce: 1},
		policy.Limit(3):              {atOnce: 3},
		policy.CancelRunning():       {atOnce: 1, rest: dueq.Canceled},
		policy.IgnoreIfRunning():     {atOnce: 1, rest: dueq.Ignored},
		policy.Delay(per):            {atOnce: 20, starts: 1},
		policy.Rate(5, per):          {atOnce: 20, starts: 5},
		policy.Queue().Rate(2, per):  {atOnce: 1, starts: 2},
		policy.Limit(2).Rate(3, per): {atOnce: 2, starts: 3},
	} {
		t.Run(p.String(), func(t *testing.T) {
			each(t, func(r *rig) {
				var running concurrencyCounter
				r.workOnReplicas(func(ctx context.Context, _ *dueq.Attempt) error {
					defer running.enter(r.t, c.atOnce)()
					<-time.After(work)
					return ctx.Err()
				}, "job")
				var tasks []dueq.Task
				for i := range 20 {
					tasks = append(tasks, dueq.Task{Type: "job", Policy: p, Delay: time.Duration(i) * work / 3})
				}
				var starts []time.Time
				for _, receipt := range r.enqueueAll(tasks...) {
					status, err := r.Wait(r.ctx, receipt.Ref)
					r.ok(err)
					if status.State == dueq.Complete {
						starts = append(starts, status.StartedAt)
					} else {
						expect.Equal(r.t, "state", status.State, c.rest)
					}
				}
				expect.Equal(r.t, "some completed", len(starts) > 0, true)
				expect.Equal(r.t, "started in order", slices.IsSortedFunc(starts, time.Time.Compare), true)
				for i := c.starts; c.starts > 0 && i < len(starts); i++ {
					if gap := starts[i].Sub(starts[i-c.starts]); gap < per {
						r.t.Errorf("%d started within %v", c.starts+1, gap)
					}
				}
			})
		})
	}
}

func TestAQueueResumesEachTimeItsHolderIsKilled(t *testing.T) {
	each(t, func(r *rig) {
		refs := r.enqueueN(6, dueq.Task{Type: "job", Policy: policy.Queue(), MaxAttempts: 4, Backoff: promptBackoff})
		children := []*childProcess{r.spawn(holdingChild), r.spawn(holdingChild), r.spawn(holdingChild)}
		nextStart := func() (line string, child int) {
			r.until("a task starts", func() bool {
				child = slices.IndexFunc(children, func(c *childProcess) bool { return len(c.lines) > 0 })
				return child >= 0
			})
			return <-children[child].lines, child
		}
		d := r.rawData()
		for kill := range 20 {
			line, child := nextStart()
			expect.Equal(r.t, "task and attempt", line, fmt.Sprint(refs[kill/4].ID, " ", kill%4+1))
			children[child].kill()
			children[child] = r.spawn(holdingChild)
			expect.Equal(r.t, "running", r.count(dueq.Filter{State: dueq.Running}), 1)
			d.expireLeases()
			r.compensateOnce()
		}
		line, _ := nextStart()
		expect.Equal(r.t, "task and attempt", line, refs[5].ID+" 1")
		expect.Equal(r.t, "failed", r.count(dueq.Filter{State: dueq.Failed}), 5)
	})
}

func TestCancelRunningGoesOnWhenTheHoldersLeaseIsGone(t *testing.T) {
	each(t, func(r *rig) {
		holder := r.enqueue(inLane(policy.CancelRunning(), "holder"))
		child := r.spawn(hangingChild)
		child.expect("started holder")
		child.kill()
		newcomer := r.enqueue(inLane(policy.CancelRunning(), "newcomer"))
		r.rawData().expireLeases()
		r.starts(r.parkOnReplicas("job"), newcomer)
		r.wantState(holder, dueq.Canceled, dueq.CauseSuperseded)
	})
}

func TestCancelRunningFreesTheOnlySlot(t *testing.T) {
	each(t, func(r *rig) {
		h, started := r.parking()
		r.work(dueq.WorkerConfig{Concurrency: 1}, h, "job")
		r.workOnReplicas(succeed, "other")
		holder := r.starts(started, r.enqueue(inLane(policy.CancelRunning(), "holder")))
		for _, delay := range []time.Duration{0, 30 * time.Millisecond} {
			newcomer := r.enqueue(dueq.Task{Type: "job", Policy: policy.CancelRunning(), Delay: delay})
			r.is(holder.cause(r.t), dueq.ErrCanceled)
			holder.finish <- holder.ctx.Err()
			r.await(holder.Ref, dueq.Canceled)
			holder = r.starts(started, newcomer)
		}
	})
}

func TestALaneWithALongQueueDelaysNoOtherLane(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{})
	refs := r.enqueueN(10_001, inLane(policy.Queue().Per("busy"), ""))
	started := r.parkOnReplicas("job")
	r.starts(started, refs[0])
	r.starts(started, r.enqueue(inLane(policy.Queue().Per("quiet"), "other")))
	expect.Equal(t, "waiting", r.count(dueq.Filter{State: dueq.Waiting}), 10_000)
	expect.Equal(t, "canceled", r.cancelMany(dueq.Filter{State: dueq.Waiting}), 10_000)
}

func TestAQueueWithOneDueTimeRunsInOrderOfRegistration(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{})
	tasks, due := make([]dueq.Task, 5000), time.Now()
	for i := range tasks {
		tasks[i] = dueq.Task{Type: "job", ID: fmt.Sprintf("%04d", len(tasks)-i), Policy: policy.Queue(), RunAt: due}
	}
	r.enqueueAll(tasks...)
	started := make(chan string, len(tasks))
	r.workOnReplicas(func(_ context.Context, a *dueq.Attempt) error {
		started <- a.ID
		return nil
	}, "job")
	for _, task := range tasks {
		expect.Equal(t, "the next to start", receive(t, started), task.ID)
	}
}

func TestPoliciesApplyToMoreNewcomersThanOneScriptHandles(t *testing.T) {
	t.Parallel()
	const n = 2000
	for p, c := range map[policy.Execution]struct {
		runs int
		rest dueq.State
	}{policy.CancelRunning(): {n - 1, dueq.Canceled}, policy.IgnoreIfRunning(): {0, dueq.Ignored}} {
		t.Run(p.String(), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, redistest.Target(t), dueq.Config{})
			task := inLane(p, "")
			task.Delay = 200 * time.Millisecond
			refs := r.enqueueN(n, task)
			r.until("all are due", func() bool { return r.get(refs[n-1]).Cause != dueq.CauseScheduled })
			r.starts(r.parkOnReplicas("job"), refs[c.runs])
			r.awaitCount(dueq.Filter{State: c.rest}, n-1)
		})
	}
}

func TestManyLanesAreAllServed(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{})
	tasks := make([]dueq.Task, 1800)
	for i := range tasks {
		p := []policy.Execution{policy.Queue(), policy.CancelRunning(), policy.IgnoreIfRunning()}[i%3]
		tasks[i] = dueq.Task{Type: "job", Policy: p.Per(fmt.Sprint(i)), Delay: time.Duration(i/900) * 50 * time.Millisecond}
	}
	r.enqueueAll(tasks...)
	r.work(dueq.WorkerConfig{Concurrency: 500}, succeed, "job")
	r.awaitCount(dueq.Filter{State: dueq.Complete}, len(tasks))
}

func TestDroppedReplyToJoiningRegistrationsHasOneEffect(t *testing.T) {
	each(t, func(r *rig) {
		remote, proxy := r.behindProxy(dueq.Config{})
		merge, collect := dueq.Task{Type: "job", Mode: dueq.Merge(time.Hour)}, dueq.Task{Type: "job", Mode: dueq.MergeBy("k", time.Hour)}
		dropped := proxy.DropReply(redistest.CallsScript("register"))
		receipts := remote.enqueueAll(merge, withPayload(collect, 1), update(1), merge, withPayload(collect, 2), update(2))
		receive(r.t, dropped)
		for i, how := range []dueq.Outcome{dueq.Merged, dueq.Merged, dueq.Updated} {
			expect.Equal(r.t, "first outcome", receipts[i].Outcome, dueq.Created)
			expect.Equal(r.t, "second receipt", receipts[i+3], dueq.Receipt{Ref: receipts[i].Ref, Outcome: how})
		}
		wantList(r.t, "collected", payloadsOf[int](r, r.get(receipts[1].Ref)), 1, 2)

		// A newer Update arrives between a call and its resend.
		ref, isRegister := receipts[2].Ref, redistest.CallsScript("register")
		overtake := sync.OnceFunc(func() {
			if _, err := r.Enqueue(r.ctx, update(4)); err != nil {
				r.t.Error(err)
			}
		})
		proxy.WatchReplies(func(args, _ []string) {
			if isRegister(args) {
				overtake()
			}
		})
		dropped = proxy.DropReply(isRegister)
		remote.enqueueJoining(ref, dueq.Updated, update(3))
		receive(r.t, dropped)
		wantList(r.t, "payload", payloadsOf[int](r, r.get(ref)), 4)
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), 3)
	})
}

func TestDroppedReplyToAClaimCountsOneStart(t *testing.T) {
	each(t, func(r *rig) {
		remote, proxy := r.behindProxy(dueq.Config{})
		refs := r.enqueueN(3, inLane(policy.Queue().Rate(2, time.Hour), ""))
		dropped := proxy.DropReply(redistest.CallsScript("exchange"))
		remote.work(dueq.WorkerConfig{}, succeed, "job")
		receive(r.t, dropped)
		r.completedOnce(refs[0])
		r.completedOnce(refs[1])
		r.wantState(refs[2], dueq.Waiting, dueq.CauseLane)
	})
}
