package acceptance

import (
	"context"
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

// returningName returns a handler that sets a name as its result.
func returningName(name string) dueq.Handler {
	return func(_ context.Context, a *dueq.Attempt) error { return a.SetResult(name) }
}

func (r *rig) wantHandledBy(ref dueq.Ref, want string) {
	r.t.Helper()
	var got string
	r.ok(r.await(ref, dueq.Complete).DecodeResult(&got))
	expect.Equal(r.t, "the handler", got, want)
}

func TestATaskGoesOnlyToWorkersWithItsExecutor(t *testing.T) {
	each(t, func(r *rig) {
		orphan := r.enqueue(dueq.Task{Type: "job", Executor: "EU"})
		executors := []string{"", "eu", "eu:{west} 1"}
		for _, executor := range executors {
			r.work(dueq.WorkerConfig{Executor: executor}, func(ctx context.Context, a *dueq.Attempt) error {
				if a.Number == 1 {
					return errOnPurpose
				}
				return returningName(executor)(ctx, a)
			}, "job")
		}
		for _, executor := range executors {
			ref := r.enqueue(dueq.Task{Type: "job", Executor: executor, Backoff: promptBackoff})
			r.wantHandledBy(ref, executor)
			expect.Equal(r.t, "stored executor", r.get(ref).Task.Executor, executor)
		}
		r.refuses(errOf(r.executeWith(orphan, succeed)), dueq.ErrInvalid, "Executor")
		expect.Equal(r.t, "attempts", r.wantState(orphan, dueq.Waiting, dueq.CauseDue).Attempts, 0)
		r.ok(errOf(r.worker(dueq.WorkerConfig{Executor: "EU"}, succeed, "job").Execute(r.ctx, orphan)))
	})
}

func TestScopesAndFiltersSelectByExecutor(t *testing.T) {
	each(t, func(r *rig) {
		r.ok(r.Pause(r.ctx, dueq.Scope{Executor: "eu"}))
		r.ok(r.Pause(r.ctx, dueq.Scope{Type: "job", Executor: "us"}))
		for _, executor := range []string{"", "eu", "us"} {
			w := r.worker(dueq.WorkerConfig{Executor: executor}, succeed, "job", "other")
			w.HandleURLs(succeed)
			r.run(w)
		}
		var paused []dueq.Ref
		for _, task := range []dueq.Task{
			{Type: "job", ID: "a", Executor: "eu", Policy: policy.Queue()}, {Type: "job", ID: "b", Executor: "eu", Policy: policy.Queue()},
			{Type: "other", ID: "c", Executor: "eu", URL: hookURL}, {Type: "job", ID: "d", Executor: "us"},
		} {
			paused = append(paused, r.enqueue(task))
		}
		r.await(r.enqueue(dueq.Task{Type: "job", Policy: policy.Queue()}), dueq.Complete)
		r.await(r.enqueue(dueq.Task{Type: "other", Executor: "us"}), dueq.Complete)
		for _, ref := range paused {
			r.wantState(ref, dueq.Waiting, dueq.CausePaused)
		}

		wantList(r.t, "listed", listedIDs(r.listAll(dueq.Filter{Executor: "eu"})), "a", "b", "c")
		expect.Equal(r.t, "counted", r.count(dueq.Filter{Executor: "us"}), 2)
		expect.Equal(r.t, "canceled", r.cancelMany(dueq.Filter{Type: "job", Executor: "eu"}), 2)
		r.ok(r.Resume(r.ctx, dueq.Scope{Executor: "eu"}))
		r.await(paused[2], dueq.Complete)
		r.wantState(paused[3], dueq.Waiting, dueq.CausePaused)
		r.ok(r.Resume(r.ctx, dueq.Scope{Executor: "us"}))
		r.await(paused[3], dueq.Complete)
	})
}

func TestStatsCountNoTaskOfAPausedExecutorAsDue(t *testing.T) {
	each(t, func(r *rig) {
		r.enqueueAll(dueq.Task{Type: "job"}, dueq.Task{Type: "job", Executor: "eu"})
		r.ok(r.Pause(r.ctx, dueq.Scope{Executor: "eu"}))
		expect.Equal(r.t, "due", r.statsNow().Due, 1)
	})
}

func TestATaskWithAURLGoesOnlyToHandleURLs(t *testing.T) {
	each(t, func(r *rig) {
		hook := r.enqueue(dueq.Task{Type: "job", URL: hookURL})
		r.work(dueq.WorkerConfig{}, returningName("type"), "job")
		r.wantHandledBy(r.enqueue(dueq.Task{Type: "job"}), "type")
		r.is(errOf(r.executeWith(hook, succeed)), dueq.ErrInvalid)
		expect.Equal(r.t, "stored URL", r.wantState(hook, dueq.Waiting, dueq.CauseDue).Task.URL, hookURL)

		plain := r.enqueue(dueq.Task{Type: "unhandled", Executor: "gateway"})
		w := r.worker(dueq.WorkerConfig{Executor: "gateway"}, returningName("type"), "job")
		w.HandleURLs(func(_ context.Context, a *dueq.Attempt) error { return a.SetResult(a.URL) })
		r.run(w)
		r.wantHandledBy(hook, hookURL)
		r.wantHandledBy(r.enqueue(dueq.Task{Type: "unhandled", Executor: "eu", URL: hookURL + "?a=b"}), hookURL+"?a=b")
		r.wantState(plain, dueq.Waiting, dueq.CauseDue)
		r.is(errOf(w.Execute(r.ctx, plain)), dueq.ErrInvalid)
	})
}

func TestAURLsPayloadIsTheJSONOfItsRegistration(t *testing.T) {
	type event struct {
		Z    int64     `json:"z,string"`
		A    int64     `json:"a"`
		Data []byte    `json:"data"`
		At   time.Time `json:"at"`
	}
	each(t, func(r *rig) {
		sent := event{1, math.MaxInt64, []byte{0, 255}, time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)}
		for _, payload := range []any{
			sent, nil, []int{}, "<é>", nestedPayload(100), `\"` + strings.Repeat("[", 200),
			json.RawMessage(`{"b":1.50,"a":1e2}`), strings.Repeat("x", 1<<20-2),
		} {
			want, err := json.Marshal(payload)
			r.ok(err)
			got, err := r.holdOpen(r.enqueue(dueq.Task{Type: "job", URL: hookURL, Payload: payload})).PayloadJSON()
			r.ok(err)
			expect.Equal(r.t, "JSON", string(got), string(want))
		}
		var got event
		r.ok(r.get(r.enqueue(dueq.Task{Type: "job", URL: hookURL, Payload: sent})).DecodePayload(&got))
		if got.Z != sent.Z || got.A != sent.A || string(got.Data) != string(sent.Data) || !got.At.Equal(sent.At) {
			r.t.Errorf("decoded %+v, want %+v", got, sent)
		}
	})
}

