package acceptance

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

func TestAChangedScheduleNeverGoesBack(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := hourlyReport()
		s.CatchUp, s.Tasks[0].Retention = dueq.CatchUpAll, dueq.Discard
		r.setSchedule(s)
		r.firesAt(hourTick(1), 1)
		r.completeTick(s, hourTick(1), "report")

		r.advanceTo(hourTick(1).Add(25 * time.Minute))
		s.Cron = "*/20 * * * *"
		r.setSchedule(s)
		r.firesAt(hourTick(1).Add(40*time.Minute), 1)

		// A tick that is due when the schedule changes still fires, with the new tasks.
		r.advanceTo(hourTick(2).Add(5 * time.Minute))
		s.Tasks = []dueq.Task{{Type: "summary"}}
		r.setSchedule(s)
		expect.Equal(r.t, "ticks", r.compensateOnce().Fired, 1)
		r.hasTicks("report", hourTick(1).Add(40*time.Minute))
		r.hasTicks("summary", hourTick(2))
	})
}

func TestTicksDuringAPauseAreSkipped(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := r.setSchedule(chainedBatch("@hourly", 0))
		r.firesAt(hourTick(1), 1)
		r.ok(r.PauseSchedule(r.ctx, s.Name))
		r.ok(r.PauseSchedule(r.ctx, s.Name))
		s.Tasks[0].Payload = "changed"
		r.setSchedule(s)
		r.firesAt(hourTick(3).Add(10*time.Second), 0)
		if status := r.scheduleStatus(s.Name); !status.Paused || !status.Next.IsZero() || status.Last != hourTick(1) {
			r.t.Fatalf("got %+v, want it paused after its first tick", status)
		}

		r.ok(r.ResumeSchedule(r.ctx, s.Name))
		expect.Equal(r.t, "ticks", r.compensateOnce().Fired, 0)
		r.advanceTo(hourTick(4))
		r.ok(r.ResumeSchedule(r.ctx, s.Name)) // must not skip the tick that is due
		expect.Equal(r.t, "ticks", r.compensateOnce().Fired, 1)
		r.hasTicks("prepare", hourTick(1), hourTick(4))
		r.tickIs(s, "prepare", hourTick(4), dueq.Blocked)
	})
}

func TestADeletedScheduleLeavesNoKey(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		before := r.lastingKeys()
		s := r.setSchedule(chainedBatch("@hourly", 0))
		r.firesAt(hourTick(1), 1)
		r.ok(r.DeleteSchedule(r.ctx, s.Name))
		r.completeTick(s, hourTick(1), "prepare", "load")
		r.firesAt(hourTick(2), 0)
		for _, err := range []error{
			r.DeleteSchedule(r.ctx, s.Name), r.PauseSchedule(r.ctx, s.Name),
			r.ResumeSchedule(r.ctx, s.Name), r.FireSchedule(r.ctx, s.Name, hourTick(1)),
		} {
			r.refuses(err, dueq.ErrNotFound, s.Name)
		}
		expect.Equal(r.t, "trimmed", r.trimAfter(8*24*time.Hour), 2)
		wantList(r.t, "keys", slices.DeleteFunc(r.lastingKeys(), func(key string) bool {
			return slices.Contains(before, key) || strings.HasSuffix(key, ":counters")
		}))
	})
}

func TestAScheduleEndsWithItsLastYear(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := hourlyReport()
		s.Cron = "0 0 1 1 1 ? 2040"
		r.setSchedule(s)
		r.firesAt(hourTick(1), 1)
		r.firesAt(hourTick(1).AddDate(1, 0, 0), 0)
		expect.Equal(r.t, "Next", r.scheduleStatus(s.Name).Next, time.Time{})

		// Replicas that still set the ended schedule at startup must not get an error.
		r.setSchedule(s)
		s.Tasks[0].Payload = "changed"
		r.setSchedule(s)
		s.Cron = "0 0 1 1 1 ? 2039"
		r.refuses(r.SetSchedule(r.ctx, s), dueq.ErrInvalid, "Cron")
	})
}

