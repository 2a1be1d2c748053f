package acceptance

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// setSchedules stores n copies of a schedule, with numbers for names.
func (r *rig) setSchedules(n int, s dueq.Schedule) {
	r.t.Helper()
	for i := range n {
		s.Name = fmt.Sprintf("%04d", i)
		r.setSchedule(s)
	}
}

func TestMissedTicksThatAreSkippedAreCountedAndLogged(t *testing.T) {
	t.Parallel()
	for catchUp, want := range map[dueq.CatchUp]dueq.Report{
		dueq.CatchUpNone: {Skipped: 5}, dueq.CatchUpLatest: {Fired: 1, Skipped: 4}, dueq.CatchUpAll: {Fired: 5},
	} {
		t.Run(catchUp.String(), func(t *testing.T) {
			withMovableClock(t, func(r *rig) {
				s := hourlyReport()
				s.CatchUp = catchUp
				r.setSchedule(s)
				replica, log := r.logged()
				for outage := 1; outage <= 2; outage++ {
					r.advanceTo(hourTick(5 * outage).Add(10 * time.Minute))
					expect.Equal(r.t, "the report", replica.compensateOnce(), want)
					r.setSchedule(s)
					expect.Equal(r.t, "the skipped ticks", r.scheduleStatus(s.Name).Skipped, outage*want.Skipped)
				}
				if want.Skipped > 0 {
					log.mentions(r.t, fmt.Sprintf("schedule=hourly count=%d first=2040-01-01T01:00:00", want.Skipped))
				}
			})
		})
	}
}

func TestABackfillCountsTheTicksThatItSkips(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := r.setSchedule(hourlyReport())
		r.advanceTo(hourTick(5).Add(10 * time.Minute))
		r.ok(r.FireSchedule(r.ctx, s.Name, hourTick(3)))
		expect.Equal(r.t, "the skipped ticks", r.scheduleStatus(s.Name).Skipped, 2)
	})
}

func TestSchedulesThatTickTogetherShareScripts(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		const schedules = 300
		r.setSchedules(schedules, hourlyReport())
		remote, proxy := r.behindProxy(dueq.Config{})
		var scripts atomic.Int32
		proxy.Watch(func(args []string) {
			if redistest.CallsAnyScript(args) && redistest.BeginsCall(args) {
				scripts.Add(1)
			}
		})
		remote.firesAt(hourTick(1), schedules)
		expect.Equal(r.t, "the tasks", r.count(dueq.Filter{}), schedules)
		if n := int(scripts.Load()); n > 15*r.partitions() {
			r.t.Errorf("%d ticks took %d scripts", schedules, n)
		}
	})
}

func TestAWorkerThatStopsHandsBackTheSchedulesThatItHasNotFired(t *testing.T) {
	t.Parallel()
	// The schedules tick a minute apart, so each takes a round of its own, and the last finds none free.
	const concurrentRounds, schedules = 3, 4
	r := newRig(t, redistest.Mini(t), onePartition)
	r.advanceTo(calendarStart)
	for minute := 1; minute <= schedules; minute++ {
		r.setSchedule(dueq.Schedule{Name: fmt.Sprint(minute), Cron: fmt.Sprint(minute, " * * * *"), Tasks: []dueq.Task{{Type: "report"}}})
	}
	raw := r.rawData()
	isDue := func(minute int) bool {
		timer, err := raw.rdb.ZScore(r.ctx, raw.prefix+"timers", fmt.Sprint("S", minute)).Result()
		return err == nil && int64(timer) <= raw.rdb.Time(r.ctx).Val().UnixMilli()
	}
	remote, proxy := r.behindPatientProxy(dueq.Config{})
	wasDue, isHandBack := make(chan bool, 1), redistest.CallsScript("hand_back")
	proxy.WatchReplies(func(args, _ []string) {
		if isHandBack(args) {
			wasDue <- isDue(schedules)
		}
	})

	// While a handler runs, a stopping worker waits for its calls however slow the machine is.
	h, started := r.parking()
	r.enqueue(dueq.Task{Type: "busy"})
	stop := remote.work(dueq.WorkerConfig{Lease: time.Hour, ShutdownGrace: time.Hour}, h, "busy")
	receive(t, started)

	rounds := countCalls(proxy, "schedules")
	holdScript(t, proxy, "schedules")
	for minute := 1; minute <= schedules; minute++ {
		r.advanceTo(calendarStart.Add(time.Duration(minute) * time.Minute))
		r.until("the worker has taken the schedule", func() bool { return !isDue(minute) && int(rounds.Load()) == min(minute, concurrentRounds) })
	}
	go stop() //nolint:errcheck // The test's end calls it again.
	expect.Equal(t, "whether the last schedule was due again at once", receive(t, wasDue), true)
}

