package acceptance

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

const cutNote = " [cut: Redis is short of memory]"

// longError returns an error text of the greatest length that a history keeps.
func longError(name string) string { return name + strings.Repeat(".", 1024-len(name)) }

func (r *rig) failWith(ref dueq.Ref, text string) {
	r.t.Helper()
	err := errors.New(text)
	r.is(errOf(r.executeWith(ref, returning(err))), err)
}

func errorTexts(s *dueq.Status) (texts []string) {
	for _, f := range s.Failures {
		texts = append(texts, f.Error)
	}
	return texts
}

// memoryUsed returns the bytes that Redis uses.
func (d *rawData) memoryUsed() int {
	d.rig.t.Helper()
	used, err := strconv.Atoi(d.rdb.InfoMap(d.rig.ctx, "memory").Item("Memory", "used_memory"))
	d.rig.ok(err)
	return used
}

func (d *rawData) limitMemory(bytes int) {
	d.rig.t.Helper()
	for _, master := range d.rig.server.Masters() {
		d.rig.ok(master.Client(d.rig.t).ConfigSet(d.rig.ctx, "maxmemory", strconv.Itoa(bytes)).Err())
	}
}

// newLimitedRig returns a rig with a Redis of its own, whose maxmemory the test may change.
func newLimitedRig(t *testing.T) (*rig, *rawData) {
	t.Helper()
	r := newRig(t, redistest.Target(t, "--maxmemory", "1gb", "--maxmemory-policy", "noeviction"), onePartition)
	return r, r.rawData()
}

func TestEachFailureShowsItsOwnError(t *testing.T) {
	each(t, func(r *rig) {
		a, b := longError("a"), longError("b")
		// The third text is the same as the marker with which a history refers to a later error.
		texts := []string{a, a, "(same as failure +1)", b, a, "short", "short", b, b, a, a[:1023], "(same as failure +1)", a, b}
		ref := r.enqueue(dueq.Task{Type: "job"})
		for i, text := range texts {
			r.failWith(ref, text)
			s, oldest := r.get(ref), max(i-9, 0)
			wantList(r.t, "errors", errorTexts(s), texts[oldest:i+1]...)
			for j, f := range s.Failures {
				expect.Equal(r.t, "attempt", f.Attempt, oldest+j+1)
			}
			expect.Equal(r.t, "found by its error", r.count(dueq.Filter{ErrorContains: text}), 1)
		}
	})
}

func TestARepeatedErrorIsStoredOnce(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job"})
		for i := range 10 {
			r.failWith(ref, longError(fmt.Sprint("error ", i%2)))
		}
		raw := r.rawData()
		stored := raw.rdb.Get(r.ctx, raw.keys("large:h:*")[0]).Val()
		expect.Equal(r.t, "copies of the first", strings.Count(stored, "error 0"), 1)
		expect.Equal(r.t, "copies of the second", strings.Count(stored, "error 1"), 1)
	})
}

func TestAHistoryShrinksOnlyWhileRedisIsShortOfMemory(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		percentUsed int
		mayAskInfo  bool
	}{"nearly full": {95, true}, "full, without INFO": {200, false}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, raw := newLimitedRig(t)
			// With this large key, connections and scripts are only a small share of the memory in use.
			r.ok(raw.rdb.SetRange(r.ctx, strings.Replace(raw.prefix, "dueq", "ballast", 1), 30<<20, " ").Err())
			long, short := r.enqueue(dueq.Task{Type: "job"}), r.enqueue(dueq.Task{Type: "job"})
			r.failWith(long, longError("before"))
			r.failWith(short, "first")

			raw.limitMemory(raw.memoryUsed() * 100 / c.percentUsed)
			if !c.mayAskInfo {
				r.ok(raw.rdb.ACLSetUser(r.ctx, "default", "-info").Err())
			}
			// The cut falls within a character.
			r.failWith(long, strings.Repeat("界", 300))
			r.failWith(short, "second")
			cut := strings.Repeat("界", 66) + cutNote
			wantList(t, "long errors", errorTexts(r.get(long)), cut)
			wantList(t, "short errors", errorTexts(r.get(short)), "first", "second")

			raw.limitMemory(0)
			r.failWith(long, longError("after"))
			wantList(t, "errors with memory to spare", errorTexts(r.get(long)), cut, longError("after"))
		})
	}
}

func TestFailuresLeaveMemoryForRegistrations(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	const tasks, attempts = 1000, 10
	r, raw := newLimitedRig(t)
	refs := r.enqueueN(tasks, dueq.Task{Type: "job", MaxAttempts: attempts, Backoff: policy.Fixed(0)})
	// Complete histories would take ten times this much memory.
	limit := raw.memoryUsed() + 1500<<10
	raw.limitMemory(limit)
	stop := r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
		return errors.New(longError(fmt.Sprint(a.ID, " ", a.Number)))
	}, "job")
	r.awaitCount(dueq.Filter{State: dueq.Failed}, tasks)
	r.ok(stop())

	r.enqueue(dueq.Task{Type: "job"})
	for _, ref := range refs[:20] {
		texts := errorTexts(r.get(ref))
		wantWords(t, texts[len(texts)-1], fmt.Sprint(ref.ID, " ", attempts, "..."))
	}
}

func TestAFullRedisSaysWhatToDo(t *testing.T) {
	t.Parallel()
	r, raw := newLimitedRig(t)
	r.taskIn(dueq.Failed, dueq.Task{Type: "job"})
	s := r.setSchedule(hourlyReport())
	raw.limitMemory(1)
	changed := s
	changed.Cron = "@daily"
	for name, err := range map[string]error{
		"Enqueue":      errOf(r.Enqueue(r.ctx, dueq.Task{Type: "job"})),
		"Update":       errOf(r.Enqueue(r.ctx, dueq.Task{Type: "job", Mode: dueq.Update("key")})),
		"EnqueueMany":  errOf(r.EnqueueMany(r.ctx, []dueq.Task{{Type: "job"}})),
		"SetSchedule":  r.SetSchedule(r.ctx, changed),
		"FireSchedule": r.FireSchedule(r.ctx, s.Name, time.Now().Truncate(time.Hour)),
		"WithLock":     r.WithLock(r.ctx, "lock", func(context.Context) error { return nil }),
	} {
		if !redis.IsOOMError(err) {
			t.Fatalf("%s returned %v", name, err)
		}
		wantWords(t, err.Error(), "raise its maxmemory", "dueq delete --state failed", "FailedRetention")
	}
	// A process that starts only now can still delete tasks to free memory.
	expect.Equal(t, "deleted", r.replica(r.server.URL(), dueq.Config{}).deleteMany(dueq.Filter{State: dueq.Failed}), 1)
}