func TestSchedulesReturnsWhatWasSet(t *testing.T) {
	withRealClock(t, func(r *rig) {
		s := r.setSchedule(dueq.Schedule{
			Name: "a {b}:c; é", Cron: "0 0 12 1 6 ? 2190", Location: must(time.LoadLocation("Asia/Tokyo")), CatchUp: dueq.CatchUpNone,
			Tasks: []dueq.Task{
				{
					Type: "full", ID: "id", ShardKey: "eu", Payload: map[string]any{"to": "ada"}, Headers: map[string]string{"a": "b"},
					Delay: time.Minute, Timeout: dueq.Forever, MaxAttempts: 3, Backoff: policy.Steps(time.Second, time.Minute),
					Priority: -2, Retention: dueq.Discard, Policy: policy.Queue().Rate(2, time.Second).Per("x y"),
					Executor: "gpu", IgnoreAfter: time.Hour,
					DependsOn: []dueq.Dependency{{Type: "full", ID: "id", ShardKey: "eu", PreviousTick: true, AnyOutcome: true}},
				},
				{Type: "updated", Mode: dueq.Update("a b").Within(time.Hour)},
			},
		})
		status := r.scheduleStatus(s.Name)
		if !reflect.DeepEqual(status.Tasks, s.Tasks) {
			r.t.Errorf("Tasks:\n got %+v\nwant %+v", status.Tasks, s.Tasks)
		}
		expect.Equal(r.t, "status",
			fmt.Sprint(status.Cron, " ", status.Location, status.CatchUp, status.Paused, status.Last.IsZero(), status.Err, status.Next),
			"0 0 12 1 6 ? 2190 Asia/Tokyo none false true <nil> 2190-06-01 12:00:00 +0900 JST")
		r.setSchedule(status.Schedule)
	})
}

func TestIdleSchedulesAreListedInOrderAndCauseNoCalls(t *testing.T) {
	withRealClock(t, func(r *rig) {
		count := 20
		if r.server.Real() {
			count = 450 // several pages
		}
		var want, got []string
		for i := range count {
			want = append(want, fmt.Sprintf("%03d", i))
			r.setSchedule(dueq.Schedule{Name: want[i], Cron: "0 0 0 1 1 ? 2190", Tasks: []dueq.Task{{Type: "report"}}})
		}
		for _, status := range must(r.Schedules(r.ctx)) {
			got = append(got, status.Name)
		}
		wantList(r.t, "names", got, want...)

		idle, proxy := r.behindProxy(dueq.Config{})
		var peeks, others atomic.Int32
		isSweep, isRead := redistest.CallsScript("sweep"), redistest.CallsScript("schedules")
		proxy.Watch(func(args []string) {
			if redistest.IsPeek(args) && strings.Contains(args[1], "{0.") {
				peeks.Add(1)
			} else if isSweep(args) || isRead(args) {
				others.Add(1)
			}
		})
		idle.work(dueq.WorkerConfig{}, succeed, "report")
		r.until("the worker has peeked", func() bool { return peeks.Load() >= 3 })
		expect.Equal(r.t, "calls about timers and schedules", others.Load(), 0)
	})
}

func TestCronIDNamesTheNextTickInTheCallersZone(t *testing.T) {
	t.Parallel()
	tokyo := must(time.LoadLocation("Asia/Tokyo"))
	for _, row := range []struct {
		cron string
		from time.Time
		want string
	}{
		{"23 0/1 * * * ?", calendarStart, "2040-01-01T00:00:23Z"},
		{"23 0/1 * * * ?", calendarStart.Add(22999 * time.Millisecond), "2040-01-01T00:00:23Z"},
		{"23 0/1 * * * ?", calendarStart.Add(23 * time.Second), "2040-01-01T00:01:23Z"},
		{" @Daily", calendarStart.In(tokyo), "2040-01-02T00:00:00+09:00"},
		{"@every 90s", calendarStart.Add(time.Minute), "2040-01-01T00:01:30Z"},
	} {
		expect.Equal(t, row.cron, must(dueq.CronID(row.cron, row.from)), row.want)
	}
	for cron, cause := range map[string]string{"0 0 31 2 *": "day-of-month", "TZ=UTC": "zone", "0 0 0 1 1 ? 2020": "no tick"} {
		(&rig{t: t}).refuses(errOf(dueq.CronID(cron, calendarStart)), dueq.ErrInvalid, "Cron", cause)
	}
}

