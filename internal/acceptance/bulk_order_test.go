package acceptance

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

// bulkSize returns the number of tasks for a test of a bulk operation. On real Redis, that many tasks
// take several steps.
func (r *rig) bulkSize() int {
	if r.server.Real() {
		return 250
	}
	return 6
}

// queued returns n tasks of one Queue lane, with their numbers as IDs.
func queued(taskType string, n int) []dueq.Task {
	tasks := make([]dueq.Task, n)
	for i := range tasks {
		tasks[i] = dueq.Task{Type: taskType, ID: strconv.Itoa(i), Policy: policy.Queue()}
	}
	return tasks
}

// runsInTurn starts a worker, and returns a function that checks that the tasks start in the order given.
func (r *rig) runsInTurn(tasks []dueq.Task) (check func()) {
	started := make(chan string, len(tasks))
	r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
		started <- a.ID
		return nil
	}, tasks[0].Type)
	return func() {
		r.t.Helper()
		for _, task := range tasks {
			if id := receive(r.t, started); id != task.ID {
				r.t.Fatalf("task %s has started in the turn of task %s", id, task.ID)
			}
		}
	}
}

func TestRerunManyKeepsTheOrderOfRegistration(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]dueq.RerunOptions{
		"at once": {}, "spread": {Over: 100 * time.Millisecond}, "in the past": {At: modelPast},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(r *rig) {
				// Every fifth task has a dependency that is met. The tasks end in two different
				// states, and the later tasks end first.
				met := r.taskIn(dueq.Complete, needing(upstream))
				tasks := queued("job", r.bulkSize())
				for i := 0; i < len(tasks); i += 5 {
					tasks[i].DependsOn = dueq.Needs(met)
				}
				r.enqueueAll(tasks...)
				for _, prefix := range []string{"4", "3", "2", "1", ""} {
					end := r.CancelMany
					if prefix == "3" || prefix == "1" {
						end = r.MarkCompleteMany
					}
					r.ok(errOf(end(r.ctx, dueq.Filter{Type: "job", IDPrefix: prefix})))
				}
				check, opts := r.runsInTurn(tasks), opts
				opts.EvenIfComplete = true
				expect.Equal(r.t, "rerun", r.rerunMany(dueq.Filter{Type: "job"}, opts), len(tasks))
				check()
			})
		})
	}
}

func TestRerunManySpreadsInOrderAcrossTypesAndPartitions(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		var refs []dueq.Ref
		for i := range 10 {
			refs = append(refs, r.enqueue(dueq.Task{Type: []string{"b", "a"}[i%2], ShardKey: strconv.Itoa(i)}))
			r.nextMillisecond()
		}
		r.cancelMany(dueq.Filter{})
		r.rerunMany(dueq.Filter{}, dueq.RerunOptions{At: modelPast, Over: 10 * time.Hour})
		for i, ref := range refs {
			expect.Equal(r.t, "offset", r.get(ref).Due.Sub(modelPast), time.Duration(i)*time.Hour)
		}
	})
}

func TestMakingManyDueKeepsTheOrderOfRegistration(t *testing.T) {
	t.Parallel()
	for name, makeDue := range map[string]func(*rig) (int, error){
		"RunNowMany":     func(r *rig) (int, error) { return r.RunNowMany(r.ctx, dueq.Filter{}) },
		"RescheduleMany": func(r *rig) (int, error) { return r.RescheduleMany(r.ctx, dueq.Filter{}, modelPast) },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(r *rig) {
				tasks := queued("job", r.bulkSize())
				for i := range tasks {
					tasks[i].Delay = time.Duration(len(tasks)-i) * time.Hour
				}
				r.enqueueAll(tasks...)
				check := r.runsInTurn(tasks)
				changed, err := makeDue(r)
				r.ok(err)
				expect.Equal(r.t, "changed", changed, len(tasks))
				check()
			})
		})
	}
}

func TestRunNowManyLeavesDueTasksAheadOfTheRest(t *testing.T) {
	each(t, func(r *rig) {
		tasks := queued("job", 6)
		for i := range 3 {
			tasks[i].Delay = time.Duration(3-i) * time.Hour
		}
		r.enqueueAll(tasks...)
		r.nextMillisecond()
		changed, err := r.RunNowMany(r.ctx, dueq.Filter{})
		r.ok(err)
		expect.Equal(r.t, "counted", changed, len(tasks))
		r.runsInTurn(slices.Concat(tasks[3:], tasks[:3]))()
	})
}

