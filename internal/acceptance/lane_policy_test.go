package acceptance

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

// oneAtATime has the policies under which a newcomer waits for a running holder.
var oneAtATime = []policy.Execution{policy.Queue(), policy.Limit(1), policy.Queue().Rate(100, time.Hour)}

func inLane(p policy.Execution, id string) dueq.Task {
	return dueq.Task{Type: "job", ID: id, Policy: p, Backoff: policy.Fixed(time.Hour)}
}

func eachPolicy(t *testing.T, policies []policy.Execution, test func(r *rig, p policy.Execution)) {
	t.Parallel()
	for _, p := range policies {
		t.Run(p.String(), func(t *testing.T) { each(t, func(r *rig) { test(r, p) }) })
	}
}

// workOnReplicas runs a worker in each of three replicas.
func (r *rig) workOnReplicas(h dueq.Handler, types ...string) {
	r.t.Helper()
	for range 3 {
		r.replica(r.server.URL(), dueq.Config{}).work(dueq.WorkerConfig{Concurrency: 4}, h, types...)
	}
}

func (r *rig) parkOnReplicas(types ...string) <-chan parked {
	r.t.Helper()
	h, started := r.parking()
	r.workOnReplicas(h, types...)
	return started
}

// starts waits for the next attempt to start, and checks that it is an attempt of the task ref.
func (r *rig) starts(started <-chan parked, ref dueq.Ref) parked {
	r.t.Helper()
	p := receive(r.t, started)
	expect.Equal(r.t, "the next to start", p.Ref, ref)
	return p
}

// shutDown stops a worker that has one parked attempt. The handler returns once its context has ended.
func (r *rig) shutDown(stop func() error, p parked) {
	r.t.Helper()
	context.AfterFunc(p.ctx, func() { p.finish <- p.ctx.Err() })
	r.ok(stop())
}

// An openAttempt is a call of Execute whose handler is parked. end makes the handler return an
// outcome, and returns the task's Status after that.
type openAttempt struct {
	parked
	end func(outcome error) *dueq.Status
}

func (r *rig) holdOpen(ref dueq.Ref) openAttempt {
	r.t.Helper()
	return r.holdAllOpen(ref)[ref]
}

// holdAllOpen opens an attempt for each of some tasks of one type. They share a worker: each
// worker renews its leases every second, and hundreds of those would swamp a busy machine.
func (r *rig) holdAllOpen(refs ...dueq.Ref) map[dueq.Ref]openAttempt {
	r.t.Helper()
	h, started := r.parking()
	w := r.worker(dueq.WorkerConfig{Lease: oneDay}, h, refs[0].Type)
	w.HandleURLs(h)
	attempts := map[dueq.Ref]openAttempt{}
	for _, ref := range refs {
		attempts[ref] = r.executeParked(w, started, ref)
	}
	return attempts
}

func (r *rig) executeParked(w *dueq.Worker, started <-chan parked, ref dueq.Ref) openAttempt {
	r.t.Helper()
	var (
		status *dueq.Status
		err    error
		done   = make(chan struct{})
	)
	go func() {
		defer close(done)
		status, err = w.Execute(r.ctx, ref)
	}()
	r.t.Cleanup(func() { <-done })
	select {
	case p := <-started:
		return openAttempt{p, func(outcome error) *dueq.Status {
			p.finish <- outcome
			<-done
			return status
		}}
	case <-done:
		r.t.Fatal(err)
		return openAttempt{}
	}
}

