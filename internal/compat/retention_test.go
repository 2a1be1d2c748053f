package compat

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/expect"
)

const day = 24 * time.Hour

// age simulates that d has passed. It moves back every task's due time, its end, and the timers.
func (n *namespace) age(d time.Duration) {
	n.t.Helper()
	ctx, pipe := n.t.Context(), n.rdb.Pipeline()
	for _, key := range n.keys("*}:records:*") {
		records, err := n.rdb.HGetAll(ctx, key).Result()
		must(n.t, err)
		for seq, record := range records {
			// The end is stored as an offset from the due time, which is the third field.
			fields := strings.SplitN(record, "|", 4)
			due, err := strconv.ParseInt(fields[2], 10, 64)
			must(n.t, err)
			fields[2] = strconv.FormatInt(due-d.Milliseconds(), 10)
			records[seq] = strings.Join(fields, "|")
		}
		pipe.HSet(ctx, key, records)
	}
	for _, key := range append(n.keys("*}:index:*"), n.keys("*}:timers")...) {
		members, err := n.rdb.ZRangeWithScores(ctx, key, 0, -1).Result()
		must(n.t, err)
		for i := range members {
			members[i].Score -= float64(d.Milliseconds())
		}
		pipe.ZAddArgs(ctx, key, redis.ZAddArgs{XX: true, Members: members})
	}
	_, err := pipe.Exec(ctx)
	must(n.t, err)
}

// expectKept lets d pass and has a replica sweep. It then checks that kept are the only tasks of refs
// that still exist.
func (n *namespace) expectKept(p *process, d time.Duration, refs []dueq.Ref, kept ...dueq.Ref) {
	n.t.Helper()
	n.age(d)
	// The release trims a task only in the pass after the one that unpins it.
	p.do("Compensate")
	p.do("Compensate")
	expectSame(n.t, "the tasks kept", slices.DeleteFunc(slices.Clone(refs), func(ref dueq.Ref) bool { return !p.exists(ref) }), append([]dueq.Ref{}, kept...))
}

func (n *namespace) expectSound() {
	n.t.Helper()
	n.old.expectSound()
	n.new.expectSound()
}

func (p *process) errorsOf(ref dueq.Ref) (texts []string) {
	p.t.Helper()
	for _, f := range p.get(ref).Failures {
		texts = append(texts, f.Error)
	}
	return texts
}

func TestTheReleaseReadsAndExtendsAHistoryWithRepeatedErrors(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	ref := n.old.enqueue(job("1"))
	a, b := strings.Repeat("a", 1024), strings.Repeat("b", 1024)
	var all []string
	fail := func(p *process, texts ...string) {
		t.Helper()
		for _, text := range texts {
			p.execute(ref).end(outcome{Error: text})
			all = append(all, text)
			expectSame(t, "the errors", n.new.errorsOf(ref), all[max(len(all)-10, 0):])
			expect.Equal(t, "the release's reason", n.old.get(ref).Reason, n.new.get(ref).Reason)
		}
	}

	fail(n.old, a, a)
	fail(n.new, b, a, a)
	expectSame(t, "the release's errors", n.old.errorsOf(ref), []string{"(same as failure +3)", "(same as failure +2)", b, "(same as failure +1)", a})
	for i, f := range n.old.get(ref).Failures {
		want := n.new.get(ref).Failures[i]
		want.Error = f.Error
		expectSame(t, "the rest of a failure", f, want)
	}
	// From here on, each new failure pushes the oldest out of the history.
	fail(n.old, b, a, b, b, a, a, b)
	fail(n.new, b, a)
	fail(n.old, b)
	n.expectSound()
}

