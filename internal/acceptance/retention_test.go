package acceptance

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

const oneDay = 24 * time.Hour

// trimAfter advances miniredis's clock, and returns how many records a compensation pass then trims.
func (r *rig) trimAfter(d time.Duration) int {
	r.t.Helper()
	r.server.Advance(d)
	report, err := r.Compensate(r.ctx)
	r.ok(err)
	return report.Trimmed
}

func (r *rig) isKept(ref dueq.Ref) bool {
	r.t.Helper()
	_, err := r.Get(r.ctx, ref)
	if err != nil {
		r.is(err, dueq.ErrNotFound)
	}
	return err == nil
}

// lastingKeys returns the keys that do not expire, sorted.
func (r *rig) lastingKeys() []string {
	client := r.server.Universal(r.t)
	return slices.DeleteFunc(r.keyNames(), func(key string) bool { return client.PTTL(r.ctx, key).Val() != -1 })
}

func TestARecordIsKeptForItsRetentionFromItsEnd(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		state               dueq.State
		id                  string
		retention, ifFailed time.Duration
		kept                time.Duration
	}{
		"default":                       {dueq.Complete, "1", 0, 0, 7 * oneDay},
		"default with generated ID":     {dueq.Complete, "", 0, 0, 7 * oneDay},
		"default when canceled":         {dueq.Canceled, "1", 0, 0, 7 * oneDay},
		"short":                         {dueq.Complete, "1", time.Hour, 0, time.Hour},
		"long":                          {dueq.Canceled, "", 400 * oneDay, 0, 400 * oneDay},
		"failed with default":           {dueq.Failed, "1", 0, 0, 30 * oneDay},
		"failed with generated ID":      {dueq.Failed, "", 0, 0, 30 * oneDay},
		"failed with short":             {dueq.Failed, "1", time.Hour, 0, 30 * oneDay},
		"failed with Discard":           {dueq.Failed, "1", dueq.Discard, 0, 30 * oneDay},
		"failed with long":              {dueq.Failed, "1", 90 * oneDay, 0, 90 * oneDay},
		"FailedRetention short":         {dueq.Failed, "", 0, time.Hour, time.Hour},
		"FailedRetention long":          {dueq.Failed, "1", 0, 90 * oneDay, 90 * oneDay},
		"FailedRetention with Discard":  {dueq.Failed, "1", dueq.Discard, time.Hour, time.Hour},
		"FailedRetention with Forever":  {dueq.Failed, "1", dueq.Forever, time.Hour, time.Hour},
		"FailedRetention when complete": {dueq.Complete, "1", 0, time.Hour, 7 * oneDay},
		"FailedRetention when canceled": {dueq.Canceled, "1", time.Hour, dueq.Forever, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, redistest.Mini(t), dueq.Config{})
			empty := r.keyNames()
			task := dueq.Task{Type: "job", ID: c.id, Retention: c.retention, FailedRetention: c.ifFailed, Payload: make([]byte, 100_000)}

			// An earlier end, undone by a Rerun, does not count.
			ref := r.taskIn(dueq.Failed, task)
			r.untilReported(dueq.Tally{Failed: 1})
			r.ok(r.Rerun(r.ctx, ref, dueq.RerunOptions{}))
			expect.Equal(t, "trimmed while waiting", r.trimAfter(500*oneDay), 0)
			switch c.state {
			case dueq.Canceled:
				r.ok(r.Cancel(r.ctx, ref))
			case dueq.Failed:
				r.is(errOf(r.executeWith(ref, returning(dueq.Permanent(errOnPurpose)))), errOnPurpose)
				r.untilReported(dueq.Tally{Failed: 1})
			default:
				r.ok(errOf(r.executeWith(ref, succeed)))
				r.untilReported(dueq.Tally{Completed: 1})
			}

			task.ID = ref.ID
			expect.Equal(t, "trimmed early", r.trimAfter(c.kept-5*time.Minute), 0)
			r.is(errOf(r.Enqueue(r.ctx, task)), dueq.ErrDuplicate)
			expect.Equal(t, "trimmed", r.trimAfter(6*time.Minute), 1)
			r.server.Advance(8 * oneDay) // Activity is kept for seven.
			wantList(t, "keys", r.keyNames(), empty...)
			r.enqueue(task)
		})
	}
}

func TestForeverOutlastsEveryTrim(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), dueq.Config{})
	for _, state := range []dueq.State{dueq.Complete, dueq.Failed, dueq.Canceled} {
		r.taskIn(state, dueq.Task{Type: "job", Retention: dueq.Forever})
		r.taskIn(state, dueq.Task{Type: "job"})
	}
	expect.Equal(t, "trimmed", r.trimAfter(50*365*oneDay), 3)
	for _, s := range r.listAll(dueq.Filter{}) {
		expect.Equal(t, "retention", s.Task.Retention, dueq.Forever)
	}
	expect.Equal(t, "kept", r.count(dueq.Filter{}), 3)
}