func TestAMalformedURLIsRefusedAndNotRepeated(t *testing.T) {
	each(t, func(r *rig) {
		for _, url := range []string{
			"secret", "/secret", "ftp://127.0.0.1/secret", "http:///secret", "http:secret", "http://:80/secret", "http://[::1/secret",
			"http://u:secret@127.0.0.1/", "http://127.0.0.1:0/secret", "http://127.0.0.1:65536/secret",
			"http://127.0.0.1/a secret", "http://127.0.0.1/secret\n", "http://127.0.0.1/%secret", "http://127.0.0.1/\xffsecret",
		} {
			err := errOf(r.Enqueue(r.ctx, dueq.Task{Type: "job", URL: url}))
			r.refuses(err, dueq.ErrInvalid, "URL")
			expect.Equal(r.t, "the error repeats "+url, strings.Contains(err.Error(), "secret"), false)
		}
		r.refuses(errOf(r.Enqueue(r.ctx, dueq.Task{Type: "job", URL: hookURL + strings.Repeat("x", 2048)})), dueq.ErrTooLarge, "URL")
		r.enqueue(dueq.Task{Type: "job", URL: "HTTPS://[::1]:8443/a%20b?c=d", Headers: map[string]string{"Authorization": "a\tb é"}})
	})
}

func TestATaskThatIsLateIsIgnoredByWhoeverFindsIt(t *testing.T) {
	each(t, func(r *rig) {
		late := dueq.Task{Type: "job", RunAt: time.Now().Add(-time.Hour), IgnoreAfter: time.Minute}
		r.refuses(errOf(r.executeWith(r.enqueue(late), succeed)), dueq.ErrWrongState, "ignored")
		r.enqueueAll(late, late)
		expect.Equal(r.t, "ignored by a pass", r.compensateOnce().Ignored, 2)

		refs := r.enqueueN(5, late)
		late.Policy = policy.Queue()
		refs = append(refs, r.enqueue(late), r.enqueue(late))
		timely := r.enqueue(inLane(policy.Queue(), "timely"))
		started := r.parkOnReplicas("job")
		r.starts(started, timely)
		behind := inLane(policy.Queue(), "behind")
		behind.IgnoreAfter = 20 * time.Millisecond
		refs = append(refs, r.enqueue(behind), r.enqueue(dueq.Task{Type: "unhandled", IgnoreAfter: 20 * time.Millisecond}))
		for _, ref := range refs {
			status := r.await(ref, dueq.Ignored)
			if status.Cause != dueq.CauseExpired || status.Attempts != 0 || status.EndedAt.Sub(status.Due) < status.Task.IgnoreAfter {
				r.t.Errorf("ignored wrongly: %+v", status)
			}
		}
	})
}

func TestIgnoreAfterCountsFromTheDueTimeOrARerunUntilTheFirstStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), dueq.Config{})
	ignoredAfter := func(d time.Duration) int {
		r.server.Advance(d)
		return r.compensateOnce().Ignored
	}
	task := dueq.Task{Type: "job", Delay: time.Hour, IgnoreAfter: 10 * time.Minute}
	ref, retrying, snoozed := r.enqueue(task), r.enqueue(task), r.enqueue(task)
	r.holdOpen(retrying).end(errOnPurpose)
	r.holdOpen(snoozed).end(dueq.Snooze(0))
	expect.Equal(t, "ignored in time", ignoredAfter(65*time.Minute), 0)
	expect.Equal(t, "ignored", ignoredAfter(6*time.Minute), 1)
	wantWords(t, r.wantState(ref, dueq.Ignored, dueq.CauseExpired).Reason, "10m")

	r.ok(r.Rerun(r.ctx, ref, dueq.RerunOptions{At: time.Now().Add(-oneDay)}))
	expect.Equal(t, "ignored soon after a Rerun", ignoredAfter(5*time.Minute), 0)
	expect.Equal(t, "ignored after a Rerun", ignoredAfter(6*time.Minute), 1)

	task.Mode = dueq.Update("k").Within(time.Minute)
	ref = r.enqueueNew(task)
	for range 3 {
		expect.Equal(t, "ignored with fresh data", ignoredAfter(8*time.Minute), 0)
		r.enqueueJoining(ref, dueq.Updated, task)
	}
	expect.Equal(t, "ignored with stale data", ignoredAfter(11*time.Minute), 1)
}
