package acceptance

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

// With 8 partitions, each of these tasks is in a different partition.
var (
	upstream   = dueq.Ref{Type: "extract", ID: "1"}
	midstream  = dueq.Ref{Type: "clean", ID: "1"}
	downstream = dueq.Ref{Type: "report", ID: "1"}
)

// withOneAndEightPartitions runs a test with 1 and with 8 partitions.
func withOneAndEightPartitions(t *testing.T, test func(t *testing.T, cfg dueq.Config)) {
	t.Parallel()
	for _, n := range []int{1, 8} {
		t.Run(fmt.Sprint(n, " partitions"), func(t *testing.T) { test(t, dueq.Config{Partitions: n}) })
	}
}

func eachPartitioning(t *testing.T, test func(r *rig)) {
	withOneAndEightPartitions(t, func(t *testing.T, cfg dueq.Config) { eachWith(t, cfg, test) })
}

func eachPartitioningOn(t *testing.T, server func(testing.TB) *redistest.Server, test func(r *rig)) {
	withOneAndEightPartitions(t, func(t *testing.T, cfg dueq.Config) {
		t.Parallel()
		test(newRig(t, server(t), cfg))
	})
}

func plainRedis(t testing.TB) *redistest.Server { return redistest.Target(t) }

func needing(ref dueq.Ref, targets ...dueq.Ref) dueq.Task {
	return dueq.Task{Type: ref.Type, ID: ref.ID, ShardKey: ref.ShardKey, DependsOn: dueq.Needs(targets...)}
}

func ifExists(task dueq.Task) dueq.Task {
	task.DependsOn[0].IfExists = true
	return task
}

func anyOutcome(task dueq.Task) dueq.Task {
	task.DependsOn[0].AnyOutcome = true
	return task
}

func discarded(task dueq.Task) dueq.Task {
	task.Retention = dueq.Discard
	return task
}

func withID(ref dueq.Ref, id any) dueq.Ref {
	ref.ID = fmt.Sprint(id)
	return ref
}

// blocked relays all messages, and then checks that a task is Blocked and that its Reason contains the words.
func (r *rig) blocked(ref dueq.Ref, words ...string) {
	r.t.Helper()
	r.ok(errOf(r.Compensate(r.ctx)))
	status := r.wantState(ref, dueq.Blocked, dueq.CauseDependency)
	expect.Equal(r.t, "attempts while blocked", status.Attempts, 0)
	wantWords(r.t, status.Reason, words...)
}

// released waits, without the help of a compensation loop, until a task is due.
func (r *rig) released(ref dueq.Ref) {
	r.t.Helper()
	r.until(fmt.Sprint(ref, " is released"), func() bool { return r.get(ref).State != dueq.Blocked })
	r.wantState(ref, dueq.Waiting, dueq.CauseDue)
}

func (r *rig) executeToCompletion(ref dueq.Ref) {
	r.t.Helper()
	r.ok(errOf(r.executeWith(ref, succeed)))
}

// leavesNothing deletes every task, and checks that only the namespace's own keys and keys that expire
// are left.
func (r *rig) leavesNothing() {
	r.t.Helper()
	r.check()
	r.deleteMany(dueq.Filter{})
	r.ok(errOf(r.Compensate(r.ctx)))
	r.ok(errOf(r.Compensate(r.ctx)))
	wantList(r.t, "keys left", slices.DeleteFunc(r.lastingKeys(), func(key string) bool {
		return !strings.Contains(key, "{") || strings.HasSuffix(key, ":counters")
	}))
}

func TestTheDependencyFixturesLieInDifferentPartitions(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 8}, func(r *rig) {
		before := r.keyNames()
		r.enqueueAll(needing(upstream), needing(midstream), needing(downstream))
		expect.Equal(r.t, "partitions in use", r.partitionsInUse(before), 3)
	})
}

func TestADependantRunsAfterItsTargetsWheneverTheyAreRegistered(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		done := r.taskIn(dueq.Complete, needing(withID(upstream, "done")))
		r.released(r.enqueue(needing(withID(downstream, "at once"), done)))
		r.enqueue(needing(upstream))
		task := needing(downstream, done, upstream, midstream, upstream)
		r.enqueue(task)
		wantList(r.t, "DependsOn", r.get(downstream).Task.DependsOn, task.DependsOn...)
		r.is(errOf(r.Get(r.ctx, midstream)), dueq.ErrNotFound)
		expect.Equal(r.t, "blocked", r.count(dueq.Filter{State: dueq.Blocked}), 1)

		r.executeToCompletion(upstream)
		r.blocked(downstream, "clean", "not registered")
		r.enqueue(needing(midstream))
		r.blocked(downstream, "clean", "waiting")
		stop := r.work(dueq.WorkerConfig{}, succeed, midstream.Type, downstream.Type)
		r.completedOnce(downstream)
		expect.Equal(r.t, "started too early", r.get(downstream).StartedAt.Before(r.get(midstream).EndedAt), false)
		r.ok(stop())
		r.leavesNothing()
	})
}

