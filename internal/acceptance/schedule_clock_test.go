package acceptance

import (
	"context"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// withEachRepair runs a test with each call that repairs a schedule after the clock has jumped.
func withEachRepair(t *testing.T, test func(r *rig, repair func(dueq.Schedule))) {
	t.Helper()
	t.Parallel()
	for name, repair := range map[string]func(r *rig, s dueq.Schedule){
		"set":    func(r *rig, s dueq.Schedule) { r.setSchedule(s) },
		"resume": func(r *rig, s dueq.Schedule) { r.ok(r.ResumeSchedule(r.ctx, s.Name)) },
		"change": func(r *rig, s dueq.Schedule) {
			s.Tasks[0].Payload = "changed"
			r.setSchedule(s)
		},
		"pause and resume": func(r *rig, s dueq.Schedule) {
			r.ok(r.PauseSchedule(r.ctx, s.Name))
			r.ok(r.ResumeSchedule(r.ctx, s.Name))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withMovableClock(t, func(r *rig) { test(r, func(s dueq.Schedule) { repair(r, s) }) })
		})
	}
}

func TestAScheduleThatIsAheadOfTheClockIsRepaired(t *testing.T) {
	withEachRepair(t, func(r *rig, repair func(dueq.Schedule)) {
		schedule := func(name, cron string, catchUp dueq.CatchUp) dueq.Schedule {
			return r.setSchedule(dueq.Schedule{Name: name, Cron: cron, CatchUp: catchUp, Tasks: []dueq.Task{{Type: name}}})
		}
		all := []dueq.Schedule{
			schedule("fired", "@hourly", dueq.CatchUpLatest),
			schedule("skipped", "@hourly", dueq.CatchUpNone),
			schedule("ended", "0 0 1-5 1 1 ? 2040", dueq.CatchUpNone),
		}
		r.firesAt(hourTick(24).Add(10*time.Minute), 1)
		all = append(all, schedule("new", "@hourly", 0))
		r.firesAt(hourTick(0).Add(11*time.Minute), 0)

		for _, s := range all {
			expect.Equal(r.t, s.Name+" is ahead", r.scheduleStatus(s.Name).AheadOfClock, true)
			repair(s)
			status := r.scheduleStatus(s.Name)
			expect.Equal(r.t, s.Name+" is still ahead", status.AheadOfClock, false)
			expect.Equal(r.t, "the next tick of "+s.Name, status.Next, hourTick(1))
		}
		r.firesAt(hourTick(1), len(all))
		r.firesAt(hourTick(24), len(all)-1)
		r.hasTicks("fired", hourTick(1), hourTick(24))
	})
}

func TestARepairedChainKeepsItsOrderAndRepeatsNoTask(t *testing.T) {
	withEachRepair(t, func(r *rig, repair func(dueq.Schedule)) {
		s := r.setSchedule(chainedBatch("@monthly", 0))
		february, march, april := calendarStart.AddDate(0, 1, 0), calendarStart.AddDate(0, 2, 0), calendarStart.AddDate(0, 3, 0)
		r.firesAt(february, 1)
		r.firesAt(march, 1)
		r.advanceTo(march.Add(-24 * time.Hour))
		repair(s)
		expect.Equal(r.t, "Last", r.scheduleStatus(s.Name).Last, february)

		r.firesAt(march, 1)
		r.hasTicks("prepare", february, march)
		r.tickIs(s, "prepare", march, dueq.Blocked)
		r.completeTick(s, february, "prepare", "load")
		r.completeTick(s, march, "prepare", "load")
		r.trimAfter(20 * 24 * time.Hour)
		r.firesAt(april, 1)
		r.tickIs(s, "prepare", april, dueq.Waiting)
	})
}

func TestASmallStepBackOfTheClockFiresNoTickAgain(t *testing.T) {
	withEachRepair(t, func(r *rig, repair func(dueq.Schedule)) {
		s := r.setSchedule(hourlyReport())
		r.firesAt(hourTick(1), 1)
		r.advanceTo(hourTick(1).Add(-30 * time.Second))
		expect.Equal(r.t, "it is ahead", r.scheduleStatus(s.Name).AheadOfClock, false)
		repair(s)
		r.firesAt(hourTick(1).Add(30*time.Second), 0)
	})
}

func TestATickThatFailedWhileTheClockWasAheadFiresOnceItIsRepaired(t *testing.T) {
	withEachRepair(t, func(r *rig, repair func(dueq.Schedule)) {
		s := r.setSchedule(hourlyReport())
		faulty := r.replica(r.server.URL(), dueq.Config{Prepare: func(context.Context, *dueq.Task) { panic("on purpose") }})
		r.advanceTo(hourTick(24))
		report, _ := faulty.Compensate(r.ctx)
		expect.Equal(r.t, "the ticks", report.Fired, 0)
		r.firesAt(hourTick(1).Add(10*time.Minute), 0)
		repair(s)
		r.firesAt(hourTick(2), 1)
	})
}

func TestARunningWorkerGoesOnWithARepairedSchedule(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), dueq.Config{Partitions: 4})
	s := r.setSchedule(dueq.Schedule{Name: "pulse", Cron: "* * * * * *", CatchUp: dueq.CatchUpNone, Tasks: []dueq.Task{{Type: "beat"}}})
	r.work(dueq.WorkerConfig{}, succeed, "beat")
	r.server.Advance(24 * time.Hour)
	r.until("a tick has fired early", func() bool { return time.Until(r.scheduleStatus(s.Name).Last) > time.Hour })
	r.server.Advance(-24 * time.Hour)

	r.setSchedule(s)
	ref := s.Ref("beat", r.scheduleStatus(s.Name).Next)
	r.until("the next tick has fired", func() bool { return r.isKept(ref) })
	r.await(ref, dueq.Complete)
}

func TestAnOverdueScheduleCanBeSetAgainAtMaxmemory(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Real(t), onePartition)
	s := r.setSchedule(hourlyReport())
	client := r.server.Client(t)
	state := must(codec.Append(nil, map[string]time.Time{"Next": time.Now().Add(-3 * time.Hour).Truncate(time.Hour)}, 1024))
	r.ok(client.HSet(r.ctx, r.scheduleKey(s.Name), "state", state).Err())
	r.ok(client.ConfigSet(r.ctx, "maxmemory", "1").Err())
	r.setSchedule(s)
	r.ok(client.ConfigSet(r.ctx, "maxmemory", "0").Err())
	expect.Equal(t, "some ticks fired", r.compensateOnce().Fired > 0, true)
}