func TestANegativeFailedRetentionIsRefused(t *testing.T) {
	t.Parallel()
	_, err := dueq.Validate([]dueq.Task{{Type: "job", FailedRetention: -time.Hour}}, dueq.Config{})
	expect.Equal(t, "invalid", errors.Is(err, dueq.ErrInvalid), true)
	wantWords(t, err.Error(), "FailedRetention")
}

func TestTasksOfOneTypeAreTrimmedEachInItsTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), dueq.Config{})
	failed := r.taskIn(dueq.Failed, dueq.Task{Type: "job"})
	marked := r.taskIn(dueq.Failed, dueq.Task{Type: "job"})
	first := r.taskIn(dueq.Complete, dueq.Task{Type: "job", ID: "first"})
	r.server.Advance(2 * oneDay)
	r.ok(r.MarkComplete(r.ctx, marked))
	r.server.Advance(2 * oneDay)
	second := r.taskIn(dueq.Canceled, dueq.Task{Type: "job", ID: "second"})

	today := 4
	for _, step := range []struct {
		day int
		ref dueq.Ref
	}{{8, first}, {10, marked}, {12, second}, {31, failed}} {
		expect.Equal(t, "trimmed", r.trimAfter(time.Duration(step.day-today)*oneDay), 1)
		expect.Equal(t, "kept "+step.ref.ID, r.isKept(step.ref), false)
		today = step.day
	}
}

func TestDiscardDropsARecordAsItEnds(t *testing.T) {
	each(t, func(r *rig) {
		empty := r.keyNames()
		task := dueq.Task{Type: "job", ID: "1", Retention: dueq.Discard, Payload: make([]byte, 100_000)}
		ref := r.enqueue(task)
		r.is(errOf(r.executeWith(ref, failOnPurpose)), errOnPurpose)
		r.is(errOf(r.Enqueue(r.ctx, task)), dueq.ErrDuplicate)
		s, err := r.executeWith(ref, func(ctx context.Context, a *dueq.Attempt) error {
			return errors.Join(a.Checkpoint(ctx, task.Payload), a.SetProgress(ctx, 1, 1), a.SetResult("done"))
		})
		r.ok(err)
		expect.Equal(r.t, "state", s.State, dueq.Complete)
		r.ok(s.DecodeResult(new(string)))
		expect.Equal(r.t, "kept when complete", r.isKept(ref), false)
		expect.Equal(r.t, "kept when canceled", r.isKept(r.taskIn(dueq.Canceled, task)), false)
		expect.Equal(r.t, "kept when failed", r.isKept(r.taskIn(dueq.Failed, task)), true)
		r.ok(r.MarkComplete(r.ctx, ref))
		expect.Equal(r.t, "kept when marked", r.isKept(ref), false)
		r.ok(errOf(r.Compensate(r.ctx)))
		wantList(r.t, "lasting keys", r.lastingKeys(), empty...)
	})
}

func TestFailedRetentionOfDiscardOrForever(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), dueq.Config{})
	kept := r.taskIn(dueq.Failed, dueq.Task{Type: "job", Retention: dueq.Discard, FailedRetention: dueq.Forever})
	expect.Equal(t, "trimmed", r.trimAfter(50*365*oneDay), 0)
	expect.Equal(t, "setting", r.get(kept).Task.FailedRetention, dueq.Forever)
	r.ok(r.MarkComplete(r.ctx, kept))
	expect.Equal(t, "kept when marked", r.isKept(kept), false)

	ref := r.enqueue(dueq.Task{Type: "job", FailedRetention: dueq.Discard})
	expect.Equal(t, "setting", r.get(ref).Task.FailedRetention, dueq.Discard)
	s, err := r.executeWith(ref, returning(dueq.Permanent(errOnPurpose)))
	r.is(err, errOnPurpose)
	expect.Equal(t, "state", s.State, dueq.Failed)
	expect.Equal(t, "kept when failed", r.isKept(ref), false)
	r.leavesNothing()
}

func TestAWorkerTrimsByFailedRetention(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		for _, task := range []dueq.Task{{}, {Policy: policy.Queue()}, {Mode: dueq.Update("key")}, {Mode: dueq.Merge(time.Millisecond)}} {
			for i, retention := range []time.Duration{dueq.Discard, 20 * time.Millisecond} {
				task.Type, task.ShardKey, task.MaxAttempts, task.FailedRetention = "job", strconv.Itoa(i), 1, retention
				r.enqueue(task)
			}
		}
		stop := r.work(dueq.WorkerConfig{}, failOnPurpose, "job")
		r.awaitCount(dueq.Filter{}, 0)
		r.ok(stop())
		r.leavesNothing()
	})
}

func TestAFailedRetentionWaitsForTheNextTickToAsk(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := r.setSchedule(dueq.Schedule{Name: "chain", Cron: "@hourly", Tasks: []dueq.Task{{
			Type: "job", FailedRetention: time.Minute,
			DependsOn: []dueq.Dependency{{Type: "job", PreviousTick: true, AnyOutcome: true}},
		}}})
		r.firesAt(hourTick(1), 1)
		first := s.Ref("job", hourTick(1))
		r.is(errOf(r.executeWith(first, returning(dueq.Permanent(errOnPurpose)))), errOnPurpose)
		expect.Equal(r.t, "trimmed before the next tick", r.trimAfter(30*time.Minute), 0)
		r.firesAt(hourTick(2), 1)
		r.tickIs(s, "job", hourTick(2), dueq.Waiting)
		expect.Equal(r.t, "kept after it", r.isKept(first), false)
	})
}