func TestRepeatingAnInterruptedRerunManyKeepsTheOrderOfALane(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Real(t), dueq.Config{})
	tasks := queued("job", 450)
	r.enqueueAll(tasks...)
	for _, at := range []time.Time{{}, modelPast} {
		r.cancelMany(dueq.Filter{})
		opts := dueq.RerunOptions{At: at, Over: time.Hour}
		for range 2 {
			r.is(errOf(r.RerunMany(r.interrupting(), dueq.Filter{}, opts)), context.Canceled)
		}
		expect.Equal(t, "left for the third call", r.rerunMany(dueq.Filter{}, opts), 50)
		first := r.get(refOf(tasks[0])).Due
		previous := first
		for _, task := range tasks {
			due := r.get(refOf(task)).Due
			if due.Before(previous) {
				t.Fatalf("task %s is due %v before its predecessor", task.ID, previous.Sub(due))
			}
			previous = due
		}
		expect.Equal(t, "period", previous.Sub(first).Round(5*time.Minute), time.Hour)
	}
}

func TestNoTaskOvertakesOneThatChangesUnderRerunMany(t *testing.T) {
	each(t, func(r *rig) {
		tasks := queued("job", 3)
		r.enqueueAll(tasks...)
		r.cancelMany(dueq.Filter{})
		remote, proxy := r.behindProxy(dueq.Config{})
		reached, release := holdScript(r.t, proxy, "rerun")
		done := make(chan error, 1)
		go func() { done <- errOf(remote.RerunMany(r.ctx, dueq.Filter{}, dueq.RerunOptions{})) }()
		receive(r.t, reached)
		// A new dependant sets a flag in its target's record, so the record changes under RerunMany.
		r.enqueue(needing(downstream, refOf(tasks[0])))
		check := r.runsInTurn(tasks)
		release()
		r.ok(receive(r.t, done))
		check()
	})
}

// bulkEndOperations are the bulk operations that end or delete tasks, and so release their dependants.
var bulkEndOperations = map[string]func(*dueq.Queue, context.Context, dueq.Filter) (int, error){
	"CancelMany": (*dueq.Queue).CancelMany, "DeleteMany": (*dueq.Queue).DeleteMany, "MarkCompleteMany": (*dueq.Queue).MarkCompleteMany,
}

// eachBulkEnd runs a test with each of bulkEndOperations.
func eachBulkEnd(t *testing.T, cfg dueq.Config, test func(r *rig, end bulkOperation)) {
	t.Parallel()
	for name, many := range bulkEndOperations {
		t.Run(name, func(t *testing.T) {
			eachWith(t, cfg, func(r *rig) {
				test(r, func(ctx context.Context, f dueq.Filter) (int, error) { return many(r.Queue, ctx, f) })
			})
		})
	}
}

// onAnyEnd returns a dependency on target that any of bulkEndOperations meets.
func onAnyEnd(target dueq.Task) []dueq.Dependency {
	return []dueq.Dependency{{Type: target.Type, ID: target.ID, ShardKey: target.ShardKey, AnyOutcome: true, IfExists: true}}
}

func TestDependantsAreReleasedInTheOrderOfTheirTargets(t *testing.T) {
	eachBulkEnd(t, dueq.Config{Partitions: 8}, func(r *rig, end bulkOperation) {
		// The targets fall into three stages of the operation: the front of the lane's queue, the rest
		// of that queue, and the Blocked tasks.
		targets, dependants := queued(upstream.Type, r.bulkSize()), queued(downstream.Type, r.bulkSize())
		for i := range targets {
			if dependants[i].DependsOn = onAnyEnd(targets[i]); i%3 == 2 {
				targets[i].DependsOn = dueq.Needs(midstream)
			}
		}
		r.enqueueAll(slices.Concat(targets, dependants)...)
		check := r.runsInTurn(dependants)
		r.ok(errOf(end(r.ctx, dueq.Filter{Type: upstream.Type})))
		check()
	})
}