func TestWhatMeetsEachKindOfDependency(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		for name, c := range map[string]struct {
			end func(dueq.Ref) error
			// met has a letter for each kind of dependency that is met: p for plain, i for IfExists, a
			// for AnyOutcome and b for both.
			met string
		}{
			"completed": {func(ref dueq.Ref) error { return errOf(r.executeWith(ref, succeed)) }, "piab"},
			"marked":    {func(ref dueq.Ref) error { return r.MarkComplete(r.ctx, ref) }, "piab"},
			"canceled":  {func(ref dueq.Ref) error { return r.Cancel(r.ctx, ref) }, "ab"},
			"deleted":   {func(ref dueq.Ref) error { return r.Delete(r.ctx, ref) }, "ib"},
			"failed":    {func(ref dueq.Ref) error { return r.attemptFails(ref, dueq.Permanent(errOnPurpose)) }, "ab"},
			"retrying":  {func(ref dueq.Ref) error { return r.attemptFails(ref, errOnPurpose) }, ""},
		} {
			target := r.enqueue(needing(withID(upstream, name)))
			register := func(when string) []dueq.Receipt {
				task := func(kind string) dueq.Task { return needing(withID(downstream, kind+" "+when+name), target) }
				return r.enqueueAll(task("p"), ifExists(task("i")), anyOutcome(task("a")), anyOutcome(ifExists(task("b"))))
			}
			before := register("before ")
			r.ok(c.end(target))
			after := register("after ")
			r.ok(errOf(r.Compensate(r.ctx)))
			for _, d := range slices.Concat(before, after) {
				expect.Equal(r.t, d.ID+" is met", r.get(d.Ref).State == dueq.Waiting, strings.Contains(c.met, d.ID[:1]))
			}
		}
		r.leavesNothing()
	})
}

func (r *rig) attemptFails(ref dueq.Ref, with error) error {
	r.t.Helper()
	r.is(errOf(r.executeWith(ref, returning(with))), errOnPurpose)
	return nil
}

func TestATrimmedTargetCountsAsNotRegistered(t *testing.T) {
	eachPartitioningOn(t, redistest.Mini, func(r *rig) {
		r.taskIn(dueq.Failed, needing(upstream))
		r.enqueueAll(ifExists(needing(midstream, upstream)), needing(downstream, upstream))
		r.blocked(midstream, "failed")
		expect.Equal(r.t, "trimmed", r.trimAfter(31*oneDay), 1)
		r.released(midstream)
		r.blocked(downstream, "not registered")
		r.taskIn(dueq.Complete, discarded(needing(upstream)))
		r.released(downstream)
		r.blocked(r.enqueue(needing(withID(downstream, "late"), upstream)), "not registered")
		r.leavesNothing()
	})
}

func TestADependantNamesWhatBlocksItAndRunsOnceThatIsRepaired(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		mishaps := map[string]func(dueq.Ref){
			"failed":         func(ref dueq.Ref) { r.ok(r.attemptFails(ref, errOnPurpose)) },
			"canceled":       func(ref dueq.Ref) { r.ok(r.Cancel(r.ctx, ref)) },
			"not registered": func(ref dueq.Ref) { r.ok(r.Delete(r.ctx, ref)) },
		}
		for state, mishap := range mishaps {
			for _, remedy := range []string{"rerun", "register", "mark"} {
				if remedy == "rerun" && state == "not registered" {
					continue
				}
				id := remedy + state[:1]
				target := r.enqueue(dueq.Task{Type: upstream.Type, ID: id, MaxAttempts: 1})
				dependant := r.enqueue(needing(withID(downstream, id), target))
				mishap(target)
				r.blocked(dependant, target.Type, id, "which is "+state)
				switch remedy {
				case "rerun":
					r.ok(r.Rerun(r.ctx, target, dueq.RerunOptions{}))
					r.executeToCompletion(target)
				case "register":
					r.deleteMany(dueq.Filter{Type: target.Type})
					r.taskIn(dueq.Complete, needing(target))
				case "mark":
					r.ok(r.MarkComplete(r.ctx, target))
					r.wantState(target, dueq.Complete, dueq.CauseMarked)
					r.is(errOf(r.Enqueue(r.ctx, needing(target))), dueq.ErrDuplicate)
				}
				r.released(dependant)
			}
		}
		r.leavesNothing()
	})
}

