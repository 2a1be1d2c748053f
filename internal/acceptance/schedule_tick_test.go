package acceptance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

// calendarStart is midnight on a Sunday that is later than any real clock.
var calendarStart = time.Date(2040, 1, 1, 0, 0, 0, 0, time.UTC)

func hourTick(n int) time.Time { return calendarStart.Add(time.Duration(n) * time.Hour) }

// withMovableClock runs a test on miniredis with 1 and with 8 partitions. The clock starts ten minutes
// after calendarStart.
func withMovableClock(t *testing.T, test func(r *rig)) {
	t.Helper()
	t.Parallel()
	for _, partitions := range []int{1, 8} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, redistest.Mini(t), dueq.Config{Partitions: partitions})
			r.advanceTo(calendarStart.Add(10 * time.Minute))
			test(r)
		})
	}
}

// withRealClock runs a test with 1 and with 8 partitions, on miniredis and on real Redis.
func withRealClock(t *testing.T, test func(r *rig)) {
	t.Helper()
	t.Parallel()
	for _, partitions := range []int{1, 8} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) { eachWith(t, dueq.Config{Partitions: partitions}, test) })
	}
}

func (r *rig) advanceTo(at time.Time) {
	r.t.Helper()
	now, err := r.server.Client(r.t).Time(r.ctx).Result()
	r.ok(err)
	r.server.Advance(at.Sub(now))
}

// firesAt moves the clock to a time, and checks how many ticks a compensation pass then fires.
func (r *rig) firesAt(at time.Time, want int) {
	r.t.Helper()
	r.advanceTo(at)
	expect.Equal(r.t, fmt.Sprint("ticks fired at ", at), r.compensateOnce().Fired, want)
}

// setSchedule stores a schedule, and returns it.
func (r *rig) setSchedule(s dueq.Schedule) dueq.Schedule {
	r.t.Helper()
	r.ok(r.SetSchedule(r.ctx, s))
	return s
}

func (r *rig) scheduleStatus(name string) dueq.ScheduleStatus {
	r.t.Helper()
	all, err := r.Schedules(r.ctx)
	r.ok(err)
	i := slices.IndexFunc(all, func(s dueq.ScheduleStatus) bool { return s.Name == name })
	if i < 0 {
		r.t.Fatalf("there is no schedule %q", name)
	}
	return all[i]
}

// hasTicks checks that the tasks of a type belong to exactly the ticks given.
func (r *rig) hasTicks(taskType string, want ...time.Time) {
	r.t.Helper()
	var got []time.Time
	for _, status := range r.listAll(dueq.Filter{Type: taskType}) {
		got = append(got, status.Tick.UTC())
	}
	slices.SortFunc(got, time.Time.Compare)
	wantList(r.t, "ticks of "+taskType, got, want...)
}

func (r *rig) tickIs(s dueq.Schedule, taskType string, tick time.Time, want dueq.State) {
	r.t.Helper()
	ref := s.Ref(taskType, tick)
	expect.Equal(r.t, fmt.Sprint("state of ", ref), r.get(ref).State, want)
}

func (r *rig) completeTick(s dueq.Schedule, tick time.Time, types ...string) {
	r.t.Helper()
	for _, taskType := range types {
		r.tickIs(s, taskType, tick, dueq.Waiting)
		r.ok(r.MarkComplete(r.ctx, s.Ref(taskType, tick)))
	}
}

func hourlyReport() dueq.Schedule {
	return dueq.Schedule{Name: "hourly", Cron: "@hourly", Tasks: []dueq.Task{{Type: "report"}}}
}

// chainedBatch returns a schedule in which prepare depends on the previous tick's prepare, and load
// depends on prepare.
func chainedBatch(cron string, retention time.Duration) dueq.Schedule {
	return dueq.Schedule{Name: "batch", Cron: cron, Tasks: []dueq.Task{
		{Type: "load", Retention: retention, DependsOn: []dueq.Dependency{{Type: "prepare"}}},
		{Type: "prepare", Retention: retention, DependsOn: []dueq.Dependency{{Type: "prepare", PreviousTick: true}}},
	}}
}

// A tickLog records the ticks for which each type's handler ran. It is safe for concurrent use.
type tickLog struct {
	mu   sync.Mutex
	runs map[string][]time.Time
}