func TestALaneIsATypeShardKeyExecutorAndKeyOrURL(t *testing.T) {
	each(t, func(r *rig) {
		q := policy.Queue()
		h, started := r.parking()
		for _, executor := range []string{"", "", "x"} {
			w := r.worker(dueq.WorkerConfig{Executor: executor}, h, "job", "other")
			w.HandleURLs(h)
			r.run(w)
		}
		for _, task := range []dueq.Task{
			{Type: "job", Policy: q}, {Type: "other", Policy: q}, {Type: "job", Policy: q, ShardKey: "x"},
			{Type: "job", Policy: q, Executor: "x"}, {Type: "job", Policy: q.Per("x")}, {Type: "job", Policy: q.Per("{y}: z")},
			{Type: "job", Policy: q, URL: hookURL}, {Type: "job", Policy: q, URL: hookURL + "2"},
		} {
			r.starts(started, r.enqueue(task))
			status := r.wantState(r.enqueue(task), dueq.Waiting, dueq.CauseLane)
			expect.Equal(r.t, "stored policy", status.Task.Policy, task.Policy)
			wantWords(r.t, status.Reason, task.Policy.String())
		}
		r.wantState(r.enqueue(dueq.Task{Type: "job", Policy: q.Per("x"), URL: hookURL + "3"}), dueq.Waiting, dueq.CauseLane)
		r.starts(started, r.enqueue(dueq.Task{Type: "job"}))
	})
}

func TestALaneGoesInDueOrderWhateverThePriority(t *testing.T) {
	eachPolicy(t, oneAtATime, func(r *rig, p policy.Execution) {
		var refs []dueq.Ref
		now := time.Now()
		for i, hours := range []time.Duration{1, -1, -3, -2, -3} {
			task := inLane(p, fmt.Sprint(i))
			task.RunAt, task.Priority = now.Add(hours*time.Hour), 2-i
			refs = append(refs, r.enqueue(task))
		}
		started := r.parkOnReplicas("job")
		for _, i := range []int{2, 4, 3, 1} {
			r.starts(started, refs[i]).finish <- nil
		}
		r.wantState(refs[0], dueq.Waiting, dueq.CauseScheduled)
	})
}

func TestOperatorsMoveALaneOn(t *testing.T) {
	eachPolicy(t, oneAtATime, func(r *rig, p policy.Execution) {
		refs := r.enqueueN(8, inLane(p, ""))
		for i, act := range []func(context.Context, dueq.Ref) error{r.Cancel, r.Delete, r.MarkComplete,
			func(ctx context.Context, ref dueq.Ref) error {
				return r.Reschedule(ctx, ref, time.Now().Add(time.Hour))
			},
		} {
			r.wantState(refs[i+1], dueq.Waiting, dueq.CauseLane)
			r.ok(act(r.ctx, refs[i]))
			r.wantState(refs[i+1], dueq.Waiting, dueq.CauseDue)
		}
		started := r.parkOnReplicas("job")
		holder := r.starts(started, refs[4])
		r.ok(r.Reschedule(r.ctx, refs[7], time.Now().Add(-time.Hour)))
		r.ok(r.Delete(r.ctx, refs[5]))
		r.nextMillisecond()
		r.ok(r.Rerun(r.ctx, refs[0], dueq.RerunOptions{}))
		r.ok(r.RunNow(r.ctx, refs[3]))

		r.ok(r.Cancel(r.ctx, holder.Ref))
		r.is(holder.cause(r.t), dueq.ErrCanceled)
		r.wantState(refs[7], dueq.Waiting, dueq.CauseLane)
		r.ok(r.Pause(r.ctx, dueq.Scope{Type: "job"}))
		holder.finish <- errOnPurpose
		r.await(holder.Ref, dueq.Canceled)
		r.wantState(refs[7], dueq.Waiting, dueq.CausePaused)
		r.check()
		r.ok(r.Resume(r.ctx, dueq.Scope{}))
		for _, i := range []int{7, 6, 0, 3} {
			r.starts(started, refs[i]).finish <- nil
		}
	})
}

