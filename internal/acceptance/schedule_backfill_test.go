package acceptance

import (
	"fmt"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

func (r *rig) backfill(s dueq.Schedule, ticks ...time.Time) {
	r.t.Helper()
	for _, tick := range ticks {
		r.ok(r.FireSchedule(r.ctx, s.Name, tick))
	}
}

func inZone(s dueq.Schedule, name string) dueq.Schedule {
	s.Location = must(time.LoadLocation(name))
	return s
}

func TestTheFirstLiveTickWaitsForThoseThatWereBackfilled(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := r.setSchedule(chainedBatch("@hourly", dueq.Discard))
		r.backfill(s, hourTick(-2), hourTick(-1), hourTick(0))
		status := r.scheduleStatus(s.Name)
		wantList(r.t, "Last and Next", []time.Time{status.Last, status.Next}, hourTick(0), hourTick(1))

		r.firesAt(hourTick(1), 1)
		for n := -2; n <= 0; n++ {
			r.tickIs(s, "prepare", hourTick(1), dueq.Blocked)
			r.completeTick(s, hourTick(n), "prepare", "load")
		}
		r.tickIs(s, "prepare", hourTick(1), dueq.Waiting)
	})
}

func TestALiveTickWaitsForABackfilledOneThatItsScheduleSkipped(t *testing.T) {
	t.Parallel()
	for name, skip := range map[string]func(r *rig, s dueq.Schedule){
		"by CatchUp": func(*rig, dueq.Schedule) {},
		"by a pause": func(r *rig, s dueq.Schedule) {
			r.ok(r.PauseSchedule(r.ctx, s.Name))
			r.ok(r.ResumeSchedule(r.ctx, s.Name))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withMovableClock(t, func(r *rig) {
				s := chainedBatch("@hourly", 0)
				s.CatchUp = dueq.CatchUpLatest
				r.setSchedule(s)
				r.advanceTo(hourTick(2).Add(time.Second))
				r.backfill(s, hourTick(1), hourTick(2))
				expect.Equal(r.t, "Last", r.scheduleStatus(s.Name).Last, hourTick(2))
				skip(r, s)

				r.firesAt(hourTick(5), 1)
				for n := 1; n <= 2; n++ {
					r.tickIs(s, "prepare", hourTick(5), dueq.Blocked)
					r.completeTick(s, hourTick(n), "prepare")
				}
				r.tickIs(s, "prepare", hourTick(5), dueq.Waiting)
			})
		})
	}
}

func TestAnOverdueTickThatWasBackfilledFiresOnce(t *testing.T) {
	t.Parallel()
	for _, catchUp := range []dueq.CatchUp{dueq.CatchUpAll, dueq.CatchUpLatest, dueq.CatchUpNone} {
		t.Run(catchUp.String(), func(t *testing.T) {
			withMovableClock(t, func(r *rig) {
				s := r.setSchedule(dueq.Schedule{Name: "hourly", Cron: "@hourly", CatchUp: catchUp, Tasks: []dueq.Task{
					{Type: "report", Retention: dueq.Discard, IgnoreAfter: time.Minute},
					{Type: "merged", Mode: dueq.Update("key")},
				}})
				r.advanceTo(hourTick(3).Add(time.Second))
				for n := 1; n <= 3; n++ {
					r.backfill(s, hourTick(n))
					r.hasTicks("report", hourTick(n))
					r.completeTick(s, hourTick(n), "report")
					expect.Equal(r.t, "the tasks with a Mode", must(r.DeleteMany(r.ctx, dueq.Filter{Type: "merged"})), 1)
				}
				r.firesAt(hourTick(3).Add(time.Minute/2), 0)
				expect.Equal(r.t, "the tasks", r.count(dueq.Filter{}), 0)
				r.firesAt(hourTick(4), 1)
			})
		})
	}
}

func TestABackfillWaitsForTheOverdueTicksBeforeIt(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := r.setSchedule(chainedBatch("@hourly", 0))
		r.advanceTo(hourTick(4).Add(time.Second))
		r.backfill(s, hourTick(3))
		r.hasTicks("prepare", hourTick(1), hourTick(2), hourTick(3))
		r.firesAt(hourTick(5), 2)
		for n := 1; n <= 4; n++ {
			r.tickIs(s, "prepare", hourTick(n+1), dueq.Blocked)
			r.completeTick(s, hourTick(n), "prepare")
		}
		r.tickIs(s, "prepare", hourTick(5), dueq.Waiting)
	})
}

func TestABackfillSkipsMissedTicksAsCatchUpSaysAndKeepsTheChain(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := chainedBatch("@hourly", 0)
		s.CatchUp = dueq.CatchUpLatest
		r.setSchedule(s)
		r.firesAt(hourTick(1), 1)
		r.advanceTo(hourTick(5).Add(10 * time.Minute))
		r.backfill(s, hourTick(3))
		r.firesAt(hourTick(5).Add(11*time.Minute), 1)
		r.hasTicks("prepare", hourTick(1), hourTick(3), hourTick(5))
		for n := 1; n <= 3; n += 2 {
			r.tickIs(s, "prepare", hourTick(n+2), dueq.Blocked)
			r.completeTick(s, hourTick(n), "prepare")
		}
	})
}

func TestABackfillCatchesUpOnMoreTicksThanOneScriptTakes(t *testing.T) {
	t.Parallel()
	const ticks = 300
	r := newRig(t, redistest.Mini(t), onePartition)
	r.advanceTo(calendarStart.Add(10 * time.Minute))
	s := hourlyReport()
	s.CatchUp = dueq.CatchUpAll
	r.setSchedule(s)
	r.advanceTo(hourTick(ticks).Add(time.Second))
	r.backfill(s, hourTick(ticks))
	expect.Equal(t, "the tasks", r.count(dueq.Filter{}), ticks)
	expect.Equal(t, "Next", r.scheduleStatus(s.Name).Next, hourTick(ticks+1))
}