func (l *tickLog) note(a *dueq.Attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.runs[a.Type] = append(l.runs[a.Type], a.Tick.UTC())
}

func (l *tickLog) of(taskType string) []time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(slices.Values(l.runs[taskType]), time.Time.Compare)
}

func TestFiveReplicasFireEachTickOnceWhileTheySetTheSchedule(t *testing.T) {
	withRealClock(t, func(r *rig) {
		s := dueq.Schedule{Name: "pulse", Cron: "@every 1s", CatchUp: dueq.CatchUpAll, Tasks: []dueq.Task{
			{Type: "kept"}, {Type: "discarded", Retention: dueq.Discard},
		}}
		first := r.scheduleStatus(r.setSchedule(s).Name).Next
		third := first.Add(2 * time.Second)
		log := &tickLog{runs: map[string][]time.Time{}}
		var replicas []*rig
		for range 5 {
			replica, proxy := r.behindProxy(dueq.Config{})
			for _, script := range []string{"sweep", "schedule", "relay", "deliver"} {
				proxy.DropReply(redistest.CallsScript(script))
			}
			replica.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
				if log.note(a); a.Type == "kept" && a.Tick.Equal(third) {
					return dueq.Permanent(errOnPurpose)
				}
				return nil
			}, "kept", "discarded")
			replicas = append(replicas, replica)
		}
		for round := 0; len(log.of("kept")) < 4; round++ {
			var setting sync.WaitGroup
			for i, replica := range replicas {
				changed := s
				changed.Tasks = []dueq.Task{withPayload(s.Tasks[0], round+i), s.Tasks[1]}
				setting.Go(func() {
					if err := replica.SetSchedule(r.ctx, changed); err != nil {
						r.t.Error(err)
					}
				})
			}
			setting.Wait()
			r.ok(r.ctx.Err())
			<-time.After(100 * time.Millisecond) // paces the load, and waits for nothing
		}
		r.ok(r.PauseSchedule(r.ctx, s.Name))

		var want []time.Time
		for tick, last := first, r.scheduleStatus(s.Name).Last; !tick.After(last); tick = tick.Add(time.Second) {
			want = append(want, tick)
		}
		for _, taskType := range []string{"kept", "discarded"} {
			r.until("every tick has run", func() bool { return len(log.of(taskType)) >= len(want) })
			wantList(r.t, "runs of "+taskType, log.of(taskType), want...)
		}
		r.await(s.Ref("kept", third), dueq.Failed)
		r.await(s.Ref("kept", third.Add(time.Second)), dueq.Complete)
	})
}

// repeatProneTasks returns tasks that would run again if their tick were registered again after they had ended.
func repeatProneTasks() []dueq.Task {
	return []dueq.Task{
		{Type: "discarded", Retention: dueq.Discard},
		{Type: "merged", Mode: dueq.MergeBy("all", time.Millisecond)},
		{Type: "updated", Mode: dueq.Update("one")},
	}
}

// endsOneOfEach checks that each of a schedule's types has one Waiting task, and marks that task complete.
func (r *rig) endsOneOfEach(s dueq.Schedule) {
	r.t.Helper()
	for _, task := range s.Tasks {
		waiting := r.listAll(dueq.Filter{Type: task.Type, State: dueq.Waiting})
		expect.Equal(r.t, "waiting tasks of "+task.Type, len(waiting), 1)
		r.ok(r.MarkComplete(r.ctx, waiting[0].Ref))
	}
}

// skipWithoutMailbox skips a test of the script deliver where a tick needs none, as in its schedule's own partition.
func (r *rig) skipWithoutMailbox(script string) {
	if script == "deliver" && r.partitions() == 1 {
		r.t.Skip("the script that moves the cursor registers the tasks too")
	}
}

func TestAReplicaThatStallsWhileFiringRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"schedules", "schedule", "deliver"} {
		t.Run("before "+script, func(t *testing.T) {
			withMovableClock(t, func(r *rig) {
				r.skipWithoutMailbox(script)
				s := r.setSchedule(dueq.Schedule{Name: "hourly", Cron: "@hourly", Tasks: repeatProneTasks()})
				stalled, proxy := r.behindProxy(dueq.Config{})
				reached, release := holdScript(r.t, proxy, script)
				r.advanceTo(hourTick(1))
				done := make(chan error, 1)
				go func() { done <- errOf(stalled.Compensate(r.ctx)) }()
				receive(r.t, reached)

				r.trimAfter(10 * time.Second)
				r.endsOneOfEach(s)
				release()
				r.ok(receive(r.t, done))
				r.trimAfter(10 * time.Second)
				expect.Equal(r.t, "waiting tasks", r.count(dueq.Filter{State: dueq.Waiting}), 0)
			})
		})
	}
}

func TestAReplicaThatIsCutOffWhileFiringLosesNothing(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"sweep", "schedule", "deliver"} {
		t.Run("after "+script, func(t *testing.T) {
			withMovableClock(t, func(r *rig) {
				r.skipWithoutMailbox(script)
				s := r.setSchedule(dueq.Schedule{Name: "hourly", Cron: "@hourly", Tasks: repeatProneTasks()})
				lost, proxy := r.behindProxy(dueq.Config{})
				ctx, die := context.WithCancel(r.ctx)
				defer die()
				matches := redistest.CallsScript(script)
				proxy.WatchReplies(func(args, reply []string) {
					text := strings.Join(reply, " ")
					if matches(args) && !strings.Contains(text, "NOSCRIPT") && (script != "sweep" || strings.Contains(text, s.Name)) {
						proxy.Cut()
						die()
					}
				})
				r.advanceTo(hourTick(1))
				r.is(errOf(lost.Compensate(ctx)), context.Canceled)

				r.trimAfter(10 * time.Second)
				r.endsOneOfEach(s)
				r.trimAfter(10 * time.Second)
				expect.Equal(r.t, "waiting tasks", r.count(dueq.Filter{State: dueq.Waiting}), 0)
			})
		})
	}
}

func TestATicksIDsAndAttemptsAreInTheSchedulesZone(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := r.setSchedule(dueq.Schedule{
			Name: "morning", Cron: "0 9 * * *", Location: must(time.LoadLocation("Asia/Kathmandu")),
			Tasks: []dueq.Task{
				{Type: "report", ShardKey: "eu", Mode: dueq.Update("summary")},
				{Type: "report"},
				{Type: "mail", ID: "ada", ShardKey: "eu", Delay: time.Hour},
			},
		})
		tick := calendarStart.Add(3*time.Hour + 15*time.Minute)
		r.firesAt(tick.Add(-30*time.Second), 0)
		r.firesAt(tick.Add(30*time.Second), 1)
		expect.Equal(r.t, "Ref", s.Ref("report", tick), dueq.Ref{Type: "report", ID: "morning@2040-01-01T09:00:00+05:45"})
		expect.Equal(r.t, "Ref", s.Ref("mail", tick), dueq.Ref{Type: "mail", ID: "ada@2040-01-01T09:00:00+05:45", ShardKey: "eu"})
		dueAfter(r.t, r.get(s.Ref("mail", tick)), tick, time.Hour)
		r.ok(errOf(r.executeWith(s.Ref("report", tick), func(_ context.Context, a *dueq.Attempt) error {
			expect.Equal(r.t, "Tick", a.Tick.Format(time.RFC3339)+" "+a.Tick.Location().String(), "2040-01-01T09:00:00+05:45 Asia/Kathmandu")
			return nil
		})))
	})
}

func TestAFixedTimeFiresOnceOnTheDaysWhenClocksChange(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		zone := must(time.LoadLocation("America/New_York"))
		for _, row := range []struct {
			cron, day, want string
		}{
			{"30 2 * * *", "2040-03-11", "2040-03-11T03:30:00-04:00"},
			{"30 1 * * *", "2040-11-04", "2040-11-04T01:30:00-04:00"},
		} {
			midnight := must(time.ParseInLocation(time.DateOnly, row.day, zone))
			r.advanceTo(midnight)
			r.setSchedule(dueq.Schedule{Name: "night", Cron: row.cron, Location: zone, Tasks: []dueq.Task{{Type: row.day}}})
			fired := 0
			for range 10 {
				r.server.Advance(30 * time.Minute)
				fired += r.compensateOnce().Fired
			}
			expect.Equal(r.t, "ticks", fired, 1)
			wantList(r.t, "IDs", listedIDs(r.listAll(dueq.Filter{Type: row.day})), "night@"+row.want)
			r.ok(r.DeleteSchedule(r.ctx, "night"))
		}
	})
}

