package acceptance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

func (r *rig) rerunMany(f dueq.Filter, opts dueq.RerunOptions) int {
	r.t.Helper()
	n, err := r.RerunMany(r.ctx, f, opts)
	r.ok(err)
	return n
}

func (r *rig) cancelMany(f dueq.Filter) int {
	r.t.Helper()
	n, err := r.CancelMany(r.ctx, f)
	r.ok(err)
	return n
}

func (r *rig) deleteMany(f dueq.Filter) int {
	r.t.Helper()
	n, err := r.DeleteMany(r.ctx, f)
	r.ok(err)
	return n
}

// enqueueSpread registers n copies of a task, numbered, over 16 shard keys.
func (r *rig) enqueueSpread(n int, task dueq.Task) {
	r.t.Helper()
	tasks := make([]dueq.Task, n)
	for i := range tasks {
		task.ID, task.ShardKey = fmt.Sprintf("%05d", i), strconv.Itoa(i%16)
		tasks[i] = task
	}
	r.ok(errOf(r.EnqueueMany(r.ctx, tasks)))
}

func TestBulkFormsSkipTasksInTheWrongState(t *testing.T) {
	each(t, func(r *rig) {
		bystander := r.get(r.taskIn(dueq.Failed, dueq.Task{Type: "bystander"}))
		for name, c := range map[string]struct {
			call    func(dueq.Filter) int
			changed int
			want    dueq.Counts
		}{
			"rerun": {
				func(f dueq.Filter) int { return r.rerunMany(f, dueq.RerunOptions{}) },
				2, dueq.Counts{Waiting: 3, Running: 1, Complete: 1},
			},
			"rerun all": {
				func(f dueq.Filter) int { return r.rerunMany(f, dueq.RerunOptions{EvenIfComplete: true}) },
				3, dueq.Counts{Waiting: 4, Running: 1},
			},
			"cancel": {r.cancelMany, 2, dueq.Counts{Running: 1, Complete: 1, Failed: 1, Canceled: 2}},
			"delete": {r.deleteMany, 4, dueq.Counts{Running: 1}},
		} {
			for _, state := range reachableStates {
				r.taskIn(state, dueq.Task{Type: name})
			}
			expect.Equal(r.t, "changed by "+name, c.call(dueq.Filter{Type: name}), c.changed)
			expect.Equal(r.t, "changed by a second "+name, c.call(dueq.Filter{Type: name}), 0)
			got := r.statsNow().Type(name).Counts
			got.Due, got.OldestDue = 0, 0
			expect.Equal(r.t, "counts after "+name, got, c.want)
		}
		r.unchanged(bystander)
	})
}

func TestBulkFormsTakeExactlyTheTasksThatMatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{Partitions: 4})
	empty := r.keyNames()
	r.enqueueSpread(3000, dueq.Task{Type: "job"})
	for _, s := range r.listAll(dueq.Filter{IDPrefix: "0000"}) {
		err := dueq.Permanent(fmt.Errorf("error %d", s.ID[4]%2))
		r.is(errOf(r.executeWith(s.Ref, returning(err))), err)
	}
	expect.Equal(t, "rerun by error", r.rerunMany(dueq.Filter{ErrorContains: "error 1"}, dueq.RerunOptions{}), 5)
	expect.Equal(t, "canceled by prefix", r.cancelMany(dueq.Filter{IDPrefix: "01"}), 1000)
	r.nextMillisecond()
	between := time.Now()
	r.nextMillisecond()
	expect.Equal(t, "canceled", r.cancelMany(dueq.Filter{}), 1995)
	expect.Equal(t, "deleted by time", r.deleteMany(dueq.Filter{State: dueq.Canceled, EndedBefore: between}), 1000)
	expect.Equal(t, "left with the prefix", r.count(dueq.Filter{IDPrefix: "01"}), 0)
	expect.Equal(t, "rerun by time", r.rerunMany(dueq.Filter{EndedAfter: between}, dueq.RerunOptions{}), 1995)
	expect.Equal(t, "deleted", r.deleteMany(dueq.Filter{}), 2000)
	r.ok(errOf(r.Compensate(r.ctx)))
	wantList(t, "lasting keys", r.lastingKeys(), empty...)
}