func TestABadScheduleIsRefusedByFieldAndNothingIsStored(t *testing.T) {
	withRealClock(t, func(r *rig) {
		before := r.keyNames()
		refused := func(s dueq.Schedule, want error, words ...string) {
			r.t.Helper()
			err := r.SetSchedule(r.ctx, s)
			r.refuses(err, want, words...)
			expect.Equal(r.t, "the error of ValidateSchedule", fmt.Sprint(dueq.ValidateSchedule(s, dueq.Config{})), fmt.Sprint(err))
		}
		report := hourlyReport().Tasks
		refused(dueq.Schedule{Cron: "@daily", Tasks: report}, dueq.ErrInvalid, "Name")
		refused(dueq.Schedule{Name: "a\nb", Cron: "@daily", Tasks: report}, dueq.ErrInvalid, "Name")
		refused(dueq.Schedule{Name: strings.Repeat("n", 129), Cron: "@daily", Tasks: report}, dueq.ErrTooLarge, "Name")
		refused(dueq.Schedule{Name: "s", Cron: "@daily", Tasks: report, CatchUp: 9}, dueq.ErrInvalid, "CatchUp")
		for cron, cause := range map[string]string{
			"": "empty", "0 0 31 2 *": "day-of-month", "TZ=UTC": "zone", ", * * * *": "minute",
			"0 0 0 ? * 2 *": "ambiguous", "0 0 0 1 1 ? 2020": "no tick",
		} {
			refused(dueq.Schedule{Name: "s", Cron: cron, Tasks: report}, dueq.ErrInvalid, "Cron", cause)
		}
		for _, zone := range []*time.Location{time.Local, {}, time.FixedZone("mine", 60), time.FixedZone("Europe/Berlin", 3600)} {
			refused(dueq.Schedule{Name: "s", Cron: "@daily", Location: zone, Tasks: report}, dueq.ErrInvalid, "Location")
		}

		on := func(taskType string) []dueq.Dependency { return []dueq.Dependency{{Type: taskType}} }
		large := dueq.Task{Type: "a", Mode: dueq.Update("k"), Payload: make([]byte, 900<<10)}
		for _, row := range []struct {
			want  error
			words string
			tasks []dueq.Task
		}{
			{dueq.ErrInvalid, "Tasks", nil},
			{dueq.ErrTooLarge, "Tasks", make([]dueq.Task, 1001)},
			{dueq.ErrTooLarge, "Tasks", []dueq.Task{large, large, large}},
			{dueq.ErrInvalid, "Tasks[1] Type", []dueq.Task{{Type: "a"}, {}}},
			{dueq.ErrInvalid, "Tasks[1] ID", []dueq.Task{{Type: "a"}, {Type: "a", ID: "s"}}},
			// There is room for a tick that ends in Z, but not for one with an offset.
			{dueq.ErrTooLarge, "Tasks[0] ID", []dueq.Task{{Type: "a", ID: strings.Repeat("i", 487)}}},
			{dueq.ErrInvalid, "Tasks[0] ID", []dueq.Task{{Type: "a", ID: "i", Mode: dueq.Update("k")}}},
			{dueq.ErrInvalid, "Tasks[0] RunAt", []dueq.Task{{Type: "a", RunAt: calendarStart}}},
			{dueq.ErrInvalid, "Tasks[0] Delay", []dueq.Task{{Type: "a", Delay: -1}}},
			{dueq.ErrInvalid, "Tasks[0] Payload", []dueq.Task{{Type: "a", Payload: func() {}}}},
			{dueq.ErrInvalid, "Tasks[0] Policy", []dueq.Task{{Type: "a", Policy: policy.Limit(0)}}},
			{dueq.ErrInvalid, "Tasks[0] URL", []dueq.Task{{Type: "a", URL: "nowhere"}}},
			{dueq.ErrInvalid, "Tasks[0] DependsOn[0] ID", []dueq.Task{{Type: "a", DependsOn: on("misspelled")}}},
			{dueq.ErrInvalid, "Tasks[0] PreviousTick", []dueq.Task{{Type: "a", DependsOn: []dueq.Dependency{{Type: "b", ID: "i", PreviousTick: true}}}}},
			{dueq.ErrInvalid, "Tasks[0] Mode", []dueq.Task{{Type: "a", DependsOn: on("b")}, {Type: "b", Mode: dueq.Update("k")}}},
			{dueq.ErrInvalid, "cycle", []dueq.Task{{Type: "a", DependsOn: on("a")}}},
			{dueq.ErrInvalid, "cycle", []dueq.Task{{Type: "a", DependsOn: on("b")}, {Type: "b", DependsOn: on("a")}}},
		} {
			refused(dueq.Schedule{Name: "s", Cron: "@daily", Tasks: row.tasks}, row.want, strings.Fields(row.words)...)
		}
		wantList(r.t, "keys", r.keyNames(), before...)
	})
}

