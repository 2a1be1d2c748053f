package acceptance

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

func failOnPurpose(context.Context, *dueq.Attempt) error { return errOnPurpose }

func returning(err error) dueq.Handler {
	return func(context.Context, *dueq.Attempt) error { return err }
}

func TestAnAttemptDescribesItsTask(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{
			Type: "job", ID: "1", ShardKey: "eu", MaxAttempts: 3, Timeout: dueq.Forever,
			Payload: []int{1, 2}, Headers: map[string]string{"a": "b"}, RunAt: time.Unix(1e9, 0),
		})
		h, started := r.parking()
		r.work(dueq.WorkerConfig{}, h, "job")
		p, s := receive(r.t, started), r.get(ref)
		expect.Equal(r.t, "ref", p.Ref, ref)
		expect.Equal(r.t, "number and limit", [2]int{p.Number, p.MaxAttempts}, [2]int{1, 3})
		expect.Equal(r.t, "attempts, counted at the claim", s.Attempts, 1)
		expect.Equal(r.t, "state", s.State, dueq.Running)
		expect.Equal(r.t, "created", p.CreatedAt.UTC(), s.CreatedAt.UTC())
		expect.Equal(r.t, "due", p.Due.Unix(), 1e9)
		expect.Equal(r.t, "header", p.Headers["a"], "b")
		payload, err := p.PayloadJSON()
		r.ok(err)
		expect.Equal(r.t, "payload", string(payload), "[1,2]")
		_, limited := p.ctx.Deadline()
		expect.Equal(r.t, "has a deadline", limited, false)
	})
}

func TestEveryKindOfFailureIsRetriedUntilTheLastAttempt(t *testing.T) {
	handlers := map[string]dueq.Handler{
		"on purpose":        failOnPurpose,
		"panic: boom":       func(context.Context, *dueq.Attempt) error { panic("boom") },
		"panic":             func(context.Context, *dueq.Attempt) error { panic(dueq.Permanent(errOnPurpose)) },
		"without returning": func(context.Context, *dueq.Attempt) error { runtime.Goexit(); return nil },
		"nil":               returning((*fs.PathError)(nil)),
		"errorString":       returning(errors.New("")),
		"context canceled":  returning(context.Canceled),
		"worker shut down":  returning(dueq.ErrShutdown),
		"retried after":     returning(dueq.RetryAfter(-time.Hour, nil)),
	}
	each(t, func(r *rig) {
		quiet := r.replica(r.server.URL(), dueq.Config{Logger: new(logBuffer).logger()})
		quiet.work(dueq.WorkerConfig{Concurrency: 1}, func(ctx context.Context, a *dueq.Attempt) error { return handlers[a.ID](ctx, a) }, "job")
		for text := range handlers {
			s := r.await(r.enqueue(dueq.Task{Type: "job", ID: text, MaxAttempts: 3, Backoff: policy.Fixed(0)}), dueq.Failed)
			expect.Equal(r.t, text, fmt.Sprint(s.Cause, " ", s.Attempts, len(s.Failures)), "exhausted 3 3")
			wantWords(r.t, s.Reason, text)
		}
	})
}