func TestCatchUpDecidesAboutMissedTicks(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		for _, c := range []dueq.CatchUp{0, dueq.CatchUpLatest, dueq.CatchUpAll, dueq.CatchUpNone} {
			name := "catch up " + c.String()
			r.setSchedule(dueq.Schedule{Name: name, Cron: "@hourly", CatchUp: c, Tasks: []dueq.Task{{Type: name}}})
		}
		r.setSchedule(chainedBatch("@hourly", 0))
		r.firesAt(hourTick(1).Add(30*time.Second), 5) // late, but not missed
		r.firesAt(hourTick(2).Add(61*time.Second), 4)
		r.firesAt(hourTick(5).Add(30*time.Minute), 8)
		r.firesAt(hourTick(7), 7)

		all := []time.Time{hourTick(1), hourTick(2), hourTick(3), hourTick(4), hourTick(5), hourTick(6), hourTick(7)}
		r.hasTicks("catch up all", all...)
		r.hasTicks("prepare", all...)
		r.hasTicks("catch up latest", hourTick(1), hourTick(2), hourTick(5), hourTick(7))
		r.hasTicks("catch up ", hourTick(1), hourTick(2), hourTick(5), hourTick(7))
		r.hasTicks("catch up none", hourTick(1), hourTick(7))
	})
}

func TestCatchUpAfterAThousandTicks(t *testing.T) {
	skipIfShort(t)
	withMovableClock(t, func(r *rig) {
		for _, c := range []dueq.CatchUp{dueq.CatchUpLatest, dueq.CatchUpAll, dueq.CatchUpNone} {
			r.setSchedule(dueq.Schedule{Name: c.String(), Cron: "@hourly", CatchUp: c, Tasks: []dueq.Task{{Type: c.String()}}})
		}
		r.firesAt(hourTick(1000).Add(10*time.Minute), 1001)
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{Type: "all"}), 1000)
		r.hasTicks("latest", hourTick(1000))
		r.hasTicks("none")
		expect.Equal(r.t, "Next", r.scheduleStatus("none").Next, hourTick(1001))
	})
}

func TestStepsWaitForEachOtherAndForThePreviousTick(t *testing.T) {
	t.Parallel()
	for name, retention := range map[string]time.Duration{"kept": 0, "discarded": dueq.Discard} {
		t.Run(name, func(t *testing.T) {
			withMovableClock(t, func(r *rig) {
				s := r.setSchedule(chainedBatch("@hourly", retention))
				r.firesAt(hourTick(1), 1)
				r.completeTick(s, hourTick(1), "prepare", "load")
				r.firesAt(hourTick(4), 3)
				for n := 2; n <= 4; n++ {
					expect.Equal(r.t, "waiting tasks", r.count(dueq.Filter{State: dueq.Waiting}), 1)
					r.completeTick(s, hourTick(n), "prepare", "load")
				}
				if retention == dueq.Discard {
					r.hasTicks("prepare", hourTick(4))
					r.hasTicks("load")
				}
			})
		})
	}
}

func TestAChainThatSkipsTicksWaitsForTheLastThatFired(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := chainedBatch("@hourly", 0)
		s.CatchUp = dueq.CatchUpLatest
		r.setSchedule(s)
		r.firesAt(hourTick(1), 1)
		r.firesAt(hourTick(5), 1)
		r.tickIs(s, "prepare", hourTick(5), dueq.Blocked)
		r.completeTick(s, hourTick(1), "prepare")
		r.tickIs(s, "prepare", hourTick(5), dueq.Waiting)
	})
}

func TestATickMayDependOnATaskOutsideItsSchedule(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		gate := r.enqueue(dueq.Task{Type: "report", ID: "migration"})
		s := hourlyReport()
		s.Tasks[0].DependsOn = dueq.Needs(gate)
		r.setSchedule(s)
		r.firesAt(hourTick(1), 1)
		r.tickIs(s, "report", hourTick(1), dueq.Blocked)
		r.ok(r.MarkComplete(r.ctx, gate))
		r.tickIs(s, "report", hourTick(1), dueq.Waiting)
	})
}