func TestAQueuesHolderKeepsTheLaneUntilItEnds(t *testing.T) {
	each(t, func(r *rig) {
		refs := r.enqueueN(5, inLane(policy.Queue(), ""))
		h, started := r.parking()
		stop := r.work(dueq.WorkerConfig{ShutdownGrace: time.Millisecond}, h, "job")
		r.shutDown(stop, r.starts(started, refs[0]))
		r.ok(r.Reschedule(r.ctx, refs[1], time.Now().Add(-time.Hour)))
		r.workOnReplicas(h, "job")

		for outcome, cause := range map[error]dueq.Cause{errOnPurpose: dueq.CauseRetrying, dueq.Snooze(time.Hour): dueq.CauseSnoozed} {
			r.starts(started, refs[0]).finish <- outcome
			r.awaitCount(dueq.Filter{State: dueq.Running}, 0)
			r.wantState(refs[0], dueq.Waiting, cause)
			r.ok(r.Reschedule(r.ctx, refs[0], time.Now().Add(oneDay)))
			r.wantState(refs[1], dueq.Waiting, dueq.CauseLane)
			r.is(errOf(r.executeWith(refs[1], succeed)), dueq.ErrBusy)
			r.check()
			r.ok(r.RunNow(r.ctx, refs[0]))
		}
		r.starts(started, refs[0]).finish <- dueq.Permanent(errOnPurpose)
		for i, end := range []func(context.Context, dueq.Ref) error{r.Cancel, r.Delete, r.MarkComplete} {
			r.starts(started, refs[i+1]).finish <- errOnPurpose
			r.awaitCount(dueq.Filter{State: dueq.Running}, 0)
			r.ok(end(r.ctx, refs[i+1]))
		}
		r.starts(started, refs[4])
	})
}

func TestLimitCountsOnlyTasksThatRun(t *testing.T) {
	each(t, func(r *rig) {
		refs := r.enqueueN(6, inLane(policy.Limit(5), ""))
		started := r.parkOnReplicas("job")
		var holders []parked
		for range 5 {
			holders = append(holders, receive(r.t, started))
		}
		r.wantState(refs[5], dueq.Waiting, dueq.CauseLane)
		holders[0].finish <- errOnPurpose
		r.starts(started, refs[5])
		r.ok(r.RunNow(r.ctx, holders[0].Ref))
		r.wantState(holders[0].Ref, dueq.Waiting, dueq.CauseLane)
		holders[1].finish <- nil
		r.starts(started, holders[0].Ref)
	})
}

func TestCancelRunningLetsOnlyTheNewestRun(t *testing.T) {
	each(t, func(r *rig) {
		p, started := policy.CancelRunning(), r.parkOnReplicas("job")
		holder := r.starts(started, r.enqueue(inLane(p, "holder")))
		scheduled := inLane(p, "scheduled")
		scheduled.Delay = time.Hour
		later := r.enqueue(scheduled)
		r.wantState(later, dueq.Waiting, dueq.CauseScheduled)
		r.wantState(holder.Ref, dueq.Running, "")

		rivals := append(r.enqueueN(3, inLane(p, "")), holder.Ref)
		newest := r.enqueue(inLane(p, "newest"))
		r.is(holder.cause(r.t), dueq.ErrCanceled)
		r.wantState(holder.Ref, dueq.Running, dueq.CauseSuperseded)
		r.wantState(newest, dueq.Waiting, dueq.CauseLane)
		r.is(errOf(r.executeWith(newest, succeed)), dueq.ErrBusy)
		r.check()
		holder.finish <- dueq.Snooze(0)
		holder = r.starts(started, newest)
		for _, ref := range rivals {
			r.wantState(ref, dueq.Canceled, dueq.CauseSuperseded)
		}

		holder.finish <- errOnPurpose
		r.awaitCount(dueq.Filter{State: dueq.Running}, 0)
		r.ok(r.RunNow(r.ctx, later))
		holder = r.starts(started, later)
		r.wantState(newest, dueq.Canceled, dueq.CauseSuperseded)

		r.ok(r.Rerun(r.ctx, newest, dueq.RerunOptions{}))
		r.is(holder.cause(r.t), dueq.ErrCanceled)
		holder.finish <- nil
		r.starts(started, newest)
		r.wantState(later, dueq.Complete, "")
	})
}

