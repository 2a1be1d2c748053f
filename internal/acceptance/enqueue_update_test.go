package acceptance

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

// update returns a task that updates the key "k".
func update(payload any) dueq.Task {
	return dueq.Task{Type: "job", Mode: dueq.Update("k"), Payload: payload, Backoff: policy.Fixed(time.Hour)}
}

func updateWithPolicy(p policy.Execution, payload any) dueq.Task {
	task := update(payload)
	task.Policy = p
	return task
}

func TestUpdateReplacesPayloadSettingsAndDueTime(t *testing.T) {
	each(t, func(r *rig) {
		old := update(1)
		old.Priority, old.MaxAttempts, old.Retention, old.IgnoreAfter = 2, 3, time.Hour, time.Hour
		old.Headers = map[string]string{"old": "1"}
		ref := r.enqueueNew(old)

		newer := update(2)
		newer.RunAt, newer.Priority, newer.Timeout = time.Now().Add(time.Hour).Truncate(time.Second), -1, time.Minute
		r.enqueueJoining(ref, dueq.Updated, newer)
		status := r.wantState(ref, dueq.Waiting, dueq.CauseScheduled)
		dueAfter(r.t, status, newer.RunAt, 0)
		if s := status.Task; s.Priority != -1 || s.Timeout != time.Minute || s.MaxAttempts != 20 || s.Retention != 0 || s.IgnoreAfter != 0 || len(s.Headers) > 0 {
			r.t.Errorf("the settings are %+v, want those of %+v", s, newer)
		}
		wantList(r.t, "payload", payloadsOf[int](r, status), 2)
		r.check()

		r.enqueueJoining(ref, dueq.Updated, update(3))
		p := receive(r.t, r.parkOnReplicas("job"))
		expect.Equal(r.t, "task", p.Ref, ref)
		wantList(r.t, "payload", payloadsOf[int](r, p), 3)
	})
}

func TestUpdatesOfAnySizeInOneCallLeaveTheLast(t *testing.T) {
	each(t, func(r *rig) {
		large := strings.Repeat("x", 700_000)
		for _, url := range []string{"", hookURL} {
			var ref dueq.Ref
			for _, payloads := range [][]string{{large, "a"}, {"b", large + "c"}, {large, large, large, large + "d"}, {"e", large, "f"}} {
				var tasks []dueq.Task
				for _, payload := range payloads {
					task := update(payload)
					task.URL = url
					tasks = append(tasks, dueq.Task{Type: "plain"}, task)
				}
				receipts := r.enqueueAll(tasks...)
				for i := 1; i < len(receipts); i += 2 {
					want := dueq.Receipt{Ref: ref, Outcome: dueq.Updated}
					if ref.ID == "" {
						ref, want = receipts[i].Ref, dueq.Receipt{Ref: receipts[i].Ref, Outcome: dueq.Created}
					}
					expect.Equal(r.t, "receipt", receipts[i], want)
				}
				expect.Equal(r.t, "it has the last payload", payloadsOf[string](r, r.get(ref))[0] == payloads[len(payloads)-1], true)
			}
		}
		expect.Equal(r.t, "plain tasks", r.count(dueq.Filter{Type: "plain"}), 22)
	})
}

func TestUpdateDebouncesUpToItsWithin(t *testing.T) {
	each(t, func(r *rig) {
		task := update(nil)
		task.Mode, task.Delay = task.Mode.Within(2*time.Hour), time.Hour
		ref := r.enqueueNew(task)
		first := r.get(ref)
		dueAfter(r.t, first, first.CreatedAt, time.Hour)

		r.nextMillisecond()
		r.enqueueJoining(ref, dueq.Updated, task)
		expect.Equal(r.t, "it is due later", r.get(ref).Due.After(first.Due), true)

		task.Delay = oneDay
		r.enqueueJoining(ref, dueq.Updated, task)
		dueAfter(r.t, r.get(ref), first.CreatedAt, 2*time.Hour)

		r.nextMillisecond()
		running := r.holdOpen(ref)
		successor := r.get(r.enqueueNew(task))
		dueAfter(r.t, successor, successor.CreatedAt, 2*time.Hour)
		running.end(nil)

		// Once a task has had an attempt, the time that it waited before no longer counts towards Within.
		r.nextMillisecond()
		retrying := r.holdOpen(successor.Ref).end(errOnPurpose)
		r.enqueueJoining(successor.Ref, dueq.Updated, task)
		expect.Equal(r.t, "the cap begins anew", r.get(successor.Ref).Due.Sub(retrying.StartedAt) >= 2*time.Hour, true)
	})
}