func TestOneDamagedKeyCostsNoOtherScheduleItsTick(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"index:W20e\x1fb", "directory:b"} {
		t.Run(key, func(t *testing.T) {
			eachWith(t, onePartition, func(r *rig) {
				for _, name := range []string{"a", "b", "c"} {
					r.setSchedule(dueq.Schedule{Name: name, Cron: "@every 1s", Tasks: []dueq.Task{{Type: name}}})
				}
				r.damaged = true
				r.rawData().do("set", key, "of the wrong type")
				r.until("all have fired", func() bool {
					_, _ = r.Compensate(r.ctx)
					return !r.scheduleStatus("a").Last.IsZero() && !r.scheduleStatus("c").Last.IsZero()
				})
				for _, problem := range must(r.Check(r.ctx)) {
					if problem.Type == "a" || problem.Type == "c" {
						r.t.Errorf("Check: %v", problem)
					}
				}
				for _, name := range []string{"a", "c"} {
					r.ok(errOf(r.worker(dueq.WorkerConfig{}, succeed, name).ExecuteNext(r.ctx)))
				}
			})
		})
	}
}

func TestATickIsNotMissedWhileItWaitsForItsTurnAndALeaseDoesNotWait(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	// These are more than one sweep takes, and more than fire at once.
	const schedules = 1000
	r := newRig(t, redistest.Mini(t), onePartition)
	// The lease lasts an hour, and so runs out behind the timers of all the schedules.
	r.advanceTo(calendarStart.Add(time.Second))
	r.enqueue(dueq.Task{Type: "lost"})
	r.leaveRunning(1, "lost")
	s := hourlyReport()
	s.CatchUp = dueq.CatchUpNone
	r.setSchedules(schedules, s)
	r.advanceTo(hourTick(1).Add(40 * time.Second))
	remote, proxy := r.behindPatientProxy(dueq.Config{})
	_, release := holdScript(t, proxy, "schedules")
	defer release()
	sweeps, isSweep := countCalls(proxy, "sweep"), redistest.CallsScript("sweep")
	_, releaseSweeps := holdCommand(t, proxy, func(args []string) bool { return isSweep(args) && sweeps.Load() > 1 })
	defer releaseSweeps()
	remote.work(dueq.WorkerConfig{}, succeed, "other")
	r.until("the first sweep has recovered the lost task", func() bool { return r.count(dueq.Filter{Type: "lost", State: dueq.Running}) == 0 })
	releaseSweeps()

	raw := r.rawData()
	for range 12 {
		r.until("the worker has just said that it is behind", func() bool { return raw.rdb.PTTL(r.ctx, raw.prefix+"worker:behind").Val() > 4*time.Second })
		r.server.Advance(2 * time.Second)
	}
	expect.Equal(t, "the ticks that have fired", r.count(dueq.Filter{Type: "report"}), 0)

	release()
	r.until("every tick has fired", func() bool { return r.count(dueq.Filter{Type: "report"}) == schedules })
}

func TestAScheduleThatIsCatchingUpTakesTurnsWithTheOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), onePartition)
	r.advanceTo(calendarStart.Add(10 * time.Minute))
	r.setSchedules(3, dueq.Schedule{Cron: "@every 1s", CatchUp: dueq.CatchUpAll, Tasks: []dueq.Task{{Type: "behind"}}})
	r.enqueue(dueq.Task{Type: "lost"})
	r.leaveRunning(1, "lost")
	// No machine catches up on a year within the test's timeout.
	r.server.Advance(365 * oneDay)
	r.setSchedule(dueq.Schedule{Name: "neighbour", Cron: "@every 1s", Tasks: []dueq.Task{{Type: "neighbour"}}})
	stop := r.work(dueq.WorkerConfig{}, succeed, "other")
	r.until("the neighbour ticks, and the lost task is recovered", func() bool {
		return r.count(dueq.Filter{Type: "neighbour"}) > 0 && r.count(dueq.Filter{Type: "lost", State: dueq.Running}) == 0
	})
	r.ok(stop())
	for _, status := range must(r.Schedules(r.ctx)) {
		expect.Equal(t, "whether "+status.Name+" has fired", !status.Last.IsZero(), true)
	}
}