func TestIgnoreIfRunningEndsOnlyThoseThatFindTheLaneTaken(t *testing.T) {
	each(t, func(r *rig) {
		p := policy.IgnoreIfRunning()
		refs := r.enqueueN(3, inLane(p, ""))
		started := r.parkOnReplicas("job")
		holder := r.starts(started, refs[0])
		for _, ref := range append(refs[1:], r.enqueue(inLane(p, "late"))) {
			expect.Equal(r.t, "attempts", r.wantState(ref, dueq.Ignored, dueq.CauseTaken).Attempts, 0)
		}
		scheduled := inLane(p, "scheduled")
		scheduled.Delay = time.Hour
		later := r.enqueue(scheduled)
		r.is(errOf(r.executeWith(later, succeed)), dueq.ErrBusy)
		r.wantState(later, dueq.Waiting, dueq.CauseScheduled)

		holder.finish <- errOnPurpose
		r.awaitCount(dueq.Filter{State: dueq.Running}, 0)
		r.ok(r.RunNow(r.ctx, later))
		holder = r.starts(started, later)
		r.ok(r.RunNow(r.ctx, refs[0]))
		r.wantState(refs[0], dueq.Ignored, dueq.CauseTaken)

		holder.finish <- nil
		r.await(later, dueq.Complete)
		r.ok(r.Rerun(r.ctx, refs[1], dueq.RerunOptions{}))
		r.starts(started, refs[1])
	})
}

func TestNewcomersAreDecidedWhenDueThoughNoSlotIsFree(t *testing.T) {
	each(t, func(r *rig) {
		h, started := r.parking()
		r.work(dueq.WorkerConfig{Concurrency: 1}, h, "job")
		r.starts(started, r.enqueue(inLane(policy.Queue(), "holder")))
		task := inLane(policy.IgnoreIfRunning(), "newcomer")
		task.Delay = 30 * time.Millisecond
		status := r.await(r.enqueue(task), dueq.Ignored)
		expect.Equal(r.t, "ignored before it was due", status.EndedAt.Before(status.Due), false)
	})
}

func TestInAMixedLaneTheNewcomersPolicyDecides(t *testing.T) {
	each(t, func(r *rig) {
		started := r.parkOnReplicas("job")
		first := r.starts(started, r.enqueue(inLane(policy.Queue(), "first")))
		second := r.starts(started, r.enqueue(inLane(policy.Limit(2), "second")))
		queued := r.enqueue(inLane(policy.Queue(), "queued"))
		r.wantState(r.enqueue(inLane(policy.IgnoreIfRunning(), "shy")), dueq.Ignored, dueq.CauseTaken)

		urgent := r.enqueue(inLane(policy.CancelRunning(), "urgent"))
		for _, holder := range []parked{first, second} {
			r.is(holder.cause(r.t), dueq.ErrCanceled)
			r.wantState(urgent, dueq.Waiting, dueq.CauseLane)
			holder.finish <- errOnPurpose
			r.await(holder.Ref, dueq.Canceled)
		}
		r.starts(started, urgent).finish <- nil
		r.starts(started, queued)
	})
}

func TestExecuteObeysALane(t *testing.T) {
	each(t, func(r *rig) {
		refs := r.enqueueN(2, inLane(policy.Queue(), ""))
		r.is(errOf(r.executeWith(refs[1], succeed)), dueq.ErrBusy)
		holder := r.holdOpen(refs[0])
		r.refuses(errOf(r.executeWith(refs[1], succeed)), dueq.ErrBusy, "lane")
		holder.end(errOnPurpose)
		r.holdOpen(refs[0]).end(nil)
		expect.Equal(r.t, "attempts", r.holdOpen(refs[1]).end(errOnPurpose).Attempts, 1)

		urgent := inLane(policy.CancelRunning(), "urgent")
		urgent.Delay = time.Hour
		r.holdOpen(r.enqueue(urgent))
		r.wantState(refs[1], dueq.Canceled, dueq.CauseSuperseded)
	})
}