func TestADamagedTaskIsNotDiscarded(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", FailedRetention: dueq.Discard})
		raw := r.rawData()
		page := raw.keys("records:*")[0]
		r.ok(raw.rdb.HSet(r.ctx, page, raw.rdb.HKeys(r.ctx, page).Val()[0], "garbage").Err())
		r.is(r.Cancel(r.ctx, ref), dueq.ErrWrongState)
		r.wantState(ref, dueq.Failed, dueq.CauseDamaged)
	})
}

func TestAWorkerWithoutHandlersTrims(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		r.enqueueSpread(40, dueq.Task{Type: "job", Retention: 50 * time.Millisecond})
		r.work(dueq.WorkerConfig{}, nil)
		r.cancelMany(dueq.Filter{})
		r.awaitCount(dueq.Filter{}, 0)
	})
}

func TestOnlyTheNewestTenThousandGeneratedIDsOutliveTheirFirstMinute(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	const newest = 10_000
	r := newRig(t, redistest.Mini(t), dueq.Config{Partitions: 8})
	needed := r.neededInEveryWay("job")
	spared := []dueq.Ref{
		r.taskIn(dueq.Complete, dueq.Task{Type: "job", ID: "chosen"}),
		r.taskIn(dueq.Complete, dueq.Task{Type: "job", Retention: 7 * oneDay}),
		r.taskIn(dueq.Failed, dueq.Task{Type: "job"}),
		r.taskIn(dueq.Complete, dueq.Task{Type: "other"}),
	}
	oldest := r.taskIn(dueq.Complete, dueq.Task{Type: "job"})
	r.ok(errOf(r.EnqueueMany(r.ctx, slices.Repeat([]dueq.Task{{Type: "job"}}, newest))))
	r.cancelMany(dueq.Filter{Type: "job", State: dueq.Waiting})

	expect.Equal(t, "trimmed", r.trimAfter(2*time.Minute), 1)
	expect.Equal(t, "kept the oldest", r.isKept(oldest), false)
	for _, ref := range append(spared, needed...) {
		expect.Equal(t, "kept "+ref.ID, r.isKept(ref), true)
	}
	expect.Equal(t, "kept", r.count(dueq.Filter{State: dueq.Canceled}), newest)
}

// neededInEveryWay completes tasks with generated IDs, each of which has a dependant that stays Blocked. The
// dependants are registered before or after their target ends, in the same partition or in another.
func (r *rig) neededInEveryWay(taskType string) (needed []dueq.Ref) {
	r.t.Helper()
	need := func(dependantType string, ref dueq.Ref) {
		r.enqueue(dueq.Task{Type: dependantType, DependsOn: dueq.Needs(ref, dueq.Ref{Type: "never", ID: "1"})})
		needed = append(needed, ref)
	}
	for _, dependantType := range []string{taskType, upstream.Type, downstream.Type} {
		need(dependantType, r.taskIn(dueq.Complete, dueq.Task{Type: taskType}))

		ref := r.enqueue(dueq.Task{Type: taskType})
		need(dependantType, ref)
		r.executeToCompletion(ref)
	}

	// An Update replaces its task's settings.
	task := dueq.Task{Type: taskType, Mode: dueq.Update("key")}
	updated := r.enqueue(task)
	need(downstream.Type, updated)
	r.enqueueJoining(updated, dueq.Updated, task)
	r.executeToCompletion(updated)

	// A tick's ID counts as generated, and can be named before the tick.
	tick := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	s := r.setSchedule(dueq.Schedule{Name: "rare", Cron: "0 0 0 1 1 * 2020,2090", Tasks: []dueq.Task{{Type: taskType}}})
	step := s.Ref(taskType, tick)
	need(downstream.Type, step)
	r.ok(r.FireSchedule(r.ctx, s.Name, tick))
	r.executeToCompletion(step)
	return needed
}

func TestATaskThatAnotherDependsOnIsKeptForSevenDays(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), dueq.Config{Partitions: 8})
	needed := r.neededInEveryWay("job")
	expect.Equal(t, "trimmed early", r.trimAfter(7*oneDay-5*time.Minute), 0)
	expect.Equal(t, "trimmed", r.trimAfter(6*time.Minute), len(needed))
}

func TestNoGeneratedIDGoesInItsFirstMinute(t *testing.T) {
	t.Parallel()
	const n = 10_100
	r := newRig(t, redistest.Target(t), dueq.Config{})
	r.ok(errOf(r.EnqueueMany(r.ctx, slices.Repeat([]dueq.Task{{Type: "job"}}, n))))
	began := time.Now()
	r.cancelMany(dueq.Filter{})
	r.ok(errOf(r.Compensate(r.ctx)))
	if kept := r.count(dueq.Filter{}); kept != n && time.Since(began) < time.Minute {
		t.Errorf("kept %d of %d", kept, n)
	}
}