// forbiddingStarts returns a context for a bulk operation. After each step of the operation, it fails
// the test if a worker could start a task of the type.
func (r *rig) forbiddingStarts(taskType string) context.Context {
	return dueq.WithBulkReport(r.ctx, func(changed int) {
		r.ok(errOf(r.Compensate(r.ctx)))
		if due := r.statsNow().Type(taskType).Due; due > 0 {
			r.t.Fatalf("after %d tasks, %d could start", changed, due)
		}
		r.check()
	})
}

func TestABulkOperationReleasesNoDependantThatItMatches(t *testing.T) {
	eachBulkEnd(t, dueq.Config{Partitions: 4}, func(r *rig, end bulkOperation) {
		// Two chains of dependants begin at one task. One chain runs in order of registration, and the
		// other in reverse.
		n := r.bulkSize() / 2
		tasks := make([]dueq.Task, 2*n+1)
		for i := range tasks {
			tasks[i] = dueq.Task{Type: "job", ID: strconv.Itoa(i), ShardKey: strconv.Itoa(i % 3)}
		}
		tasks[n].Type = "a gate"
		for i := range n {
			tasks[i].DependsOn, tasks[n+i+1].DependsOn = onAnyEnd(tasks[i+1]), onAnyEnd(tasks[n+i])
		}
		r.enqueueAll(tasks...)
		r.blocked(refOf(tasks[0]))
		changed, err := end(r.forbiddingStarts("job"), dueq.Filter{})
		r.ok(err)
		expect.Equal(r.t, "changed", changed, len(tasks))
		r.leavesNothing()
	})
}

func TestARunningWorkerGetsNoDependantThatABulkOperationMatches(t *testing.T) {
	eachBulkEnd(t, dueq.Config{Partitions: 4}, func(r *rig, end bulkOperation) {
		var tasks []dueq.Task
		for i := range r.bulkSize() {
			target := dueq.Task{Type: upstream.Type, ID: "x" + strconv.Itoa(i), ShardKey: strconv.Itoa(i % 5), Delay: time.Hour}
			tasks = append(tasks, target, dueq.Task{Type: downstream.Type, ID: target.ID, DependsOn: onAnyEnd(target)})
		}
		unmatched := dueq.Task{Type: downstream.Type, ID: "unmatched", DependsOn: onAnyEnd(tasks[len(tasks)-2])}
		r.enqueueAll(append(tasks, unmatched)...)
		started := make(chan string, len(tasks))
		stop := r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
			started <- a.ID
			return nil
		}, downstream.Type)
		changed, err := end(r.ctx, dueq.Filter{IDPrefix: "x"})
		r.ok(err)
		expect.Equal(r.t, "changed", changed, len(tasks))
		expect.Equal(r.t, "the first to start", receive(r.t, started), unmatched.ID)
		r.ok(stop())
		expect.Equal(r.t, "further starts", len(started), 0)
	})
}

func TestABulkOperationGivesALaneToNoTaskThatItMatches(t *testing.T) {
	test := func(r *rig, many bulkOperation) {
		tasks := queued("job", r.bulkSize())
		for i := range tasks {
			// These tasks could start beside the holder, if the task at the front of the lane's queue
			// did not hold them back.
			if tasks[i].Backoff = policy.Fixed(time.Hour); i > 1 {
				tasks[i].Policy = policy.Limit(5)
			}
		}
		r.enqueueAll(tasks...)
		r.is(errOf(r.executeWith(refOf(tasks[0]), returning(errOnPurpose))), errOnPurpose)
		changed, err := many(r.forbiddingStarts("job"), dueq.Filter{})
		r.ok(err)
		expect.Equal(r.t, "changed", changed, len(tasks))
	}
	t.Parallel()
	t.Run("end", func(t *testing.T) { eachBulkEnd(t, dueq.Config{}, test) })
	t.Run("RescheduleMany", func(t *testing.T) {
		each(t, func(r *rig) {
			test(r, func(ctx context.Context, f dueq.Filter) (int, error) {
				return r.RescheduleMany(ctx, f, time.Now().Add(oneDay))
			})
		})
	})
}