func TestAKeyThatKeepsChangingKeepsItsPlaceOnceItsWithinIsOver(t *testing.T) {
	for _, p := range []policy.Execution{policy.Parallel(), policy.Queue()} {
		t.Run(p.String(), func(t *testing.T) {
			each(t, func(r *rig) {
				hot := updateWithPolicy(p, nil)
				hot.Mode, hot.Delay = hot.Mode.Within(time.Millisecond), time.Hour
				ref := r.enqueueNew(hot)
				r.nextMillisecond()
				r.enqueue(dueq.Task{Type: "job", ID: "backlog"})
				r.nextMillisecond()
				r.enqueueJoining(ref, dueq.Updated, hot)
				wantList(r.t, "order", r.startOrder(2, "job"), ref.ID, "backlog")
			})
		})
	}
}

func TestUpdateOfARetryingTaskStartsItAfresh(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueueNew(update(1))
		first := r.holdOpen(ref)
		r.ok(first.Checkpoint(r.ctx, strings.Repeat("x", 5000)))
		r.ok(first.SetProgress(r.ctx, 1, 2))
		r.ok(first.SetResult("partial"))
		first.end(errOnPurpose)
		retry := r.holdOpen(ref)
		expect.Equal(r.t, "a retry's IdempotencyKey", retry.IdempotencyKey, first.IdempotencyKey)
		retry.end(errOnPurpose)

		r.enqueueJoining(ref, dueq.Updated, update(2))
		status := r.wantState(ref, dueq.Waiting, dueq.CauseDue)
		if status.Attempts != 0 || len(status.Failures) > 0 || status.Progress != (dueq.Progress{}) || !status.StartedAt.IsZero() {
			r.t.Errorf("the old attempts show in %+v", status)
		}
		fresh := r.holdOpen(ref)
		found, err := fresh.LastCheckpoint(new(any))
		if found || err != nil || fresh.Number != 1 || fresh.IdempotencyKey == first.IdempotencyKey {
			r.t.Errorf("attempt %d has a checkpoint (%v, %v) or the old IdempotencyKey", fresh.Number, found, err)
		}
		wantList(r.t, "payload", payloadsOf[int](r, fresh), 2)
	})
}

func TestASuccessorWaitsForItsPredecessorWhichNeverRunsAgain(t *testing.T) {
	each(t, func(r *rig) {
		for _, p := range []policy.Execution{policy.Parallel(), policy.Queue(), policy.Limit(5), policy.Rate(100, time.Hour)} {
			for _, c := range []struct {
				outcome error
				state   dueq.State
				cause   dueq.Cause
			}{
				{nil, dueq.Complete, ""},
				{errOnPurpose, dueq.Canceled, dueq.CauseSuperseded},
				{dueq.Snooze(0), dueq.Canceled, dueq.CauseSuperseded},
				{dueq.Permanent(errOnPurpose), dueq.Failed, dueq.CausePermanent},
			} {
				old := r.holdOpen(r.enqueueNew(updateWithPolicy(p, 1)))
				next := r.enqueueNew(updateWithPolicy(p, 2))
				r.ok(r.RunNow(r.ctx, next))
				r.ok(r.Reschedule(r.ctx, next, time.Now().Add(-time.Hour)))
				r.wantState(next, dueq.Waiting, dueq.CausePredecessor)
				r.is(errOf(r.executeWith(next, succeed)), dueq.ErrBusy)
				r.ok(old.ctx.Err())

				old.end(c.outcome)
				r.wantState(old.Ref, c.state, c.cause)
				r.wantState(next, dueq.Waiting, dueq.CauseDue)
				r.refuses(r.Rerun(r.ctx, old.Ref, dueq.RerunOptions{EvenIfComplete: true}), dueq.ErrWrongState, "superseded")
				r.holdOpen(next).end(nil)
			}
		}
	})
}