func TestATargetWhoseWorkerDiesOnItsLastAttempt(t *testing.T) {
	eachPartitioningOn(t, redistest.Mini, func(r *rig) {
		r.enqueueAll(dueq.Task{Type: upstream.Type, ID: upstream.ID, MaxAttempts: 1},
			anyOutcome(needing(midstream, upstream)), needing(downstream, upstream))
		r.leaveRunning(1, upstream.Type)
		r.server.Advance(2 * time.Hour)
		r.blocked(downstream, upstream.Type, "failed")
		r.released(midstream)
		r.ok(r.Rerun(r.ctx, upstream, dueq.RerunOptions{}))
		r.executeToCompletion(upstream)
		r.released(downstream)
	})
}

func TestOperationsOnABlockedTask(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		r.enqueue(needing(downstream, upstream))
		r.is(r.RunNow(r.ctx, downstream), dueq.ErrBlocked)
		r.is(errOf(r.executeWith(downstream, succeed)), dueq.ErrBlocked)
		r.is(r.Rerun(r.ctx, downstream, dueq.RerunOptions{}), dueq.ErrWrongState)
		at := time.Now().Add(time.Hour).Truncate(time.Second)
		r.ok(r.Reschedule(r.ctx, downstream, at))
		r.blocked(downstream)
		r.ok(r.MarkComplete(r.ctx, upstream))
		r.ok(errOf(r.Compensate(r.ctx)))
		expect.Equal(r.t, "due as rescheduled", r.wantState(downstream, dueq.Waiting, dueq.CauseScheduled).Due.Equal(at), true)

		for i, stop := range []func(context.Context, dueq.Ref) error{r.Cancel, r.Delete, r.MarkComplete} {
			r.ok(stop(r.ctx, r.enqueue(needing(withID(downstream, i+2), midstream))))
			r.ok(errOf(r.Compensate(r.ctx)))
			r.is(r.MarkComplete(r.ctx, midstream), dueq.ErrNotFound)
		}
		r.leavesNothing()
	})
}

func TestAnEdgeNamesOneRegistration(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		r.enqueueAll(needing(upstream), needing(downstream, upstream))
		r.ok(r.Delete(r.ctx, downstream))
		r.enqueue(needing(downstream, midstream))
		r.executeToCompletion(upstream)
		r.blocked(downstream, midstream.Type)
	})
}

func TestRerunBlocksOnTheTargetsThatExistAndAreNotMet(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		r.taskIn(dueq.Complete, needing(upstream))
		r.taskIn(dueq.Complete, needing(midstream))
		r.taskIn(dueq.Complete, needing(downstream, upstream, midstream))
		r.ok(r.Delete(r.ctx, midstream))
		r.ok(r.Rerun(r.ctx, upstream, dueq.RerunOptions{EvenIfComplete: true}))
		r.ok(r.Rerun(r.ctx, downstream, dueq.RerunOptions{EvenIfComplete: true}))
		r.blocked(downstream, upstream.Type)
		r.executeToCompletion(upstream)
		r.released(downstream)
		r.leavesNothing()
	})
}

// randomGraph returns tasks of three types that depend on each other, in random order.
func randomGraph(n int) (tasks []dueq.Task) {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	var refs []dueq.Ref
	for i := range n {
		ref := withID([]dueq.Ref{upstream, midstream, downstream}[random.IntN(3)], i)
		task := needing(ref)
		for range min(i, random.IntN(4)) {
			d := dueq.Needs(refs[random.IntN(i)])[0]
			d.IfExists, d.AnyOutcome = random.IntN(3) == 0, random.IntN(3) == 0
			task.DependsOn = append(task.DependsOn, d)
		}
		refs, tasks = append(refs, ref), append(tasks, task)
	}
	random.Shuffle(n, func(i, j int) { tasks[i], tasks[j] = tasks[j], tasks[i] })
	return tasks
}