func TestAMonthlyChainOutlivesTheDefaultRetention(t *testing.T) {
	t.Parallel()
	for name, refire := range map[string]bool{"left alone": false, "fired again": true} {
		t.Run(name, func(t *testing.T) {
			withMovableClock(t, func(r *rig) {
				s := r.setSchedule(chainedBatch("@monthly", 0))
				for month := 1; month <= 3; month++ {
					tick := calendarStart.AddDate(0, month, 0)
					r.firesAt(tick, 1)
					r.completeTick(s, tick, "prepare", "load")
					if refire {
						r.ok(r.FireSchedule(r.ctx, s.Name, tick))
					}
					r.trimAfter(20 * 24 * time.Hour)
					r.hasTicks("prepare", tick)
					r.hasTicks("load")
				}
			})
		})
	}
}

func TestAChainHoldsAcrossAChangeOfZone(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		old := r.setSchedule(chainedBatch("@hourly", 0))
		r.firesAt(hourTick(1), 1)
		moved := old
		moved.Location = must(time.LoadLocation("Europe/Berlin"))
		r.setSchedule(moved)
		r.firesAt(hourTick(2), 1)
		r.tickIs(moved, "prepare", hourTick(2), dueq.Blocked)
		r.completeTick(old, hourTick(1), "prepare")
		r.tickIs(moved, "prepare", hourTick(2), dueq.Waiting)
	})
}

func TestAStepThatIsAddedToAChainStartsAtItsFirstTick(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		r.setSchedule(dueq.Schedule{Name: "batch", Cron: "@hourly", Tasks: []dueq.Task{{Type: "load"}}})
		r.firesAt(hourTick(1), 1)
		s := r.setSchedule(chainedBatch("@hourly", 0))
		r.firesAt(hourTick(2), 1)
		r.tickIs(s, "prepare", hourTick(2), dueq.Waiting)
	})
}

func TestADeletedTaskOfThePreviousTickMeetsOnlyIfExists(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := r.setSchedule(dueq.Schedule{Name: "batch", Cron: "@hourly", Tasks: []dueq.Task{
			{Type: "lenient", DependsOn: []dueq.Dependency{{Type: "prepare", PreviousTick: true, IfExists: true}}},
			{Type: "strict", DependsOn: []dueq.Dependency{{Type: "prepare", PreviousTick: true}}},
			{Type: "prepare"},
		}})
		r.firesAt(hourTick(1), 1)
		r.ok(r.Delete(r.ctx, s.Ref("prepare", hourTick(1))))
		r.firesAt(hourTick(3), 2)
		r.tickIs(s, "lenient", hourTick(2), dueq.Waiting)
		r.tickIs(s, "strict", hourTick(2), dueq.Blocked)
		r.tickIs(s, "lenient", hourTick(3), dueq.Blocked)
	})
}

func TestATickKeepsItsTasksModesPoliciesAndURLs(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := r.setSchedule(dueq.Schedule{Name: "hourly", Cron: "@hourly", Tasks: []dueq.Task{
			{Type: "merged", Payload: "same", Mode: dueq.Merge(time.Minute)},
			{Type: "updated", Mode: dueq.Update("one")},
			{Type: "alone", Policy: policy.IgnoreIfRunning(), Timeout: dueq.Forever},
			{Type: "hook", URL: "https://example.com/hook", Payload: map[string]int{"n": 1}},
		}})
		r.firesAt(hourTick(1), 1)
		r.firesAt(hourTick(2), 1)
		r.hasTicks("merged", hourTick(1))
		r.hasTicks("updated", hourTick(2))
		if id := r.listAll(dueq.Filter{Type: "merged"})[0].ID; strings.Contains(id, "@") {
			r.t.Errorf("a task with a Mode has the ID %q, want a generated one", id)
		}

		h, started := r.parking()
		w := r.worker(dueq.WorkerConfig{}, h, "alone")
		var calls atomic.Int32
		w.HandleURLs(func(_ context.Context, a *dueq.Attempt) error {
			if body, err := a.PayloadJSON(); err == nil && string(body) == `{"n":1}` && a.URL == s.Tasks[3].URL {
				calls.Add(1)
			}
			return nil
		})
		r.run(w)
		receive(r.t, started)
		r.await(s.Ref("alone", hourTick(2)), dueq.Ignored)
		r.await(s.Ref("hook", hourTick(1)), dueq.Complete)
		r.await(s.Ref("hook", hourTick(2)), dueq.Complete)
		expect.Equal(r.t, "calls of the URL", calls.Load(), 2)
	})
}

