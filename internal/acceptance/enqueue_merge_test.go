package acceptance

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

// hookURL is only ever stored: no handler in these tests calls it.
const hookURL = "http://127.0.0.1/hook"

// enqueueNew registers a task, and checks that the outcome is Created.
func (r *rig) enqueueNew(task dueq.Task) dueq.Ref {
	r.t.Helper()
	receipt, err := r.Enqueue(r.ctx, task)
	r.ok(err)
	expect.Equal(r.t, "outcome", receipt.Outcome, dueq.Created)
	return receipt.Ref
}

// enqueueJoining registers a task, and checks that it merges into the task ref or updates it.
func (r *rig) enqueueJoining(ref dueq.Ref, how dueq.Outcome, task dueq.Task) {
	r.t.Helper()
	receipt, err := r.Enqueue(r.ctx, task)
	r.ok(err)
	expect.Equal(r.t, "receipt", receipt, dueq.Receipt{Ref: ref, Outcome: how})
}

func (r *rig) enqueueAll(tasks ...dueq.Task) []dueq.Receipt {
	r.t.Helper()
	receipts, err := r.EnqueueMany(r.ctx, tasks)
	r.ok(err)
	return receipts
}

// wantState checks a task's state and cause.
func (r *rig) wantState(ref dueq.Ref, state dueq.State, cause dueq.Cause) *dueq.Status {
	r.t.Helper()
	status := r.get(ref)
	if status.State != state || status.Cause != cause {
		r.t.Fatalf("task %s is %v (%s), want %v (%s)", ref.ID, status.State, status.Cause, state, cause)
	}
	return status
}

// dueAfter checks a task's due time, which Redis rounds up by a millisecond.
func dueAfter(t testing.TB, status *dueq.Status, from time.Time, want time.Duration) {
	t.Helper()
	if got := status.Due.Sub(from); got < want || got > want+time.Millisecond {
		t.Fatalf("task %s is due after %v, want %v", status.ID, got, want)
	}
}

func withPayload(task dueq.Task, payload any) dueq.Task {
	task.Payload = payload
	return task
}

func payloadsOf[T any](r *rig, from interface{ DecodeAll(any) error }) (all []T) {
	r.t.Helper()
	r.ok(from.DecodeAll(&all))
	return all
}

func TestModeRoundTripsThroughText(t *testing.T) {
	t.Parallel()
	for want, mode := range map[string]dueq.Mode{
		"":                          {},
		"merge(0s)":                 dueq.Merge(0),
		"merge(1h)":                 dueq.Merge(time.Hour),
		`mergeby(" A,\").b",1.5ms)`: dueq.MergeBy(` A,").b`, 1500*time.Microsecond),
		`update("ünï")`:             dueq.Update("ünï"),
		`update("k").within(1m)`:    dueq.Update("k").Within(time.Minute),
	} {
		text, err := mode.MarshalText()
		back := dueq.Update("other").Within(1)
		if err != nil || string(text) != want || back.UnmarshalText(text) != nil || back != mode {
			t.Errorf("%s is written as %q (%v) and read as %v", want, text, err, back)
		}
	}
	var mode dueq.Mode
	want := dueq.Update("Key").Within(time.Minute)
	if err := mode.UnmarshalText([]byte(" UPDATE( Key ) . Within(1M) ")); err != nil || mode != want {
		t.Errorf("got %v, %v; want %v", mode, err, want)
	}
	for _, text := range []string{
		"merge", "merge()", "merge(5)", "merge(-1s)", "merge(1s).within(1s)", "mergeby(1s)", `mergeby("",1s)`, "update()",
		"within(1s)", "update(a).update(b)", "update(a).within(1s).within(2s)", "replace(a)",
	} {
		if err := mode.UnmarshalText([]byte(text)); err == nil || mode != want {
			t.Errorf("%q is read as %v, %v", text, mode, err)
		}
	}
	if _, err := dueq.Update("").MarshalText(); err == nil {
		t.Error("a Mode without its key is written")
	}
}