func TestAWorkerSkipsNoTaskOfALaneThatABulkOperationIsClearing(t *testing.T) {
	test := func(r *rig, many bulkOperation) {
		tasks := queued("job", r.bulkSize())
		r.enqueueAll(tasks...)
		r.nextMillisecond()
		// Between the operation's steps, the callback runs the lane's next task as a worker would.
		ran := 0
		_, err := many(dueq.WithBulkReport(r.ctx, func(int) {
			for _, lane := range r.longestLanes() {
				if lane.Next.Cause == dueq.CauseDue {
					expect.Equal(r.t, "the next task", lane.Next.ID, tasks[ran].ID)
					r.ok(errOf(r.executeWith(lane.Next.Ref, returning(nil))))
					ran++
				}
			}
		}), dueq.Filter{State: dueq.Waiting})
		r.ok(err)
		expect.Equal(r.t, "some ran", ran > 0, true)
	}
	t.Parallel()
	t.Run("end", func(t *testing.T) { eachBulkEnd(t, dueq.Config{}, test) })
	for name, delay := range map[string]time.Duration{"to now": 0, "to tomorrow": oneDay} {
		t.Run("RescheduleMany "+name, func(t *testing.T) {
			each(t, func(r *rig) {
				test(r, func(ctx context.Context, f dueq.Filter) (int, error) {
					return r.RescheduleMany(ctx, f, r.get(dueq.Ref{Type: "job", ID: strconv.Itoa(r.bulkSize() - 1)}).Due.Add(delay+time.Millisecond))
				})
			})
		})
	}
}

func TestCancelManyStopsRunningTasksLast(t *testing.T) {
	each(t, func(r *rig) {
		running := r.enqueueNew(update(1))
		attempt := r.holdOpen(running)
		// One more task waits for the running one as its predecessor, and another would take its slot.
		r.enqueueNew(update(2))
		r.enqueue(dueq.Task{Type: "z"})
		changed, err := r.CancelMany(dueq.WithBulkReport(r.ctx, func(int) {
			if r.get(running).Cause == dueq.CauseCanceled {
				expect.Equal(r.t, "waiting once a handler is told to stop", r.statsNow().Waiting, 0)
			}
		}), dueq.Filter{})
		r.ok(err)
		expect.Equal(r.t, "canceled", changed, 3)
		r.is(attempt.cause(r.t), dueq.ErrCanceled)
	})
}

func TestCancelManyOfRunningTasksLeavesThoseThatTakeTheirSlots(t *testing.T) {
	each(t, func(r *rig) {
		r.enqueueN(3, dueq.Task{Type: "job"})
		h, started := r.parking()
		r.work(dueq.WorkerConfig{Concurrency: 1}, h, "job")
		first := receive(r.t, started)
		var second parked
		changed, err := r.CancelMany(dueq.WithBulkReport(r.ctx, func(changed int) {
			if changed > 0 && second.Attempt == nil {
				first.finish <- first.cause(r.t)
				second = receive(r.t, started)
			}
		}), dueq.Filter{State: dueq.Running})
		r.ok(err)
		expect.Equal(r.t, "canceled", changed, 1)
		r.wantState(second.Ref, dueq.Running, "")
	})
}

func TestReleasesWaitWhileABulkOperationGoesOnAndFollowIfItStops(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), dueq.Config{Partitions: 8})
	target := needing(upstream, midstream)
	r.enqueueAll(target, dueq.Task{Type: downstream.Type, ID: downstream.ID, DependsOn: onAnyEnd(target)})
	r.nextMillisecond()
	for i := range 24 {
		r.enqueue(dueq.Task{Type: upstream.Type, ShardKey: strconv.Itoa(i), Policy: policy.Queue(), DependsOn: dueq.Needs(midstream)})
	}
	ctx, stop := context.WithCancel(r.ctx)
	var slowSteps int
	_, err := r.CancelMany(dueq.WithBulkReport(ctx, func(changed int) {
		if changed == 0 {
			return
		}
		r.server.Advance(25 * time.Second)
		r.blocked(downstream)
		if slowSteps++; slowSteps == 4 {
			stop()
		}
	}), dueq.Filter{Type: upstream.Type})
	r.is(err, context.Canceled)
	r.blocked(downstream)
	r.check()
	r.trimAfter(2 * time.Minute)
	r.released(downstream)
}
