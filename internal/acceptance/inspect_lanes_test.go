package acceptance

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

func (r *rig) listLanes(f dueq.LaneFilter) (lanes []dueq.LaneStatus) {
	r.t.Helper()
	for lane, err := range r.ListLanes(r.ctx, f) {
		r.ok(err)
		lanes = append(lanes, lane)
	}
	return lanes
}

func (r *rig) longestLanes() []dueq.LaneStatus {
	r.t.Helper()
	lanes, err := r.Lanes(r.ctx)
	r.ok(err)
	return lanes
}

// describeLanes describes each lane by its next task and its number of waiting tasks.
func describeLanes(lanes []dueq.LaneStatus) (described []string) {
	for _, lane := range lanes {
		described = append(described, fmt.Sprint(lane.Next.ID, " of ", lane.Waiting))
	}
	return described
}

func TestALaneWithAShortQueueIsFoundBesideALongOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{})
	r.enqueueN(3000, inLane(policy.Queue().Per("long"), ""))
	stuck := policy.Queue().Per("stuck")
	r.enqueueAll(inLane(stuck, "s1"), inLane(stuck, "s2"), inLane(stuck, "s3"))
	wantList(t, "the longest", describeLanes(r.longestLanes()), "00000 of 3000", "s1 of 3")
	wantList(t, "by key", describeLanes(r.listLanes(dueq.LaneFilter{Key: "stuck"})), "s1 of 3")
}

func TestAmongManyLanesTheLongestIsDrawnAndAllAreListed(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	const n = 5000
	r := newRig(t, redistest.Target(t), dueq.Config{})
	r.damaged = true // Nothing is damaged, but Check would take most of the time.
	tasks := make([]dueq.Task, 2*n)
	for i := range tasks {
		tasks[i] = inLane(policy.Queue().Per(strconv.Itoa(i/2)), "")
	}
	r.enqueueAll(tasks...)
	r.enqueueN(1000, inLane(policy.Queue(), ""))
	expect.Equal(t, "the longest", describeLanes(r.longestLanes())[0], "00000 of 1000")
	expect.Equal(t, "listed", len(r.listLanes(dueq.LaneFilter{})), n+1)
}

func TestListLanesResumesAndFilters(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		add := func(id string, task dueq.Task) {
			second := task
			task.ID = id
			r.enqueueAll(task, second)
		}
		acme := policy.Queue().Per("acme")
		add("plain", dueq.Task{Type: "a", Policy: acme})
		add("sharded", dueq.Task{Type: "a", Policy: acme, ShardKey: "x", Executor: "eu"})
		add("other type", dueq.Task{Type: "b", Policy: acme})
		add("other key", dueq.Task{Type: "a", Policy: policy.Limit(1).Per("acme2")})
		add("url", dueq.Task{Type: "a", Policy: policy.Queue(), URL: "https://example.com/hook"})
		add("not due", dueq.Task{Type: "a", Policy: policy.Queue(), Delay: time.Hour})
		r.enqueue(dueq.Task{Type: "a", ID: "free to start", Policy: policy.Queue().Per("alone")})

		for f, want := range map[dueq.LaneFilter][]string{
			{}:                                {"other key", "other type", "plain", "sharded", "url"},
			{Type: "b"}:                       {"other type"},
			{Key: "acme"}:                     {"other type", "plain", "sharded"},
			{Type: "a", Key: "acme"}:          {"plain", "sharded"},
			{Key: "https://example.com/hook"}: {"url"},
			{Type: "c"}:                       nil,
		} {
			var got []string
			for _, lane := range r.listLanes(f) {
				got = append(got, lane.Next.ID)
			}
			slices.Sort(got)
			wantList(r.t, fmt.Sprintf("lanes of %+v", f), got, want...)
		}
		all := r.listLanes(dueq.LaneFilter{})
		for i, lane := range all {
			wantList(r.t, "lanes after "+lane.Cursor, describeLanes(r.listLanes(dueq.LaneFilter{Cursor: lane.Cursor})), describeLanes(all[i+1:])...)
		}
		for field, f := range map[string]dueq.LaneFilter{"Cursor": {Cursor: "nonsense"}, "Type": {Type: "a\n"}} {
			var err error
			for _, err = range r.ListLanes(r.ctx, f) {
				break
			}
			r.refuses(err, dueq.ErrInvalid, field)
		}
	})
}