func TestAPredecessorIsCanceledAtShutdownAndWhenItsWorkerIsLost(t *testing.T) {
	each(t, func(r *rig) {
		first := r.enqueueNew(update(1))
		h, started := r.parking()
		stop := r.work(dueq.WorkerConfig{ShutdownGrace: time.Millisecond}, h, "job")
		p := receive(r.t, started)
		second := r.enqueueNew(update(2))
		r.shutDown(stop, p)
		r.wantState(first, dueq.Canceled, dueq.CauseSuperseded)

		r.leaveRunning(1, "job")
		third := r.enqueueNew(update(3))
		r.rawData().expireLeases()
		r.compensateOnce()
		r.wantState(second, dueq.Canceled, dueq.CauseSuperseded)
		r.wantState(third, dueq.Waiting, dueq.CauseDue)
	})
}

func TestEveryLaterUpdateWaitsForThePredecessor(t *testing.T) {
	each(t, func(r *rig) {
		old := r.holdOpen(r.enqueueNew(update(0)))
		for _, end := range []func(context.Context, dueq.Ref) error{r.Cancel, r.MarkComplete, r.Delete} {
			next := r.enqueueNew(update(1))
			r.wantState(next, dueq.Waiting, dueq.CausePredecessor)
			r.ok(end(r.ctx, next))
			r.check()
		}
		task := update(2)
		task.Delay = time.Hour
		last := r.enqueueNew(task)
		r.ok(r.Cancel(r.ctx, last))
		r.ok(r.Rerun(r.ctx, last, dueq.RerunOptions{At: time.Now().Add(time.Hour)}))
		r.wantState(last, dueq.Waiting, dueq.CausePredecessor)
		old.end(errOnPurpose)
		r.wantState(last, dueq.Waiting, dueq.CauseScheduled)
	})
}

func TestRerunTakesOnlyAKeysNewestTask(t *testing.T) {
	each(t, func(r *rig) {
		var refs []dueq.Ref
		for n := range 3 {
			refs = append(refs, r.holdOpen(r.enqueueNew(update(n))).end(dueq.Permanent(errOnPurpose)).Ref)
		}
		expect.Equal(r.t, "rerun", r.rerunMany(dueq.Filter{State: dueq.Failed}, dueq.RerunOptions{}), 1)
		r.wantState(refs[2], dueq.Waiting, dueq.CauseDue)
		r.enqueueJoining(refs[2], dueq.Updated, update(3))

		r.ok(r.Delete(r.ctx, refs[2]))
		r.is(r.Rerun(r.ctx, refs[1], dueq.RerunOptions{}), dueq.ErrWrongState)
	})
}