func TestInvalidCombinationsAreRefusedByName(t *testing.T) {
	each(t, func(r *rig) {
		long, before := strings.Repeat("k", 513), r.lastingKeys()
		for _, c := range []struct {
			task  dueq.Task
			want  error
			words string
		}{
			{dueq.Task{ID: "a", Mode: dueq.Merge(0)}, dueq.ErrInvalid, "ID Mode"},
			{dueq.Task{ID: "a", Mode: dueq.MergeBy("k", 0)}, dueq.ErrInvalid, "ID Mode"},
			{dueq.Task{ID: "a", Mode: dueq.Update("k")}, dueq.ErrInvalid, "ID Mode"},
			{dueq.Task{Delay: 1, Mode: dueq.Merge(1)}, dueq.ErrInvalid, "Delay Mode"},
			{dueq.Task{Delay: 1, Mode: dueq.MergeBy("k", 1)}, dueq.ErrInvalid, "Delay Mode"},
			{dueq.Task{Delay: 1, RunAt: time.Now(), Mode: dueq.Update("k")}, dueq.ErrInvalid, "Delay RunAt"},
			{dueq.Task{Mode: dueq.Merge(1).Within(1)}, dueq.ErrInvalid, "Mode Within Update"},
			{dueq.Task{Mode: dueq.Mode{}.Within(1)}, dueq.ErrInvalid, "Mode Within Update"},
			{dueq.Task{Mode: dueq.Update("k").Within(-1)}, dueq.ErrInvalid, "Mode Within negative"},
			{dueq.Task{Mode: dueq.Merge(-1)}, dueq.ErrInvalid, "Mode window negative"},
			{dueq.Task{Mode: dueq.MergeBy("", 1)}, dueq.ErrInvalid, "Mode key empty"},
			{dueq.Task{Mode: dueq.Update("a\nb")}, dueq.ErrInvalid, "Mode key control"},
			{dueq.Task{Mode: dueq.Update(long)}, dueq.ErrTooLarge, "Mode key 512"},
			{dueq.Task{Policy: policy.Queue().Per(long)}, dueq.ErrTooLarge, "Policy key 512"},
			{dueq.Task{Policy: policy.Queue().Per("\xff")}, dueq.ErrInvalid, "Policy key UTF-8"},
			{dueq.Task{Policy: policy.Limit(0)}, dueq.ErrInvalid, "Policy Limit"},
			{dueq.Task{Policy: policy.Parallel().Per("k")}, dueq.ErrInvalid, "Policy Per Parallel"},
			{dueq.Task{Policy: policy.CancelRunning().Rate(1, 1)}, dueq.ErrInvalid, "Policy Rate CancelRunning"},
			{dueq.Task{Executor: long[:129]}, dueq.ErrTooLarge, "Executor 128"},
			{dueq.Task{Executor: "a\x1fb"}, dueq.ErrInvalid, "Executor control"},
			{dueq.Task{IgnoreAfter: -1}, dueq.ErrInvalid, "IgnoreAfter negative"},
			{dueq.Task{URL: hookURL, Payload: func() {}}, dueq.ErrInvalid, "Payload URL"},
			{dueq.Task{URL: hookURL, Payload: json.RawMessage("\"\xff\"")}, dueq.ErrInvalid, "Payload URL UTF-8"},
			{dueq.Task{URL: hookURL, Payload: nestedPayload(101)}, dueq.ErrInvalid, "Payload"},
			{dueq.Task{URL: hookURL, Payload: strings.Repeat("x", 1<<20)}, dueq.ErrTooLarge, "Payload"},
			{dueq.Task{URL: hookURL, Headers: map[string]string{"a b": ""}}, dueq.ErrInvalid, "Headers URL"},
			{dueq.Task{URL: hookURL, Headers: map[string]string{"a": "b\r\nc"}}, dueq.ErrInvalid, "Headers URL"},
			{dueq.Task{URL: hookURL, Headers: map[string]string{"Idempotency-KEY": ""}}, dueq.ErrInvalid, "Headers URL"},
		} {
			c.task.Type = "job"
			r.refuses(errOf(r.Enqueue(r.ctx, c.task)), c.want, strings.Fields(c.words)...)
			r.is(errOf(r.EnqueueMany(r.ctx, []dueq.Task{{Type: "job"}, c.task})), c.want)
		}
		for field, other := range map[string]dueq.Task{
			"Executor": {Type: "job", ID: "a", Executor: "eu"}, "URL": {Type: "job", ID: "a", URL: hookURL},
		} {
			r.refuses(errOf(r.EnqueueMany(r.ctx, []dueq.Task{{Type: "job", ID: "a"}, other})), dueq.ErrInvalid, "ID", field)
		}
		wantList(r.t, "keys", r.lastingKeys(), before...)
	})
}