func TestAChainHoldsWhenItsScheduleIsDeletedAndSetAgain(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		old := r.setSchedule(chainedBatch("@hourly", 0))
		r.firesAt(hourTick(1), 1)
		expect.Equal(r.t, "the first tick's dependencies", len(r.get(old.Ref("prepare", hourTick(1))).Task.DependsOn), 0)
		r.ok(r.DeleteSchedule(r.ctx, old.Name))
		s := r.setSchedule(inZone(old, "Asia/Shanghai"))
		r.firesAt(hourTick(2), 1)
		r.tickIs(s, "prepare", hourTick(2), dueq.Blocked)
		r.completeTick(old, hourTick(1), "prepare")
		r.tickIs(s, "prepare", hourTick(2), dueq.Waiting)
	})
}

func TestAnInstantIsOneTickInAnyZone(t *testing.T) {
	withRealClock(t, func(r *rig) {
		s := chainedBatch("0 */15 * * * ? 2020,2190", 0)
		var ticks []time.Time
		for i, zone := range []string{"UTC", "Asia/Shanghai", "Asia/Kathmandu", "America/St_Johns", "Pacific/Chatham", "Pacific/Kiritimati", "Etc/GMT+12"} {
			s = r.setSchedule(inZone(s, zone))
			ticks = append(ticks, time.Date(2020, 1, 5, i, 0, 0, 0, time.UTC))
			r.backfill(s, ticks...)
			r.completeTick(s, ticks[i], "prepare", "load")
			r.hasTicks("prepare", ticks...)
			r.hasTicks("load", ticks...)
		}
	})
}

func TestABackfillInAnotherZoneJoinsTheTasksThatExist(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		old := r.setSchedule(chainedBatch("@hourly", 0))
		r.backfill(old, hourTick(-3), hourTick(0))
		r.ok(r.Delete(r.ctx, old.Ref("prepare", hourTick(0))))
		s := inZone(chainedBatch("@hourly", 0), "Asia/Shanghai")
		s.Tasks = append(s.Tasks, dueq.Task{Type: "added", DependsOn: []dueq.Dependency{{Type: "load"}}})
		r.setSchedule(s)
		r.backfill(s, hourTick(-2), hourTick(0))

		r.tickIs(s, "prepare", hourTick(-2), dueq.Blocked)
		r.completeTick(old, hourTick(-3), "prepare")
		r.tickIs(s, "prepare", hourTick(-2), dueq.Waiting)

		// The deleted task is back under the ID that load waits for.
		r.tickIs(s, "added", hourTick(0), dueq.Blocked)
		r.completeTick(old, hourTick(0), "prepare", "load")
		r.tickIs(s, "added", hourTick(0), dueq.Waiting)
	})
}

func TestAnOverdueTickThatWasBackfilledDoesNotFireAgainInAnotherZone(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		old := r.setSchedule(chainedBatch("@hourly", 0))
		r.advanceTo(hourTick(2).Add(time.Second))
		r.backfill(old, hourTick(1), hourTick(2))
		s := r.setSchedule(inZone(old, "Asia/Shanghai"))
		r.firesAt(hourTick(3), 1)
		r.hasTicks("prepare", hourTick(1), hourTick(2), hourTick(3))
		r.tickIs(s, "prepare", hourTick(3), dueq.Blocked)
		r.completeTick(old, hourTick(1), "prepare")
		r.completeTick(old, hourTick(2), "prepare")
		r.tickIs(s, "prepare", hourTick(3), dueq.Waiting)
	})
}

func TestAChainThatBeginsWithAChangeOfZoneWaitsForTheTickBefore(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		old := r.setSchedule(dueq.Schedule{Name: "batch", Cron: "@hourly", Tasks: []dueq.Task{{Type: "prepare"}}})
		r.firesAt(hourTick(1), 1)
		s := r.setSchedule(inZone(chainedBatch("@hourly", 0), "Asia/Shanghai"))
		r.firesAt(hourTick(2), 1)
		r.tickIs(s, "prepare", hourTick(2), dueq.Blocked)
		r.completeTick(old, hourTick(1), "prepare")
		r.tickIs(s, "prepare", hourTick(2), dueq.Waiting)
	})
}

func TestSchedulesInDifferentZonesDoNotShareTheirTasks(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		for _, zone := range []string{"Europe/Berlin", "Asia/Shanghai"} {
			s := r.setSchedule(inZone(dueq.Schedule{Name: zone, Cron: "@hourly", Tasks: []dueq.Task{{Type: "report", ID: "sales"}}}, zone))
			r.backfill(s, hourTick(0))
			r.tickIs(s, "report", hourTick(0), dueq.Waiting)
		}
	})
}

func TestABackfillFindsEachOfManyTasks(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := dueq.Schedule{Name: "wide", Cron: "@hourly"}
		for i := range 45 {
			s.Tasks = append(s.Tasks, dueq.Task{Type: "report", ID: fmt.Sprint("part@", i), ShardKey: fmt.Sprint(i % 3)})
		}
		r.backfill(r.setSchedule(s), hourTick(0))
		r.backfill(r.setSchedule(inZone(s, "Asia/Shanghai")), hourTick(0))
		expect.Equal(r.t, "the tasks", r.count(dueq.Filter{}), len(s.Tasks))
	})
}