func TestFireScheduleFillsAGapInOrder(t *testing.T) {
	withRealClock(t, func(r *rig) {
		s := r.setSchedule(chainedBatch("0 0 0 1 1 ? 2020,2021,2190", 0))
		before := r.scheduleStatus(s.Name)
		first, second := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC)
		for _, tick := range []time.Time{first, second, first.In(time.FixedZone("", 3600))} {
			r.ok(r.FireSchedule(r.ctx, s.Name, tick))
		}
		r.hasTicks("prepare", first, second)
		r.tickIs(s, "prepare", second, dueq.Blocked)
		r.completeTick(s, first, "prepare", "load")
		r.completeTick(s, second, "prepare", "load")
		after := r.scheduleStatus(s.Name)
		wantList(r.t, "Last and Next", []time.Time{after.Last, after.Next}, second, before.Next)

		for _, at := range []time.Time{{}, first.Add(time.Second), first.Add(time.Microsecond), first.AddDate(20000, 0, 0)} {
			r.refuses(r.FireSchedule(r.ctx, s.Name, at), dueq.ErrInvalid, "tick")
		}
	})
}

func TestATickAfterAPauseWaitsForThoseThatFilledIt(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := r.setSchedule(chainedBatch("@monthly", 0))
		february, march, april := calendarStart.AddDate(0, 1, 0), calendarStart.AddDate(0, 2, 0), calendarStart.AddDate(0, 3, 0)
		r.firesAt(february, 1)
		r.completeTick(s, february, "prepare", "load")
		r.ok(r.PauseSchedule(r.ctx, s.Name))
		r.advanceTo(march.Add(time.Hour))
		r.ok(r.FireSchedule(r.ctx, s.Name, march))
		r.ok(r.ResumeSchedule(r.ctx, s.Name))
		r.firesAt(april, 1)
		r.tickIs(s, "prepare", april, dueq.Blocked)
		r.completeTick(s, march, "prepare", "load")
		r.tickIs(s, "prepare", april, dueq.Waiting)
	})
}

func TestATickThatWasFiredAheadOfTheLoopIsStillKeptForTheNext(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		s := r.setSchedule(chainedBatch("@monthly", 0))
		february, march := calendarStart.AddDate(0, 1, 0), calendarStart.AddDate(0, 2, 0)
		r.advanceTo(february.Add(-time.Hour))
		r.refuses(r.FireSchedule(r.ctx, s.Name, february), dueq.ErrInvalid, "tick")
		r.advanceTo(february.Add(time.Second))
		r.ok(r.FireSchedule(r.ctx, s.Name, february))
		r.completeTick(s, february, "prepare", "load")
		r.firesAt(february.Add(time.Hour), 0)
		r.tickIs(s, "prepare", february, dueq.Complete)
		r.trimAfter(20 * 24 * time.Hour)
		r.firesAt(march, 1)
		r.tickIs(s, "prepare", march, dueq.Waiting)
	})
}

// The cap on retained tasks with generated IDs takes over 10,000 tasks and a minute to show, so this
// test checks which index holds the tasks instead.
func TestATicksIDsCountAsGeneratedForRetention(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		r.ok(r.MarkComplete(r.ctx, r.enqueue(dueq.Task{Type: "report"})))
		indexes := func() []string {
			return slices.DeleteFunc(r.lastingKeys(), func(key string) bool { return !strings.Contains(key, "report") })
		}
		generated := indexes()
		s := r.setSchedule(hourlyReport())
		r.firesAt(hourTick(1), 1)
		r.completeTick(s, hourTick(1), "report")
		wantList(r.t, "indexes", indexes(), generated...)

		r.ok(r.MarkComplete(r.ctx, r.enqueue(dueq.Task{Type: "report", ID: "chosen"})))
		expect.Equal(r.t, "indexes with a chosen ID", len(indexes()), len(generated)+1)
	})
}