func TestRegistrationsAreTheSameOnlyIfAllOfTheirIdentityAgrees(t *testing.T) {
	each(t, func(r *rig) {
		for mode, how := range map[dueq.Mode]dueq.Outcome{
			dueq.Merge(time.Hour): dueq.Merged, dueq.MergeBy("k", time.Hour): dueq.Merged, dueq.MergeBy("K", time.Hour): dueq.Merged,
			dueq.Update("k"): dueq.Updated, dueq.Update("K"): dueq.Updated,
		} {
			for _, task := range []dueq.Task{
				{Type: "job"}, {Type: "other"}, {Type: "job", ShardKey: "x"}, {Type: "job", Executor: "x"},
				{Type: "job", URL: hookURL}, {Type: "job", URL: hookURL + "2"},
				{Type: "job", Policy: policy.Queue()}, {Type: "job", Policy: policy.Queue().Per("x")},
			} {
				task.Mode = mode
				ref := r.enqueueNew(task)
				task.Priority, task.MaxAttempts, task.Headers = 1, 3, map[string]string{"a": "b"}
				r.enqueueJoining(ref, how, task)
				expect.Equal(r.t, "stored mode", r.get(ref).Task.Mode, mode)
			}
		}
	})
}

func TestMergeGoesByContentAndKeepsTheFirstSettings(t *testing.T) {
	type pair struct {
		B int8   `json:"b"`
		A uint64 `json:"a"`
	}
	each(t, func(r *rig) {
		for _, url := range []string{"", hookURL} {
			task := dueq.Task{Type: "job", URL: url, Mode: dueq.Merge(time.Hour), MaxAttempts: 3}
			ref := r.enqueueNew(withPayload(task, pair{2, 1}))
			first := r.wantState(ref, dueq.Waiting, dueq.CauseScheduled)
			dueAfter(r.t, first, first.CreatedAt, time.Hour)

			task.Mode, task.MaxAttempts, task.Priority = dueq.Merge(0), 9, 2
			for _, same := range []any{map[string]int64{"a": 1, "b": 2}, &pair{2, 1}, json.RawMessage(`{ "b":2, "a":1 }`)} {
				r.enqueueJoining(ref, dueq.Merged, withPayload(task, same))
			}
			r.unchanged(first)

			large := strings.Repeat("x", 100_000)
			for _, other := range []any{pair{1, 2}, nil, "", 0, "0", []int{1, 2}, []int{2, 1}, 1 << 53, 1<<53 + 1, large, large + "y"} {
				r.enqueueJoining(r.enqueueNew(withPayload(task, other)), dueq.Merged, withPayload(task, other))
			}
		}
	})
}

// An HTTP endpoint receives every digit, so no two of these numbers are the same registration.
func TestMergeTellsApartNumbersThatOnlyJSONCanHold(t *testing.T) {
	each(t, func(r *rig) {
		task := dueq.Task{Type: "job", URL: hookURL, Mode: dueq.Merge(time.Hour)}
		for _, number := range []json.Number{"100000000000000000000001", "100000000000000000000002", "0.1", "0.10000000000000000001", "1e999"} {
			text, err := r.get(r.enqueueNew(withPayload(task, number))).PayloadJSON()
			r.ok(err)
			expect.Equal(r.t, "payload", string(text), string(number))
		}
	})
}

func TestRunAtIsPartOfAMergeKeyAndOnlyDelays(t *testing.T) {
	each(t, func(r *rig) {
		later, past := time.Now().Add(oneDay).Truncate(time.Second), time.Now().Add(-oneDay)
		for mode, window := range map[dueq.Mode]time.Duration{dueq.Merge(time.Hour): time.Hour, dueq.MergeBy("k", 0): 0} {
			r.enqueueNew(dueq.Task{Type: "job", Mode: mode})
			ref := r.enqueueNew(dueq.Task{Type: "job", Mode: mode, RunAt: later})
			r.enqueueJoining(ref, dueq.Merged, dueq.Task{Type: "job", Mode: mode, RunAt: later.In(time.FixedZone("east", 3600))})
			dueAfter(r.t, r.get(ref), later, 0)

			early := r.get(r.enqueueNew(dueq.Task{Type: "job", Mode: mode, RunAt: past}))
			dueAfter(r.t, early, early.CreatedAt, window)
		}
	})
}