func TestTheHandlersErrorDecidesWhatComesNext(t *testing.T) {
	const hour = time.Hour
	cases := []struct {
		err         error
		maxAttempts int
		cause       dueq.Cause
		attempts    int
		wait        time.Duration
	}{
		{nil, 1, "", 1, 0},
		{dueq.Permanent(nil), 1, "", 1, 0},
		{errOnPurpose, 2, dueq.CauseRetrying, 1, hour},
		{errOnPurpose, 1, dueq.CauseExhausted, 1, 0},
		{dueq.Permanent(errOnPurpose), 2, dueq.CausePermanent, 1, 0},
		{fmt.Errorf("wrapped: %w", dueq.Permanent(errOnPurpose)), 2, dueq.CausePermanent, 1, 0},
		{dueq.RetryAfter(3*hour, errOnPurpose), 2, dueq.CauseRetrying, 1, 3 * hour},
		{fmt.Errorf("wrapped: %w", dueq.RetryAfter(3*hour, nil)), 2, dueq.CauseRetrying, 1, 3 * hour},
		{dueq.RetryAfter(hour, errOnPurpose), 1, dueq.CauseExhausted, 1, 0},
		{dueq.Snooze(5 * hour), 1, dueq.CauseSnoozed, 0, 5 * hour},
		{fmt.Errorf("wrapped: %w", dueq.Snooze(5*hour)), 1, dueq.CauseSnoozed, 0, 5 * hour},
		{dueq.Snooze(-hour), 1, dueq.CauseDue, 0, 0},
	}
	each(t, func(r *rig) {
		for _, c := range cases {
			ref := r.enqueue(dueq.Task{Type: "job", MaxAttempts: c.maxAttempts, Backoff: policy.Fixed(hour)})
			s, err := r.executeWith(ref, returning(c.err))
			r.is(err, c.err)
			expect.Equal(r.t, fmt.Sprint("cause after ", c.err), s.Cause, c.cause)
			expect.Equal(r.t, fmt.Sprint("attempts after ", c.err), s.Attempts, c.attempts)
			expect.Equal(r.t, fmt.Sprint("wait after ", c.err), s.Due.Sub(s.CreatedAt).Round(hour), c.wait)
			r.unchanged(s)
		}
		for _, err := range []error{dueq.Snooze(dueq.Forever), dueq.RetryAfter(dueq.Forever, nil)} {
			s, _ := r.executeWith(r.enqueue(dueq.Task{Type: "job"}), returning(err))
			expect.Equal(r.t, "due in a later century", s.Due.Year() > s.CreatedAt.Year()+100, true)
		}
	})
}

func TestRetriesWaitForTheirBackoff(t *testing.T) {
	each(t, func(r *rig) {
		steps := []time.Duration{30 * time.Millisecond, 90 * time.Millisecond, 90 * time.Millisecond}
		r.work(dueq.WorkerConfig{}, failOnPurpose, "job")
		s := r.await(r.enqueue(dueq.Task{Type: "job", MaxAttempts: 4, Backoff: policy.Steps(steps[:2]...)}), dueq.Failed)
		for i, step := range steps {
			if gap := s.Failures[i+1].StartedAt.Sub(s.Failures[i].EndedAt); gap < step {
				r.t.Errorf("attempt %d started after %v, want %v", i+2, gap, step)
			}
		}

		ref := r.enqueue(dueq.Task{Type: "default"})
		for full := time.Second; full < 4*time.Hour; full *= 2 {
			s, _ := r.executeWith(ref, failOnPurpose)
			wait, want := s.Due.Sub(s.Failures[len(s.Failures)-1].EndedAt), min(full, time.Hour)
			if wait < want*3/4 || wait > want+2*time.Millisecond {
				r.t.Errorf("the default backoff after attempt %d is %v, want up to %v", s.Attempts, wait, want)
			}
		}
	})
}

func TestSnoozesSpendNoAttempts(t *testing.T) {
	each(t, func(r *rig) {
		const nap = 20 * time.Millisecond
		ref := r.enqueue(dueq.Task{Type: "job", MaxAttempts: 1})
		h, started := r.parking()
		r.work(dueq.WorkerConfig{}, h, "job")
		var snoozed time.Time
		for _, err := range []error{dueq.Snooze(nap), dueq.Snooze(nap), nil} {
			p := receive(r.t, started)
			expect.Equal(r.t, "number", p.Number, 1)
			expect.Equal(r.t, "the snooze has passed", time.Since(snoozed) >= nap, true)
			snoozed = time.Now()
			p.finish <- err
		}
		s := r.await(ref, dueq.Complete)
		expect.Equal(r.t, "attempts and failures", [2]int{s.Attempts, len(s.Failures)}, [2]int{1, 0})
	})
}

