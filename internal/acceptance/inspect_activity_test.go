package acceptance

import (
	"context"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

func (r *rig) activity(period time.Duration) *dueq.Activity {
	r.t.Helper()
	a, err := r.Activity(r.ctx, period)
	r.ok(err)
	return a
}

func sumOf(tallies []dueq.Tally) (sum dueq.Tally) {
	for _, t := range tallies {
		sum = dueq.Tally{Completed: sum.Completed + t.Completed, Retried: sum.Retried + t.Retried, Failed: sum.Failed + t.Failed}
	}
	return sum
}

// untilReported waits until Activity shows the attempts. The last report comes up to a second after
// the attempts. Without this wait, the report could write its keys after a test has advanced the clock
// to expire all keys.
func (r *rig) untilReported(want dueq.Tally) {
	r.t.Helper()
	r.until("the attempts are reported", func() bool { return sumOf(r.activity(oneDay).Total) == want })
}

func TestActivityCountsTheAttemptsOfAllReplicas(t *testing.T) {
	each(t, func(r *rig) {
		r.enqueueN(30, dueq.Task{Type: "dropped", Retention: dueq.Discard})
		r.work(dueq.WorkerConfig{}, succeed, "dropped")

		other := r.replica(r.server.URL(), dueq.Config{})
		flaky := r.enqueue(dueq.Task{Type: "flaky", MaxAttempts: 3})
		r.is(errOf(other.executeWith(flaky, func(context.Context, *dueq.Attempt) error { return dueq.Snooze(0) })), dueq.ErrSnoozed)
		for range 3 {
			r.is(errOf(other.executeWith(flaky, failOnPurpose)), errOnPurpose)
		}
		r.ok(other.Close())
		expect.Equal(r.t, "what Close has reported", sumOf(r.activity(time.Hour).Types["flaky"]), dueq.Tally{Retried: 2, Failed: 1})

		r.until("the worker has reported", func() bool { return sumOf(r.activity(time.Hour).Types["dropped"]).Completed == 30 })
		for period, step := range map[time.Duration]time.Duration{10 * time.Minute: 10 * time.Second, time.Hour: time.Minute, 7 * oneDay: time.Hour} {
			a := r.activity(period)
			expect.Equal(r.t, "step", a.Step, step)
			expect.Equal(r.t, "steps", len(a.Total), int(period/step))
			expect.Equal(r.t, "total", sumOf(a.Total), dueq.Tally{Completed: 30, Retried: 2, Failed: 1})
		}
		for _, period := range []time.Duration{0, -time.Hour, 8 * oneDay} {
			r.refuses(errOf(r.Activity(r.ctx, period)), dueq.ErrInvalid, "span")
		}
	})
}

func TestActivityKeepsItsTimeAndThenExpires(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), dueq.Config{})
	other := r.replica(r.server.URL(), dueq.Config{})
	status, err := other.executeWith(r.enqueue(dueq.Task{Type: "job"}), succeed)
	r.ok(err)
	r.ok(other.Close())

	r.server.Advance(5 * time.Hour)
	expect.Equal(t, "the last two hours", sumOf(r.activity(2*time.Hour).Total), dueq.Tally{})
	a := r.activity(oneDay)
	at := int(status.EndedAt.Sub(a.Start) / a.Step)
	// The attempt was reported a moment after it ended, which may be in the next step.
	expect.Equal(t, "its hour", sumOf(a.Total[at:at+2]), dueq.Tally{Completed: 1})

	r.server.Advance(7 * oneDay)
	wantList(t, "keys", r.keysLike("*activity*"))
}