// runsInOrder runs a worker for a graph of tasks, and returns a function that waits until each task has run the
// given number of times. The test fails if a task runs more often than a task that it depends on has so far.
func (r *rig) runsInOrder(tasks []dueq.Task) (awaitRuns func(int)) {
	var mu sync.Mutex
	runs, needs, total := map[string]int{}, map[string][]dueq.Dependency{}, 0
	for _, task := range tasks {
		needs[task.ID] = task.DependsOn
	}
	r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
		mu.Lock()
		defer mu.Unlock()
		total++
		runs[a.ID]++
		for _, d := range needs[a.ID] {
			if runs[d.ID] != runs[a.ID] {
				r.t.Errorf("run %d of task %s came after run %d of its dependency %s", runs[a.ID], a.ID, runs[d.ID], d.ID)
			}
		}
		return nil
	}, upstream.Type, midstream.Type, downstream.Type)
	return func(want int) {
		r.until("all have run", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return total == want*len(tasks)
		})
	}
}

func (r *rig) graphSize() int {
	if r.server.Real() {
		return 400
	}
	return 20
}

func TestRerunManyRedoesAGraphInOrder(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		tasks := randomGraph(r.graphSize())
		awaitRuns := r.runsInOrder(tasks)
		r.enqueueAll(tasks...)
		awaitRuns(1)
		r.awaitCount(dueq.Filter{State: dueq.Complete}, len(tasks))
		expect.Equal(r.t, "rerun", r.rerunMany(dueq.Filter{}, dueq.RerunOptions{EvenIfComplete: true}), len(tasks))
		awaitRuns(2)
		r.awaitCount(dueq.Filter{State: dueq.Complete}, len(tasks))
		r.leavesNothing()
	})
}

func TestNoTargetOfOneCallVanishesBeforeItsEdgesAreStored(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		tasks := randomGraph(r.graphSize())
		for i := range tasks {
			tasks[i].Retention = []time.Duration{dueq.Discard, time.Millisecond}[i%2]
		}
		awaitRuns := r.runsInOrder(tasks)
		r.enqueueAll(tasks...)
		awaitRuns(1)
		r.awaitCount(dueq.Filter{}, 0)
		r.leavesNothing()
	})
}

func TestATargetThatIsADuplicateDoesNotVanishEither(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 8}, func(r *rig) {
		// Partitions are written one after another, so the target's partition comes first in one of
		// these two orders.
		for i, pair := range [][2]dueq.Ref{{upstream, downstream}, {downstream, upstream}} {
			target, dependant := discarded(needing(withID(pair[0], i))), withID(pair[1], i)
			ref := r.enqueue(target)
			remote, proxy := r.behindProxy(dueq.Config{})
			r.loadScript("register")
			calls, isRegister := 0, redistest.CallsScript("register")
			proxy.Watch(func(args []string) {
				if !isRegister(args) {
					return
				}
				if calls++; calls == 2 {
					if err := r.MarkComplete(r.ctx, ref); err != nil {
						r.t.Error(err)
					}
				}
			})
			remote.enqueueAll(target, needing(dependant, ref))
			r.ok(errOf(r.Compensate(r.ctx)))
			r.wantState(dependant, dueq.Waiting, dueq.CauseDue)
		}
	})
}

func TestABackfillLeavesWhatTheNextTickNeeds(t *testing.T) {
	eachPartitioningOn(t, redistest.Mini, func(r *rig) {
		s := dueq.Schedule{Name: "monthly", Cron: "@monthly", Tasks: []dueq.Task{
			{Type: upstream.Type, Retention: dueq.Discard, DependsOn: []dueq.Dependency{{Type: upstream.Type, PreviousTick: true}}},
			{Type: downstream.Type, DependsOn: []dueq.Dependency{{Type: upstream.Type}}},
		}}
		r.ok(r.SetSchedule(r.ctx, s))
		now := time.Now().UTC()
		tick := time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC)
		r.trimAfter(time.Until(tick) + time.Second)
		r.executeToCompletion(s.Ref(upstream.Type, tick))
		r.ok(r.FireSchedule(r.ctx, s.Name, tick))
		r.trimAfter(32 * oneDay)
		r.wantState(s.Ref(upstream.Type, tick.AddDate(0, 1, 0)), dueq.Waiting, dueq.CauseDue)
	})
}