func TestALaneIsBusyWithOneTaskThatARateOrAnotherPolicyHoldsBack(t *testing.T) {
	each(t, func(r *rig) {
		rate := policy.Rate(1, time.Hour).Per("rate")
		r.taskIn(dueq.Complete, inLane(rate, "first"))
		r.enqueue(inLane(rate, "rated"))
		holder, other := r.enqueueNew(inLane(policy.Queue(), "holder")), r.enqueueNew(inLane(policy.Limit(2), "other"))
		r.holdOpen(holder).end(dueq.RetryAfter(0, errOnPurpose))
		r.holdOpen(other)
		wantList(r.t, "lanes", describeLanes(r.longestLanes()), "rated of 1", "holder of 1")
		wantWords(r.t, r.get(holder).Reason, `task "job" "other" holds the lane, and is running`)
	})
}

func TestAHeldTasksReasonNamesWhatItWaitsFor(t *testing.T) {
	each(t, func(r *rig) {
		says := func(ref dueq.Ref, words string) {
			r.t.Helper()
			wantWords(r.t, r.get(ref).Reason, words)
			expect.Equal(r.t, "the listed Reason", r.listAll(dueq.Filter{IDPrefix: ref.ID})[0].Reason, r.get(ref).Reason)
		}
		first, second := r.enqueue(inLane(policy.Queue(), "first")), r.enqueue(inLane(policy.Queue(), "second"))
		says(second, `under queue(): task "job" "first" is first in line`)
		holder := r.holdOpen(first)
		says(second, `task "job" "first" holds the lane, and is running`)
		holder.end(errOnPurpose)
		says(second, `task "job" "first" holds the lane, and waits for its next attempt`)

		two := policy.Limit(2).Per("two")
		r.holdOpen(r.enqueue(inLane(two, "one")))
		r.holdOpen(r.enqueue(inLane(two, "two")))
		says(r.enqueue(inLane(two, "three")), `task "job" "one" and 1 more hold the lane`)

		older := r.enqueueNew(update(1))
		r.holdOpen(older)
		says(r.enqueueNew(update(2)), fmt.Sprintf("task %q %q is running", older.Type, older.ID))
	})
}

func TestCancelRunningCancelsManyHoldersInSteps(t *testing.T) {
	t.Parallel()
	const n = 1500
	r := newRig(t, redistest.Target(t), dueq.Config{})
	holders := r.enqueueN(n, inLane(policy.Limit(n), ""))
	var ran atomic.Int32
	stop := r.work(dueq.WorkerConfig{Concurrency: n}, func(ctx context.Context, a *dueq.Attempt) error {
		if a.ID != "newest" {
			ran.Add(1)
			<-ctx.Done()
		}
		return ctx.Err()
	}, "job")
	r.until("all hold the lane", func() bool { return ran.Load() == n })
	receipts := r.enqueueAll(inLane(policy.CancelRunning(), "newer"), inLane(policy.CancelRunning(), "newest"))
	r.await(receipts[1].Ref, dueq.Complete)
	r.ok(stop())
	expect.Equal(t, "canceled", r.count(dueq.Filter{State: dueq.Canceled}), n+1)
	r.wantState(holders[n-1], dueq.Canceled, dueq.CauseSuperseded)
}

func TestOneScriptCancelsOnlySomeHoldersAndNoneOfTheRestRetries(t *testing.T) {
	t.Parallel()
	const n = 600
	r := newRig(t, redistest.Target(t), dueq.Config{})
	// These attempts come from Execute, so no compensation loop is running that would cancel the
	// remaining holders.
	attempts := r.holdAllOpen(r.enqueueN(n, inLane(policy.Limit(n), ""))...)
	untold := func() []*dueq.Status {
		return slices.DeleteFunc(r.listAll(dueq.Filter{State: dueq.Running}), func(s *dueq.Status) bool { return s.Cause != "" })
	}
	r.enqueue(inLane(policy.CancelRunning(), "newcomer"))
	left := untold()
	if len(left) < n/3 || len(left) == n {
		t.Fatalf("one script has told %d of %d holders", n-len(left), n)
	}
	r.check()
	status := attempts[left[0].Ref].end(errOnPurpose)
	expect.Equal(t, "a holder that fails before it is told", status.Cause, dueq.CauseSuperseded)
	r.ok(errOf(r.Compensate(r.ctx)))
	expect.Equal(t, "holders that were never told", len(untold()), 0)
}