func TestUpdateUnderAPolicy(t *testing.T) {
	t.Parallel()
	t.Run("a successor holds up no other key of its lane", func(t *testing.T) {
		each(t, func(r *rig) {
			started := r.parkOnReplicas("job")
			r.enqueueNew(updateWithPolicy(policy.Limit(2), 1))
			old := receive(r.t, started)
			next := r.enqueueNew(updateWithPolicy(policy.Limit(2), 2))
			r.starts(started, r.enqueue(inLane(policy.Limit(2), "other")))
			old.finish <- nil
			r.starts(started, next)
		})
	})
	t.Run("replacing a Queue's retrying holder frees the lane", func(t *testing.T) {
		each(t, func(r *rig) {
			holder := r.holdOpen(r.enqueueNew(updateWithPolicy(policy.Queue(), 1))).end(errOnPurpose).Ref
			other := r.enqueue(inLane(policy.Queue(), "other"))
			r.wantState(other, dueq.Waiting, dueq.CauseLane)
			r.nextMillisecond()
			r.enqueueJoining(holder, dueq.Updated, updateWithPolicy(policy.Queue(), 2))
			r.check()
			wantList(r.t, "order", r.startOrder(2, "job"), other.ID, holder.ID)
		})
	})
	t.Run("CancelRunning stops the predecessor", func(t *testing.T) {
		each(t, func(r *rig) {
			started := r.parkOnReplicas("job")
			old := r.starts(started, r.enqueueNew(updateWithPolicy(policy.CancelRunning(), 1)))
			next := r.enqueueNew(updateWithPolicy(policy.CancelRunning(), 2))
			r.is(old.cause(r.t), dueq.ErrCanceled)
			r.enqueueJoining(next, dueq.Updated, updateWithPolicy(policy.CancelRunning(), 3))
			r.check()
			old.finish <- old.ctx.Err()
			wantList(r.t, "payload", payloadsOf[int](r, r.starts(started, next)), 3)
			r.wantState(old.Ref, dueq.Canceled, dueq.CauseSuperseded)
		})
	})
	t.Run("IgnoreIfRunning ignores the successor", func(t *testing.T) {
		each(t, func(r *rig) {
			old := r.holdOpen(r.enqueueNew(updateWithPolicy(policy.IgnoreIfRunning(), 1)))
			next := r.enqueueNew(updateWithPolicy(policy.IgnoreIfRunning(), 2))
			r.wantState(next, dueq.Ignored, dueq.CauseTaken)
			old.end(nil)
			r.ok(r.Rerun(r.ctx, next, dueq.RerunOptions{}))
			r.wantState(next, dueq.Waiting, dueq.CauseDue)
		})
	})
	t.Run("the policy is replaced too", func(t *testing.T) {
		each(t, func(r *rig) {
			r.holdOpen(r.enqueue(inLane(policy.Queue(), "holder")))
			ref := r.enqueueNew(updateWithPolicy(policy.Queue(), 1))
			r.wantState(ref, dueq.Waiting, dueq.CauseLane)
			r.enqueueJoining(ref, dueq.Updated, updateWithPolicy(policy.Limit(2), 2))
			r.wantState(ref, dueq.Waiting, dueq.CauseDue)
			r.enqueueJoining(ref, dueq.Updated, updateWithPolicy(policy.IgnoreIfRunning(), 3))
			r.wantState(ref, dueq.Ignored, dueq.CauseTaken)
		})
	})
}

func TestUpdatesInOneCallLeaveTheLastOnesPayloadAndOptions(t *testing.T) {
	each(t, func(r *rig) {
		// Each digit is an Update's priority. Those that are alike may be sent as one.
		for _, priorities := range []string{"000", "001", "010", "100", "0110"} {
			var tasks []dueq.Task
			for i, digit := range priorities {
				tasks = append(tasks, dueq.Task{Type: "job", Mode: dueq.Update(priorities), Payload: i, Priority: int(digit - '0')})
			}
			receipts := r.enqueueAll(tasks...)
			expect.Equal(r.t, "the first outcome", receipts[0].Outcome, dueq.Created)
			for _, receipt := range receipts[1:] {
				expect.Equal(r.t, "a later receipt", receipt, dueq.Receipt{Ref: receipts[0].Ref, Outcome: dueq.Updated})
			}
			status, last := r.get(receipts[0].Ref), len(tasks)-1
			wantList(r.t, "payload", payloadsOf[int](r, status), last)
			expect.Equal(r.t, "priority", status.Task.Priority, tasks[last].Priority)
		}
	})
}