// scheduleDamages are commands that damage a schedule's key. The key is inserted as their first argument.
var scheduleDamages = map[string][]any{
	"garbled definition": {"hset", "definition", "\xc1"},
	"garbled state":      {"hset", "state", "\xc1"},
	"no key":             {"del"},
	"wrong type":         {"set", "text"},
}

// scheduleKey returns the key that holds a schedule.
func (r *rig) scheduleKey(name string) string {
	keys := r.keyNames()
	return keys[slices.IndexFunc(keys, func(key string) bool { return strings.HasSuffix(key, ":schedule:"+name) })]
}

func (r *rig) damageSchedule(name string, damage []any) {
	r.t.Helper()
	r.ok(r.server.Universal(r.t).Do(r.ctx, append([]any{damage[0], r.scheduleKey(name)}, damage[1:]...)...).Err())
}

func TestADamagedScheduleIsShownAndCanBeReplacedOrDeleted(t *testing.T) {
	withRealClock(t, func(r *rig) {
		s := hourlyReport()
		for how, damage := range scheduleDamages {
			r.damageSchedule(r.setSchedule(s).Name, damage)
			if status := r.scheduleStatus(s.Name); status.Err == nil {
				r.t.Errorf("%s: Schedules shows no error", how)
			}
			r.ok(r.scheduleStatus(r.setSchedule(s).Name).Err)
			r.damageSchedule(s.Name, damage)
			r.ok(r.DeleteSchedule(r.ctx, s.Name))
			expect.Equal(r.t, how+": schedules", len(must(r.Schedules(r.ctx))), 0)
			r.check()
		}

		r.damageSchedule(r.setSchedule(s).Name, []any{"hdel", "revision"})
		r.ok(r.PauseSchedule(r.ctx, s.Name))
		r.check()

		index := strings.TrimSuffix(r.scheduleKey(s.Name), ":"+s.Name) + "s"
		r.ok(r.server.Universal(r.t).Del(r.ctx, index).Err())
		r.ok(r.scheduleStatus(r.setSchedule(s).Name).Err)
	})
}