func TestRatesCountEveryStartWithinTheirPeriod(t *testing.T) {
	t.Parallel()
	for p, n := range map[policy.Execution]int{
		policy.Delay(time.Hour): 1, policy.Rate(3, time.Hour): 3, policy.Queue().Rate(2, time.Hour): 2, policy.Limit(9).Rate(2, time.Hour): 2,
	} {
		t.Run(p.String(), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, redistest.Mini(t), dueq.Config{})
			ref := r.enqueue(inLane(p, "a"))
			for range n {
				r.server.Advance(10 * time.Minute)
				r.holdOpen(ref).end(dueq.Snooze(0))
			}
			r.server.Advance(time.Hour - time.Duration(n)*10*time.Minute + 5*time.Minute)
			r.wantState(ref, dueq.Waiting, dueq.CauseLane)
			r.is(errOf(r.executeWith(ref, succeed)), dueq.ErrBusy)

			r.server.Advance(6 * time.Minute)
			r.wantState(ref, dueq.Waiting, dueq.CauseDue)
			r.holdOpen(ref).end(nil)
			// The lane was idle, but still counts its earlier starts.
			r.wantState(r.enqueue(inLane(p, "b")), dueq.Waiting, dueq.CauseLane)
			r.wantState(r.enqueue(inLane(p.Per("other"), "c")), dueq.Waiting, dueq.CauseDue)

			r.server.Advance(time.Hour + time.Minute)
			wantList(t, "starts that no longer count", r.rawData().keys("starts:*"))
		})
	}
}

func TestIdleLanesAndModesLeaveNoKey(t *testing.T) {
	each(t, func(r *rig) {
		r.ok(r.Delete(r.ctx, r.enqueue(dueq.Task{Type: "job"})))
		before := r.lastingKeys()
		var tasks []dueq.Task
		for i, p := range []policy.Execution{
			policy.Queue(), policy.CancelRunning(), policy.IgnoreIfRunning(), policy.Delay(time.Millisecond), policy.Limit(2), policy.Rate(2, time.Millisecond),
		} {
			for _, mode := range []dueq.Mode{{}, dueq.Merge(0), dueq.MergeBy("k", 0), dueq.Update("k")} {
				for payload := range 2 {
					tasks = append(tasks, dueq.Task{Type: "job", Policy: p.Per(fmt.Sprint(i)), Mode: mode, Payload: payload, Backoff: promptBackoff})
				}
			}
		}
		var failed sync.Map
		r.workOnReplicas(func(_ context.Context, a *dueq.Attempt) error {
			if _, again := failed.LoadOrStore(a.ID, true); !again {
				return errOnPurpose
			}
			return nil
		}, "job")
		r.enqueueAll(tasks...)
		r.until("all have ended", func() bool {
			stats := r.statsNow()
			return stats.Waiting+stats.Running == 0
		})
		d := r.rawData()
		for _, family := range []string{"lane", "line", "arrivals", "seen"} {
			wantList(r.t, family, d.keys(family+":*"))
		}
		r.deleteMany(dueq.Filter{Type: "job"})
		wantList(r.t, "keys", r.lastingKeys(), before...)
	})
}

func TestATaskThatIsDiscardedAsItArrivesLeavesNothing(t *testing.T) {
	eachPolicy(t, []policy.Execution{policy.CancelRunning(), policy.IgnoreIfRunning()}, func(r *rig, p policy.Execution) {
		r.holdOpen(r.enqueue(inLane(p, "holder")))
		task := inLane(p, "")
		task.Retention = dueq.Discard
		expect.Equal(r.t, "kept", r.isKept(r.enqueueN(2, task)[0]), false)
	})
}

func TestATaskThatEndsAsItArrivesReleasesItsDependants(t *testing.T) {
	eachPolicy(t, []policy.Execution{policy.CancelRunning(), policy.IgnoreIfRunning()}, func(r *rig, p policy.Execution) {
		r.holdOpen(r.enqueue(inLane(p, "holder")))
		for id, retention := range map[string]time.Duration{"kept": 0, "discarded": dueq.Discard} {
			anyOutcome := r.enqueue(dueq.Task{Type: "after", DependsOn: []dueq.Dependency{{Type: "job", ID: id, AnyOutcome: true}}})
			success := r.enqueue(dueq.Task{Type: "after", DependsOn: []dueq.Dependency{{Type: "job", ID: id}}})
			awaited, newer := inLane(p, id), inLane(p, "after "+id)
			awaited.Retention = retention
			newer.Priority = 1
			r.enqueueAll(awaited, newer)

			r.until("the task that takes any outcome is released", func() bool { return r.get(anyOutcome).State == dueq.Waiting })
			expect.Equal(r.t, "the task that needs a success", r.get(success).State, dueq.Blocked)
			r.check()
		}
	})
}