func TestRerunManySpreadsDueTimesEvenlyOverAPeriod(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		n := 30
		if r.server.Real() {
			n = 1200
		}
		r.enqueueSpread(n/2, dueq.Task{Type: "a"})
		r.enqueueSpread(n/2, dueq.Task{Type: "b"})
		for _, at := range []time.Time{time.Now().Add(time.Hour).Truncate(time.Second), {}} {
			r.cancelMany(dueq.Filter{})
			before := time.Now().Truncate(time.Millisecond)
			expect.Equal(r.t, "rerun", r.rerunMany(dueq.Filter{}, dueq.RerunOptions{At: at, Over: time.Hour}), n)
			listed := r.listAll(dueq.Filter{})
			slices.SortFunc(listed, func(a, b *dueq.Status) int { return a.Due.Compare(b.Due) })
			first := listed[0].Due
			if at.IsZero() && (first.Before(before) || first.After(time.Now())) || !at.IsZero() && !first.Equal(at) {
				r.t.Errorf("with At %v, the first is due at %v", at, first)
			}
			for i, s := range listed {
				expect.Equal(r.t, "offset", s.Due.Sub(first), time.Duration(i)*time.Hour/time.Duration(n))
			}
		}
		r.refuses(errOf(r.RerunMany(r.ctx, dueq.Filter{}, dueq.RerunOptions{Over: -1})), dueq.ErrInvalid, "Over")
	})
}

func TestRerunManyTakesEachTaskOnceThoughItFailsAgain(t *testing.T) {
	t.Parallel()
	const n = 2000
	r := newRig(t, redistest.Target(t), dueq.Config{})
	r.enqueueN(n, dueq.Task{Type: "job"})
	r.cancelMany(dueq.Filter{})
	var calls atomic.Int32
	r.work(dueq.WorkerConfig{Concurrency: 100}, func(context.Context, *dueq.Attempt) error {
		calls.Add(1)
		return dueq.Permanent(errOnPurpose)
	}, "job")
	for round := range int32(2) {
		expect.Equal(t, "rerun", r.rerunMany(dueq.Filter{}, dueq.RerunOptions{}), n)
		r.awaitCount(dueq.Filter{State: dueq.Failed}, n)
		expect.Equal(t, "handler calls", calls.Load(), (round+1)*n)
	}
}

func TestBulkFormsCheckTheFilterAgainAsTheyAct(t *testing.T) {
	each(t, func(r *rig) {
		// Round n changes two tasks just before DeleteMany's nth script call.
		for round, interrupted := int32(1), true; interrupted; round++ {
			taskType := fmt.Sprint("job", round)
			var refs []dueq.Ref
			for range 3 {
				refs = append(refs, r.taskIn(dueq.Failed, dueq.Task{Type: taskType}))
			}
			w := r.worker(dueq.WorkerConfig{}, returning(dueq.Permanent(errors.New("another error"))), taskType)
			proxy := r.server.Proxy(r.t)
			replica := r.replica(proxy.URL(), dueq.Config{})
			var calls atomic.Int32
			changed := make(chan error, 1)
			proxy.Watch(func(args []string) {
				if redistest.BeginsCall(args) && calls.Add(1) == round {
					err := errors.Join(r.Rerun(r.ctx, refs[0], dueq.RerunOptions{}), r.Rerun(r.ctx, refs[1], dueq.RerunOptions{}))
					_, _ = w.Execute(r.ctx, refs[1])
					changed <- err
				}
			})
			deleted := replica.deleteMany(dueq.Filter{Type: taskType, State: dueq.Failed, ErrorContains: "on purpose"})
			if interrupted = calls.Load() >= round && receive(r.t, changed) == nil; interrupted {
				expect.Equal(r.t, "deleted", deleted, 1)
				wantList(r.t, "left", listedIDs(r.listAll(dueq.Filter{Type: taskType})), refs[0].ID, refs[1].ID)
			} else {
				expect.Equal(r.t, "deleted", deleted, 3)
				expect.Equal(r.t, "it was interrupted after it had read", round > 2, true)
			}
		}
	})
}

func TestBulkFormsThatListFirstLeaveTasksThatNoLongerMatch(t *testing.T) {
	each(t, func(r *rig) {
		for name, many := range map[string]func(context.Context, dueq.Filter) (int, error){
			"RunNowMany":       r.RunNowMany,
			"MarkCompleteMany": r.MarkCompleteMany,
			"RescheduleMany": func(ctx context.Context, f dueq.Filter) (int, error) {
				return r.RescheduleMany(ctx, f, time.Now().Add(time.Minute))
			},
		} {
			fail := func(ref dueq.Ref, err error) { r.is(errOf(r.executeWith(ref, returning(err))), err) }
			var refs [3]dueq.Ref
			for i := range refs {
				refs[i] = r.enqueue(dueq.Task{Type: name, Backoff: policy.Fixed(time.Hour)})
				fail(refs[i], errOnPurpose)
			}
			var movedOn *dueq.Status
			afterListing := dueq.WithBulkReport(r.ctx, func(int) {
				if movedOn == nil {
					r.ok(r.Delete(r.ctx, refs[0]))
					fail(refs[1], errors.New("another error"))
					movedOn = r.get(refs[1])
				}
			})
			changed, err := many(afterListing, dueq.Filter{Type: name, ErrorContains: "on purpose"})
			r.ok(err)
			expect.Equal(r.t, "changed by "+name, changed, 1)
			r.unchanged(movedOn)
		}
	})
}