func TestMergingEndsWhenTheTaskStartsOrEnds(t *testing.T) {
	each(t, func(r *rig) {
		for _, mode := range []dueq.Mode{dueq.Merge(time.Hour), dueq.MergeBy("k", time.Hour)} {
			task := dueq.Task{Type: "job", Mode: mode, Payload: "same", Backoff: policy.Fixed(time.Hour)}
			ref := r.enqueueNew(task)
			for _, outcome := range []error{nil, errOnPurpose, dueq.Snooze(time.Hour), dueq.Permanent(errOnPurpose)} {
				r.ok(r.Reschedule(r.ctx, ref, time.Now().Add(-time.Hour)))
				r.enqueueJoining(ref, dueq.Merged, task)
				running := r.holdOpen(ref)
				ref = r.enqueueNew(task)
				running.end(outcome)
				r.enqueueJoining(ref, dueq.Merged, task)
			}
			for _, end := range []func(context.Context, dueq.Ref) error{r.Cancel, r.MarkComplete, r.Delete} {
				r.ok(end(r.ctx, ref))
				ref = r.enqueueNew(task)
			}

			r.ok(r.Cancel(r.ctx, ref))
			successor := r.enqueueNew(task)
			r.ok(r.Rerun(r.ctx, ref, dueq.RerunOptions{}))
			r.holdOpen(ref).end(nil)
			r.enqueueJoining(successor, dueq.Merged, task)
		}
	})
}

func TestNothingMergesIntoATaskThatIsPastItsIgnoreAfter(t *testing.T) {
	each(t, func(r *rig) {
		task := dueq.Task{Type: "job", Mode: dueq.MergeBy("k", time.Hour), IgnoreAfter: time.Minute}
		stale := r.enqueueNew(withPayload(task, 1))
		r.ok(r.Reschedule(r.ctx, stale, time.Now().Add(-time.Hour)))
		fresh := r.enqueueNew(withPayload(task, 2))
		r.compensateOnce()
		r.wantState(stale, dueq.Ignored, dueq.CauseExpired)
		r.wantState(fresh, dueq.Waiting, dueq.CauseScheduled)
	})
}

func TestMergeByCollectsDistinctPayloadsInOrder(t *testing.T) {
	each(t, func(r *rig) {
		large := strings.Repeat("x", 50_000)
		for _, url := range []string{"", hookURL} {
			for _, first := range []string{"c", large + "c"} {
				task := dueq.Task{Type: "job", URL: url, Mode: dueq.MergeBy("k", time.Hour), Headers: map[string]string{"a": "b"}}
				ref := r.enqueueNew(withPayload(task, first))
				r.enqueueJoining(ref, dueq.Merged, withPayload(task, first))
				var only string
				r.ok(r.get(ref).DecodePayload(&only))
				expect.Equal(r.t, "the only payload", only, first)

				r.enqueueJoining(ref, dueq.Merged, withPayload(task, "a"))
				for _, receipt := range r.enqueueAll(withPayload(task, large), withPayload(task, "a"), withPayload(task, ""), withPayload(task, large)) {
					expect.Equal(r.t, "receipt", receipt, dueq.Receipt{Ref: ref, Outcome: dueq.Merged})
				}
				want := []string{first, "a", large, ""}
				wantList(r.t, "payloads in the Status", payloadsOf[string](r, r.get(ref)), want...)
				r.holdOpen(ref).end(errOnPurpose)

				retry := r.holdOpen(ref)
				wantList(r.t, "payloads of a retry", payloadsOf[string](r, retry), want...)
				text, err := retry.PayloadJSON()
				r.ok(err)
				expect.Equal(r.t, "JSON", string(text), `["`+strings.Join(want, `","`)+`"]`)
				r.refuses(retry.Decode(&only), dueq.ErrInvalid, "4 payloads", "DecodeAll")
				r.is(retry.DecodeAll(&only), dueq.ErrInvalid)
				expect.Equal(r.t, "cause", retry.end(retry.DecodeAll(new([]int))).Cause, dueq.CausePermanent)
			}
		}
	})
}