func TestAStatusKeepsTheLastTenErrorsAsText(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job"})
		for i := range 12 {
			err := fmt.Errorf("error %d\n\t%%s \"é\" 1 2 3", i+1)
			r.is(errOf(r.executeWith(ref, returning(err))), err)
		}
		failures := r.get(ref).Failures
		expect.Equal(r.t, "failures", len(failures), 10)
		for i, f := range failures {
			expect.Equal(r.t, "attempt", f.Attempt, i+3)
			expect.Equal(r.t, "error", f.Error, fmt.Sprintf("error %d\n\t%%s \"é\" 1 2 3", i+3))
		}

		long := strings.Repeat("€", 1000)
		s, _ := r.executeWith(ref, returning(errors.New(long)))
		kept := s.Failures[9].Error
		if len(kept) > 1024 || !utf8.ValidString(kept) || !strings.HasPrefix(kept, long[:1020]) {
			r.t.Errorf("kept %d bytes of a long error: %q", len(kept), kept)
		}
		s, _ = r.executeWith(ref, returning(errors.New("a\x1e7 1 1 b\x1f\x00\xffc")))
		expect.Equal(r.t, "attempt of the last failure", s.Failures[9].Attempt, 14)
		wantWords(r.t, s.Failures[9].Error, "a", "b", "c")
	})
}

func TestATimeoutFailsTheAttemptOnceItsHandlerReturns(t *testing.T) {
	each(t, func(r *rig) {
		const timeout = 30 * time.Millisecond
		began := time.Now()
		ref := r.enqueue(dueq.Task{Type: "job", Timeout: timeout, MaxAttempts: 2, Backoff: policy.Fixed(0)})
		h, started := r.parking()
		r.work(dueq.WorkerConfig{}, h, "job", "other")
		for number := 1; number <= 2; number++ {
			p := receive(r.t, started)
			r.is(p.cause(r.t), dueq.ErrTimeout)
			expect.Equal(r.t, "each attempt had its time", time.Since(began) >= time.Duration(number)*timeout, true)

			// The worker goes on claiming, but not this task.
			r.enqueue(dueq.Task{Type: "other"})
			expect.Equal(r.t, "next to start", receive(r.t, started).Type, "other")
			s := r.get(ref)
			expect.Equal(r.t, "state and attempts", fmt.Sprint(s.State, s.Attempts), fmt.Sprint(dueq.Running, number))
			p.finish <- p.ctx.Err()
		}
		wantWords(r.t, r.await(ref, dueq.Failed).Reason, dueq.ErrTimeout.Error())
	})
}

func TestCheckpointsProgressAndResultsOfAnySize(t *testing.T) {
	each(t, func(r *rig) {
		for _, sizes := range [][2]int{{0, 10}, {10, 1 << 20}, {1 << 20, 10}, {5000, 70_000}} {
			first, second := strings.Repeat("1", sizes[0]), strings.Repeat("2", sizes[1])
			wantCheckpoint := func(a *dueq.Attempt, wantFound bool, want string) {
				var got string
				found, err := a.LastCheckpoint(&got)
				if err != nil || found != wantFound || got != want {
					r.t.Errorf("sizes %v: got %d bytes, %v, %v; want %d bytes, %v", sizes, len(got), found, err, len(want), wantFound)
				}
			}
			ref := r.enqueue(dueq.Task{Type: "job"})
			s, err := r.executeWith(ref, func(ctx context.Context, a *dueq.Attempt) error {
				wantCheckpoint(a, false, "")
				r.ok(errors.Join(a.Checkpoint(ctx, first), a.SetProgress(ctx, 3, 1<<62), a.SetResult(first)))
				wantCheckpoint(a, true, first)
				running := r.get(ref)
				expect.Equal(r.t, "progress", running.Progress, dueq.Progress{Done: 3, Total: 1 << 62})
				r.is(running.DecodeResult(new(string)), dueq.ErrNotFound)
				return errOnPurpose
			})
			r.is(err, errOnPurpose)
			expect.Equal(r.t, "progress", s.Progress.Done, 3)
			s, _ = r.executeWith(ref, func(ctx context.Context, a *dueq.Attempt) error {
				wantCheckpoint(a, true, first)
				r.ok(a.Checkpoint(ctx, second))
				return dueq.Snooze(time.Hour)
			})
			r.unchanged(s)
			s, err = r.executeWith(ref, func(_ context.Context, a *dueq.Attempt) error {
				wantCheckpoint(a, true, second)
				return errors.Join(a.SetResult("replaced"), a.SetResult(second))
			})
			r.ok(err)
			r.unchanged(s)
			result, err := s.ResultJSON()
			r.ok(err)
			expect.Equal(r.t, "the result is whole", string(result) == `"`+second+`"`, true)
		}
	})
}