func TestRescheduleManyTakesEachTaskOnceThoughItMovesOnInTheListing(t *testing.T) {
	t.Parallel()
	const n = 500
	r := newRig(t, redistest.Target(t), dueq.Config{Partitions: 4})
	r.enqueueSpread(n, dueq.Task{Type: "job"})
	changed, err := r.RescheduleMany(r.ctx, dueq.Filter{}, time.Now().Add(time.Hour))
	r.ok(err)
	expect.Equal(t, "rescheduled, and still due", [2]int{changed, r.statsNow().Due}, [2]int{n, 0})
	changed, err = r.RunNowMany(r.ctx, dueq.Filter{})
	r.ok(err)
	expect.Equal(t, "made due, and due", [2]int{changed, r.statsNow().Due}, [2]int{n, n})
	r.refuses(errOf(r.RescheduleMany(r.ctx, dueq.Filter{}, time.Time{})), dueq.ErrInvalid, "time")
}

func TestMarkCompleteManyLeavesTheDependantsThatItReleases(t *testing.T) {
	each(t, func(r *rig) {
		first := r.enqueue(dueq.Task{Type: "night", ID: "1"})
		second := r.enqueue(dueq.Task{Type: "night", ID: "2", DependsOn: dueq.Needs(first), Delay: time.Hour})
		changed, err := r.MarkCompleteMany(r.ctx, dueq.Filter{State: dueq.Waiting})
		r.ok(err)
		expect.Equal(r.t, "marked complete", changed, 1)
		expect.Equal(r.t, "the dependant", r.get(second).State, dueq.Waiting)
	})
}

func TestBulkFormsLeaveTasksThatWereRegisteredSinceTheyBegan(t *testing.T) {
	each(t, func(r *rig) {
		r.enqueueN(3, dueq.Task{Type: "job"})
		proxy := r.server.Proxy(r.t)
		replica := r.replica(proxy.URL(), dueq.Config{})
		var once sync.Once
		proxy.Watch(func(args []string) {
			if redistest.CallsAnyScript(args) {
				once.Do(func() {
					r.nextMillisecond()
					_, _ = r.Enqueue(r.ctx, dueq.Task{Type: "job", ID: "new"})
				})
			}
		})
		expect.Equal(r.t, "canceled", replica.cancelMany(dueq.Filter{}), 3)
		wantList(r.t, "waiting", listedIDs(r.listAll(dueq.Filter{State: dueq.Waiting})), "new")
	})
}

func TestCancelManyReachesRunningHandlers(t *testing.T) {
	each(t, func(r *rig) {
		r.enqueueN(10, dueq.Task{Type: "job"})
		r.work(dueq.WorkerConfig{Concurrency: 4}, func(ctx context.Context, _ *dueq.Attempt) error {
			<-ctx.Done()
			return ctx.Err()
		}, "job")
		r.awaitCount(dueq.Filter{State: dueq.Running}, 4)
		expect.Equal(r.t, "canceled", r.cancelMany(dueq.Filter{}), 10)
		r.awaitCount(dueq.Filter{State: dueq.Canceled}, 10)
	})
}

func TestCancelManyMissesNoTaskThatStartsMeanwhile(t *testing.T) {
	each(t, func(r *rig) {
		// Round n starts a worker just before CancelMany's nth script call.
		for round, interrupted := int32(1), true; interrupted; round++ {
			taskType := fmt.Sprint("job", round)
			ref := r.enqueue(dueq.Task{Type: taskType})
			h, started := r.parking()
			w := r.worker(dueq.WorkerConfig{}, h, taskType)
			proxy := r.server.Proxy(r.t)
			replica := r.replica(proxy.URL(), dueq.Config{})
			var calls atomic.Int32
			proxy.Watch(func(args []string) {
				if !redistest.BeginsCall(args) || calls.Add(1) != round {
					return
				}
				if s, err := r.Get(r.ctx, ref); err == nil && s.State == dueq.Waiting {
					r.run(w)
					<-started
				}
			})
			expect.Equal(r.t, fmt.Sprint("canceled in round ", round), replica.cancelMany(dueq.Filter{Type: taskType}), 1)
			expect.Equal(r.t, "cause", r.get(ref).Cause, dueq.CauseCanceled)
			interrupted = calls.Load() >= round
		}
	})
}