func TestABlockedTaskMeetsItsLaneAndPausesOnlyOnRelease(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		queued, shy := needing(withID(downstream, "queued"), upstream), needing(withID(downstream, "shy"), upstream)
		queued.Policy, shy.Policy = policy.Queue(), policy.IgnoreIfRunning()
		r.enqueueAll(queued, shy, anyOutcome(needing(midstream, withID(downstream, "shy"))))
		holder := r.holdOpen(r.enqueue(dueq.Task{Type: downstream.Type, Policy: policy.Queue()}))
		r.blocked(withID(downstream, "shy"))
		r.ok(r.Pause(r.ctx, dueq.Scope{Type: midstream.Type}))

		r.ok(r.MarkComplete(r.ctx, upstream))
		r.ok(errOf(r.Compensate(r.ctx)))
		r.wantState(withID(downstream, "queued"), dueq.Waiting, dueq.CauseLane)
		r.wantState(withID(downstream, "shy"), dueq.Ignored, dueq.CauseTaken)
		r.wantState(midstream, dueq.Waiting, dueq.CausePaused)
		holder.end(nil)
		r.ok(r.Resume(r.ctx, dueq.Scope{}))
		r.released(withID(downstream, "queued"))
		r.leavesNothing()
	})
}

func TestIgnoreAfterCountsFromTheRelease(t *testing.T) {
	eachPartitioningOn(t, redistest.Mini, func(r *rig) {
		task := needing(midstream, upstream)
		task.IgnoreAfter = time.Hour
		r.enqueueAll(task, anyOutcome(needing(downstream, midstream)))
		r.trimAfter(2 * time.Hour)
		r.blocked(midstream)
		r.ok(r.MarkComplete(r.ctx, upstream))
		r.released(midstream)
		r.trimAfter(50 * time.Minute)
		r.released(midstream)
		r.trimAfter(11 * time.Minute)
		r.wantState(midstream, dueq.Ignored, dueq.CauseExpired)
		r.released(downstream)
	})
}

func TestATargetWithAModeReleasesAfterItHasBeenJoined(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		for i, mode := range []dueq.Mode{dueq.Update("key"), dueq.MergeBy("key", time.Hour)} {
			target := r.enqueue(dueq.Task{Type: upstream.Type, Mode: mode, Payload: 1})
			dependant := r.enqueue(needing(withID(downstream, i), target))
			expect.Equal(r.t, "joined", r.enqueue(dueq.Task{Type: upstream.Type, Mode: mode, Payload: 2}), target)
			r.executeToCompletion(target)
			r.released(dependant)
		}
	})
}

func TestBadDependenciesAreRefusedWithNothingStored(t *testing.T) {
	each(t, func(r *rig) {
		on := func(dependencies ...dueq.Dependency) error {
			return errOf(r.EnqueueMany(r.ctx, []dueq.Task{needing(upstream), {Type: "job", ID: "1", DependsOn: dependencies}}))
		}
		r.refuses(on(dueq.Dependency{ID: "1"}), dueq.ErrInvalid, "DependsOn[0]", "Type")
		r.refuses(on(dueq.Dependency{Type: "job"}), dueq.ErrInvalid, "DependsOn[0]", "ID")
		r.refuses(on(dueq.Dependency{Type: "job", ID: "a\nb"}), dueq.ErrInvalid, "ID")
		r.refuses(on(dueq.Dependency{Type: "job", ID: strings.Repeat("x", 513)}), dueq.ErrTooLarge, "ID")
		r.refuses(on(dueq.Dependency{Type: "job", ID: "2", PreviousTick: true}), dueq.ErrInvalid, "PreviousTick")
		r.refuses(on(dueq.Dependency{Type: "job", ID: "1"}), dueq.ErrInvalid, "itself")
		r.refuses(on(slices.Repeat(dueq.Needs(upstream), 10_001)...), dueq.ErrTooLarge, "DependsOn")
		r.refuses(errOf(r.Enqueue(r.ctx, dueq.Task{Type: "job", Mode: dueq.Update("key"), DependsOn: dueq.Needs(upstream)})), dueq.ErrInvalid, "Mode")
		cycle := []dueq.Task{needing(upstream, downstream), ifExists(needing(midstream, upstream)), needing(downstream, midstream)}
		r.refuses(errOf(r.EnqueueMany(r.ctx, cycle)), dueq.ErrInvalid, "cycle", upstream.Type, midstream.Type, downstream.Type)
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), 0)
	})
}

func TestATargetMayHaveAnyName(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		target := dueq.Ref{Type: "{a}: %d é;", ID: strings.Repeat("+ ?,", 128), ShardKey: strings.Repeat("}{*à ", 85)}
		r.enqueue(needing(downstream, target, withID(target, "0 +0")))
		r.ok(r.MarkComplete(r.ctx, withID(target, "0 +0")))
		r.blocked(downstream, "not registered")
		r.taskIn(dueq.Complete, needing(target))
		r.released(downstream)
		r.leavesNothing()
	})
}