func TestTasksThatEndTogetherKeepTheirOwnResults(t *testing.T) {
	each(t, func(r *rig) {
		// One batch has small results, a large result, the result of a failure, and an outcome with no result.
		results := map[string]string{"00030": strings.Repeat("large", 1000), "00031": "of a failure", "00032": ""}
		resultOf := func(id string) string {
			if result, special := results[id]; special {
				return result
			}
			return "of " + id
		}
		refs := r.enqueueN(40, dueq.Task{Type: "job", MaxAttempts: 1})
		r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) (err error) {
			if result := resultOf(a.ID); result != "" {
				err = a.SetResult(result)
			}
			if a.ID == "00031" {
				return errOnPurpose
			}
			return err
		}, "job")
		r.until("all have ended", func() bool {
			return r.count(dueq.Filter{State: dueq.Complete})+r.count(dueq.Filter{State: dueq.Failed}) == len(refs)
		})
		for _, ref := range refs {
			var result string
			err := r.get(ref).DecodeResult(&result)
			expect.Equal(r.t, "result of "+ref.ID, result, resultOf(ref.ID))
			expect.Equal(r.t, "whether "+ref.ID+" has one", err == nil, ref.ID != "00032")
		}
	})
}

func TestAResultBelongsToTheOutcomeThatItWasStoredWith(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job"})
		s, _ := r.executeWith(ref, func(_ context.Context, a *dueq.Attempt) error {
			return errors.Join(a.SetResult("declined"), errOnPurpose)
		})
		r.ok(s.DecodeResult(new(string)))
		s, err := r.executeWith(ref, succeed)
		r.ok(err)
		r.is(errOf(s.ResultJSON()), dueq.ErrNotFound)
	})
}

func TestAnAttemptRefusesBadValuesAndKeepsTheGoodOnes(t *testing.T) {
	each(t, func(r *rig) {
		s, err := r.executeWith(r.enqueue(dueq.Task{Type: "job"}), func(ctx context.Context, a *dueq.Attempt) error {
			r.ok(errors.Join(a.Checkpoint(ctx, 1), a.SetResult(1), a.SetProgress(ctx, 1, 0)))
			for want, v := range map[error]any{dueq.ErrTooLarge: make([]byte, 1<<20+1), dueq.ErrInvalid: nestedPayload(101)} {
				r.refuses(a.Checkpoint(ctx, v), want, "checkpoint", a.ID)
				r.refuses(a.SetResult(v), want, "result", a.ID)
			}
			r.refuses(a.SetProgress(ctx, -1, 5), dueq.ErrInvalid, "progress")
			var checkpoint int
			r.ok(errOf(a.LastCheckpoint(&checkpoint)))
			expect.Equal(r.t, "checkpoint", checkpoint, 1)
			return nil
		})
		r.ok(err)
		result, err := s.ResultJSON()
		r.ok(err)
		expect.Equal(r.t, "result", string(result), "1")
		expect.Equal(r.t, "progress", s.Progress, dueq.Progress{Done: 1})
	})
}