func TestMergeByFallsDueAtAThousandPayloads(t *testing.T) {
	each(t, func(r *rig) {
		tasks, want := make([]dueq.Task, 1000), make([]int, 1000)
		for i := range tasks {
			tasks[i], want[i] = dueq.Task{Type: "job", Mode: dueq.MergeBy("k", time.Hour), Payload: i}, i
		}
		ref := r.enqueueAll(tasks[:999]...)[0].Ref
		r.enqueueJoining(ref, dueq.Merged, tasks[0])
		r.wantState(ref, dueq.Waiting, dueq.CauseScheduled)

		receipts := r.enqueueAll(tasks[999], tasks[0], tasks[1])
		next := receipts[1].Ref
		wantList(r.t, "receipts", receipts,
			dueq.Receipt{Ref: ref, Outcome: dueq.Merged}, dueq.Receipt{Ref: next, Outcome: dueq.Created}, dueq.Receipt{Ref: next, Outcome: dueq.Merged})
		wantList(r.t, "payloads", payloadsOf[int](r, r.wantState(ref, dueq.Waiting, dueq.CauseDue)), want...)
		wantList(r.t, "the next task's", payloadsOf[int](r, r.wantState(next, dueq.Waiting, dueq.CauseScheduled)), 0, 1)
	})
}

func TestMergeByFallsDueAtTheSizeLimitButNotBeforeItsRunAt(t *testing.T) {
	eachWith(t, dueq.Config{MaxValueBytes: 10_000}, func(r *rig) {
		a, b, c, whole := strings.Repeat("a", 4000), strings.Repeat("b", 4000), strings.Repeat("c", 4000), strings.Repeat("d", 10_000)
		for runAt, cause := range map[time.Time]dueq.Cause{{}: dueq.CauseDue, time.Now().Add(time.Hour): dueq.CauseScheduled} {
			var tasks []dueq.Task
			for _, payload := range []string{a, b, a, c, whole, a} {
				tasks = append(tasks, dueq.Task{Type: "job", Mode: dueq.MergeBy("k", oneDay), RunAt: runAt, Payload: payload})
			}
			receipts := r.enqueueAll(tasks...)
			for i, want := range map[int][]string{0: {a, b}, 3: {c}, 4: {whole}} {
				full := r.wantState(receipts[i].Ref, dueq.Waiting, cause)
				wantList(r.t, "payloads", payloadsOf[string](r, full), want...)
				expect.Equal(r.t, "due before its window is over", full.Due.Sub(full.CreatedAt) < oneDay, true)
			}
			wantList(r.t, "payloads", payloadsOf[string](r, r.wantState(receipts[5].Ref, dueq.Waiting, dueq.CauseScheduled)), a)
		}
	})
}

func TestMergeByLosesAndRepeatsNothingWhileWorkersRun(t *testing.T) {
	each(t, func(r *rig) {
		const producers, share = 4, 50
		changes := dueq.Define[int](dueq.Task{Type: "job"}, func(n int, t *dueq.Task) { t.Mode = dueq.MergeBy(fmt.Sprint(n%3), time.Millisecond) })
		seen := make(chan int, 2*producers*share)
		for range 3 {
			w := r.worker(dueq.WorkerConfig{}, nil)
			changes.HandleMerged(w, func(_ context.Context, _ *dueq.Attempt, all []int) error {
				for _, n := range all {
					seen <- n
				}
				return nil
			})
			r.run(w)
		}
		var wg sync.WaitGroup
		for p := range producers {
			wg.Go(func() {
				for i := range share {
					if _, err := r.Enqueue(r.ctx, changes.Task("", p*share+i)); err != nil {
						r.t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		var got []int
		for range producers * share {
			got = append(got, receive(r.t, seen))
		}
		slices.Sort(got)
		expect.Equal(r.t, "distinct payloads", len(slices.Compact(got)), producers*share)
	})
}