func TestDamagedSchedulesStopNoOtherAndCauseNoBusyLoop(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		r.damaged = true
		s := hourlyReport()
		s.CatchUp = dueq.CatchUpAll
		for how, damage := range scheduleDamages {
			s.Name = how
			r.damageSchedule(r.setSchedule(s).Name, damage)
		}
		s.Name = "healthy"
		r.setSchedule(s)

		r.advanceTo(hourTick(300)) // more than one step fires
		report, err := r.Compensate(r.ctx)
		expect.Equal(r.t, "ticks", report.Fired, 300)
		for how := range scheduleDamages {
			wantWords(r.t, fmt.Sprint(err), how, "damaged")
		}

		log := &logBuffer{}
		replica, proxy := r.behindProxy(dueq.Config{Logger: log.logger()})
		r.advanceTo(hourTick(301))
		replica.work(dueq.WorkerConfig{}, succeed)
		r.until("the next tick has fired", func() bool { return r.isKept(s.Ref("report", hourTick(301))) })
		r.until("the damage is logged", func() bool { return strings.Contains(log.String(), "wrong type") })
		r.awaitQuiet(proxy)
	})
}

func TestIgnoreAfterDropsTheTicksThatFiredWhileTheirHandlerWasAbsent(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := r.setSchedule(dueq.Schedule{Name: "poll", Cron: "@hourly", CatchUp: dueq.CatchUpNone, Tasks: []dueq.Task{
			{Type: "every"}, {Type: "fresh", IgnoreAfter: 30 * time.Minute},
		}})
		// Another service's worker fires each tick on time, so none is missed.
		for n := 1; n <= 3; n++ {
			r.firesAt(hourTick(n), 1)
		}
		log := &tickLog{runs: map[string][]time.Time{}}
		r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
			log.note(a)
			return nil
		}, "every", "fresh")
		for n, fresh := range []dueq.State{dueq.Ignored, dueq.Ignored, dueq.Complete} {
			r.await(s.Ref("every", hourTick(n+1)), dueq.Complete)
			r.await(s.Ref("fresh", hourTick(n+1)), fresh)
		}
		wantList(r.t, "the runs with IgnoreAfter", log.of("fresh"), hourTick(3))
	})
}

func TestAnExpressionThatIsEasyToMisreadIsLoggedAndKeepsItsMeaning(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		log := &logBuffer{}
		replica := r.replica(r.server.URL(), dueq.Config{Logger: log.logger()})
		s := replica.setSchedule(hourlyReport())
		expect.Equal(r.t, "a warning about @hourly", strings.Contains(log.String(), "cron"), false)

		s.Cron = "*/90 * * * *"
		for range 2 {
			replica.setSchedule(s)
		}
		expect.Equal(r.t, "the warnings", strings.Count(log.String(), "@every 90m"), 2)
		wantWords(r.t, log.String(), "schedule=hourly", "Sun 2040-01-01T01:00:00Z, Sun 2040-01-01T02:00:00Z")
	})
}

func TestQuartzsOwnSpellingsFire(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		for cron, want := range map[string]time.Time{
			"0 /5 * * * ?": calendarStart.Add(15 * time.Minute), "0 0 0 L-1W * ?": calendarStart.AddDate(0, 0, 29),
		} {
			r.setSchedule(dueq.Schedule{Name: cron, Cron: cron, Tasks: []dueq.Task{{Type: cron}}})
			status := r.scheduleStatus(cron)
			expect.Equal(r.t, "Cron", status.Cron, cron)
			expect.Equal(r.t, "Next", status.Next, want)
		}
		r.firesAt(calendarStart.AddDate(0, 0, 29), 2)
	})
}

func TestAListedScheduleKeepsEveryDigitOfItsPayloads(t *testing.T) {
	each(t, func(r *rig) {
		const amounts = `[1.234567890123456789,19.90]`
		s := r.setSchedule(dueq.Schedule{Name: "fees", Cron: "@yearly", Tasks: []dueq.Task{{Type: "fee", Payload: json.RawMessage(amounts)}, {Type: "bare"}}})
		r.setSchedule(r.scheduleStatus(s.Name).Schedule)
		tasks := r.scheduleStatus(s.Name).Tasks
		expect.Equal(r.t, "the payload", string(must(json.Marshal(tasks[0].Payload))), amounts)
		expect.Equal(r.t, "no payload", tasks[1].Payload, nil)
	})
}