func TestAnAttemptThatIsOverWritesNothing(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", Backoff: policy.Fixed(0)})
		h, started := r.parking()
		r.work(dueq.WorkerConfig{}, h, "job")
		old := receive(r.t, started)
		old.finish <- errOnPurpose
		current := receive(r.t, started)
		r.is(old.Checkpoint(r.ctx, 1), dueq.ErrLeaseLost)
		r.is(old.SetProgress(r.ctx, 1, 1), dueq.ErrLeaseLost)
		r.ok(current.ctx.Err())
		current.finish <- nil
		expect.Equal(r.t, "progress", r.await(ref, dueq.Complete).Progress, dueq.Progress{})
	})
}

func TestTheIdempotencyKeyNamesOnePieceOfWork(t *testing.T) {
	each(t, func(r *rig) {
		task := dueq.Task{Type: "job", ID: "1"}
		ref := r.enqueue(task)
		numbers := map[string]int{}
		var seen []int
		attempt := func(ref dueq.Ref, err error) {
			r.is(errOf(r.executeWith(ref, func(_ context.Context, a *dueq.Attempt) error {
				if numbers[a.IdempotencyKey] == 0 {
					numbers[a.IdempotencyKey] = len(numbers) + 1
				}
				seen = append(seen, numbers[a.IdempotencyKey])
				return err
			})), err)
		}
		attempt(ref, errOnPurpose)
		attempt(ref, dueq.Snooze(time.Hour))
		attempt(ref, dueq.Permanent(errOnPurpose))
		r.ok(r.Rerun(r.ctx, ref, dueq.RerunOptions{EvenIfComplete: true}))
		attempt(ref, nil)
		r.ok(r.Rerun(r.ctx, ref, dueq.RerunOptions{EvenIfComplete: true}))
		attempt(ref, nil)
		r.ok(r.Delete(r.ctx, ref))
		attempt(r.enqueue(task), nil)
		attempt(r.enqueue(dueq.Task{Type: "job"}), nil)
		wantList(r.t, "keys", seen, 1, 1, 1, 1, 2, 3, 4)
	})
}

func TestObserveIsCalledForEachOutcomeOnceItIsStored(t *testing.T) {
	each(t, func(r *rig) {
		events := make(chan dueq.Event, 10)
		var log logBuffer
		observed := r.replica(r.server.URL(), dueq.Config{Logger: log.logger(), Observe: func(e dueq.Event) {
			if s, err := r.Get(r.ctx, e.Ref); err != nil || s.State != e.State {
				r.t.Errorf("during %+v: got %+v, %v", e, s, err)
			}
			events <- e
			panic("in Observe")
		}})
		ref := r.enqueue(dueq.Task{Type: "job", Backoff: policy.Fixed(time.Hour)})
		h, started := r.parking()
		stop := observed.work(dueq.WorkerConfig{}, h, "job")
		for _, want := range []dueq.Event{
			{Ref: ref, Attempt: 1, State: dueq.Waiting, Err: errOnPurpose, Counted: true},
			{Ref: ref, Attempt: 2, State: dueq.Waiting, Err: dueq.Snooze(time.Hour)},
			{Ref: ref, Attempt: 2, State: dueq.Complete, Counted: true},
		} {
			receive(r.t, started).finish <- want.Err
			got := receive(r.t, events)
			r.is(got.Err, want.Err)
			expect.Equal(r.t, "ran for a while", got.Ran > 0, true)
			expect.Equal(r.t, "waited for an hour", got.Waited >= time.Hour, want.Attempt > 1)
			got.Err, got.Ran, got.Waited, want.Namespace = want.Err, 0, 0, observed.Namespace()
			expect.Equal(r.t, "event", got, want)
			if !got.State.Ended() {
				r.ok(r.Reschedule(r.ctx, ref, time.Now().Add(-61*time.Minute)))
			}
		}
		r.ok(stop())
		expect.Equal(r.t, "further events", len(events), 0)
		wantWords(r.t, log.String(), "in Observe")
	})
}