func TestBothSweepersSpareATaskThatAnotherDependsOn(t *testing.T) {
	t.Parallel()
	for _, sweeper := range []version{release, current} {
		t.Run(string(sweeper), func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t)
			// need has one replica register a dependant, and another replica complete the target
			// before or after that.
			need := func(registrar, runner *process, endsFirst bool, partition int) dueq.Ref {
				target := runner.enqueue(n.taskIn(0, ""))
				complete := func() { runner.execute(target).end(success) }
				if endsFirst {
					complete()
				} else {
					defer complete()
				}
				registrar.enqueue(n.taskIn(partition, ""), after(target, refOf(job("never"))))
				// If Redis is slow, Enqueue leaves the edge on its way to the other partition.
				registrar.do("Compensate")
				return target
			}
			spared := []dueq.Ref{
				need(n.new, n.old, true, 0), need(n.new, n.old, true, 1),
				need(n.new, n.old, false, 0), need(n.new, n.old, false, 1), need(n.old, n.new, false, 1),
			}
			// On its own, the release flags only a target that has not ended.
			flagged, unflagged := need(n.old, n.old, false, 1), need(n.old, n.old, true, 1)
			targets := append(slices.Clone(spared), flagged, unflagged)
			p := n.old
			if sweeper == current {
				p, spared = n.new, append(spared, flagged)
			}

			n.age(time.Second)
			n.new.do("EnqueueMany", slices.Repeat([]dueq.Task{n.taskIn(0, "")}, 10_000))
			n.new.do("CancelMany", dueq.Filter{State: dueq.Waiting})
			n.expectKept(p, 2*time.Minute, targets, spared...)
			n.new.do("DeleteMany", dueq.Filter{State: dueq.Canceled})
			n.expectSound()
			n.expectKept(p, 6*day, targets, spared...)
			n.expectKept(p, day, targets)
		})
	}
}

// failedFor registers a task with a FailedRetention, and has a replica fail it.
func (n *namespace) failedFor(retention time.Duration, p *process) dueq.Ref {
	n.t.Helper()
	ref := n.new.enqueue(job(""), func(t *dueq.Task) { t.FailedRetention = retention })
	p.execute(ref).end(permanent)
	return ref
}

func TestFailedRetentionBesideTheRelease(t *testing.T) {
	t.Parallel()
	for _, sweeper := range []version{release, current} {
		t.Run(string(sweeper), func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t)
			short, long, forever := n.failedFor(time.Hour, n.new), n.failedFor(60*day, n.new), n.failedFor(dueq.Forever, n.new)
			oldShort, oldLong := n.failedFor(time.Hour, n.old), n.failedFor(60*day, n.old)
			all := []dueq.Ref{short, long, forever, oldShort, oldLong}
			n.expectAgreement("List", dueq.Filter{})
			n.expectAgreement("Stats")
			n.expectSound()

			if sweeper == current {
				n.expectKept(n.new, 2*time.Hour, all, long, forever, oldShort, oldLong)
				n.expectKept(n.new, 30*day, all, long, forever, oldLong)
				n.expectSound()
				n.expectKept(n.new, 30*day, all, forever)
			} else {
				n.expectKept(n.old, 2*time.Hour, all, all...)
				n.expectSound()
				n.expectKept(n.old, 30*day, all, long, forever)
				n.expectKept(n.old, 30*day, all, forever)
			}
			n.expectSound()
		})
	}
}

func TestTheReleaseRerunsAndDeletesATaskWithAFailedRetention(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	deleted, byOld, byNew := n.failedFor(60*day, n.new), n.failedFor(60*day, n.new), n.failedFor(60*day, n.new)
	n.old.do("Delete", deleted)
	n.old.do("RerunMany", dueq.Filter{}, dueq.RerunOptions{})
	n.expectSound()
	n.old.execute(byOld).end(success)
	n.new.execute(byNew).end(success)
	n.expectSound()

	// The release does not remove the pin that kept the task while it was Failed.
	all := []dueq.Ref{deleted, byOld, byNew}
	n.expectKept(n.old, 8*day, all, byOld)
	n.expectKept(n.old, 53*day, all)
	n.expectSound()
}

func TestTheReleaseFiresAScheduleWithAFailedRetention(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.new.do("SetSchedule", replica.Schedule{
		Name: "rare", Cron: yearly, Tasks: []replica.Task{{Task: job("", func(t *dueq.Task) { t.FailedRetention = time.Hour })}},
	})
	n.expectAgreement("Schedules")
	retentionAfterFiring := func(p *process) time.Duration {
		p.do("FireSchedule", "rare", pastTick)
		defer p.do("DeleteMany", dueq.Filter{})
		return n.new.get(dueq.Schedule{Name: "rare"}.Ref(replica.Type, pastTick)).Task.FailedRetention
	}
	expect.Equal(t, "in the release's tick", retentionAfterFiring(n.old), 0)
	expect.Equal(t, "in the current code's", retentionAfterFiring(n.new), time.Hour)
}
