package acceptance

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

type panickingJSON struct{}

func (panickingJSON) MarshalJSON() ([]byte, error) { panic("on purpose") }

func TestAPanicWhileATickIsPreparedHoldsUpOnlyThatSchedule(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		for _, task := range []dueq.Task{{Type: "asserts", Payload: 1}, {Type: "marshals", URL: "https://example.com/"}, {Type: "sound"}} {
			r.ok(r.SetSchedule(r.ctx, dueq.Schedule{Name: task.Type, Cron: "@hourly", Tasks: []dueq.Task{task}}))
		}
		faulty := r.replica(r.server.URL(), dueq.Config{Prepare: func(_ context.Context, task *dueq.Task) {
			switch task.Type {
			case "asserts":
				task.Headers["number"] = fmt.Sprint(task.Payload.(int))
			case "marshals":
				task.Payload = panickingJSON{}
			}
		}})
		r.advanceTo(hourTick(1))
		report, err := faulty.Compensate(r.ctx)
		expect.Equal(r.t, "the panics that are reported", strings.Count(fmt.Sprint(err), "preparing its tasks panicked"), 2)
		expect.Equal(r.t, "the ticks that fired", report.Fired, 1)

		r.server.Advance(10 * time.Second)
		r.ok(errOf(r.Compensate(r.ctx)))
		expect.Equal(r.t, "the tasks", r.count(dueq.Filter{}), 3)
	})
}

func TestAPrepareThatHangsOrEndsItsGoroutineHoldsUpOnlyThatSchedule(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), onePartition)
	r.advanceTo(calendarStart.Add(10 * time.Minute))
	for _, name := range []string{"exits", "sound"} {
		r.setSchedule(dueq.Schedule{Name: name, Cron: "@hourly", Tasks: []dueq.Task{{Type: name}}})
	}
	s := r.setSchedule(dueq.Schedule{Name: "hangs", Cron: "@hourly", Tasks: []dueq.Task{{Type: "hangs"}}})
	var hung atomic.Int32
	release := make(chan struct{})
	var log logBuffer
	faulty := r.replica(r.server.URL(), dueq.Config{Logger: log.logger(), Prepare: func(_ context.Context, task *dueq.Task) {
		switch task.Type {
		case "exits":
			runtime.Goexit()
		case "hangs":
			hung.Add(1)
			<-release
			task.Headers["prepared"] = "late"
		}
	}})
	faulty.work(dueq.WorkerConfig{}, succeed, "other")
	for n := 1; n <= 2; n++ {
		r.advanceTo(hourTick(n))
		r.until("the sound schedule has fired, and the others are reported", func() bool {
			return r.count(dueq.Filter{Type: "sound"}) == n &&
				strings.Count(log.String(), "preparing its tasks called runtime.Goexit") >= n &&
				strings.Count(log.String(), "preparing its tasks has not returned") >= n
		})
	}
	expect.Equal(t, "the calls that hang", hung.Load(), 1)
	wantWords(t, fmt.Sprint(faulty.FireSchedule(r.ctx, "exits", hourTick(0))), "runtime.Goexit")

	close(release)
	late := s.Ref("hangs", hourTick(1))
	r.until("the slow tick has fired", func() bool { return r.isKept(late) })
	expect.Equal(t, "its header", r.get(late).Task.Headers["prepared"], "late")
	r.until("the schedule goes on", func() bool {
		r.server.Advance(10 * time.Second)
		return r.isKept(s.Ref("hangs", hourTick(2)))
	})
}

func TestAFiringThatFailsInTheBackgroundIsLogged(t *testing.T) {
	t.Parallel()
	for reported, fail := range map[string]func(*dueq.Task){
		"panicked: on purpose": func(*dueq.Task) { panic("on purpose") },
		"in Tasks[0]":          func(task *dueq.Task) { task.Payload = make(chan int) },
	} {
		t.Run(reported, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, redistest.Mini(t), onePartition)
			r.advanceTo(calendarStart.Add(10 * time.Minute))
			r.setSchedule(hourlyReport())
			r.advanceTo(hourTick(1))
			var (
				log   logBuffer
				first sync.Once
			)
			release := make(chan struct{})
			slow := r.replica(r.server.URL(), dueq.Config{Logger: log.logger(), Prepare: func(_ context.Context, task *dueq.Task) {
				first.Do(func() {
					<-release
					fail(task)
				})
			}})
			slow.work(dueq.WorkerConfig{}, succeed, "other")
			r.until("the loop has gone on", func() bool { return strings.Contains(log.String(), "has not returned") })
			close(release)
			r.until("the failure is logged", func() bool { return strings.Contains(log.String(), reported) })
		})
	}
}

func TestCompensateWaitsForASlowPrepare(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), onePartition)
	r.advanceTo(calendarStart.Add(10 * time.Minute))
	r.setSchedule(hourlyReport())
	// The compensation loop in Run would wait for Prepare for only 2 seconds.
	slow := r.replica(r.server.URL(), dueq.Config{Prepare: func(context.Context, *dueq.Task) { time.Sleep(2200 * time.Millisecond) }})
	slow.firesAt(hourTick(1), 1)
	r.hasTicks("report", hourTick(1))
}

func TestCompensateLeavesAPrepareThatHangsWhenItsContextEnds(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		r.setSchedule(hourlyReport())
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		stuck := r.replica(r.server.URL(), dueq.Config{Prepare: func(_ context.Context, task *dueq.Task) {
			if task.Type == "report" {
				cancel()
				<-r.t.Context().Done()
			}
		}})
		r.advanceTo(hourTick(1))
		r.is(errOf(stuck.Compensate(ctx)), context.Canceled)

		r.setSchedule(dueq.Schedule{Name: "sound", Cron: "@hourly", Tasks: []dueq.Task{{Type: "sound"}}})
		r.advanceTo(hourTick(2))
		report, err := stuck.Compensate(r.ctx)
		wantWords(r.t, fmt.Sprint(err), `"hourly": preparing its tasks has not returned`)
		expect.Equal(r.t, "the ticks that fired", report.Fired, 1)
	})
}

func TestATickDoesNotFireWhenItsPrepareHasGivenUp(t *testing.T) {
	withMovableClock(t, func(r *rig) {
		r.setSchedule(hourlyReport())
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		quitter := r.replica(r.server.URL(), dueq.Config{Prepare: func(context.Context, *dueq.Task) { cancel() }})
		r.advanceTo(hourTick(1))
		r.is(errOf(quitter.Compensate(ctx)), context.Canceled)
		r.firesAt(hourTick(1).Add(10*time.Second), 1)
	})
}

// withEachFault runs a test with each way in which a callback can fail to return.
func withEachFault(t *testing.T, test func(r *rig, fault func(), reported string)) {
	t.Helper()
	t.Parallel()
	for reported, fault := range map[string]func(context.Context){
		"panicked":         func(context.Context) { panic("on purpose") },
		"runtime.Goexit":   func(context.Context) { runtime.Goexit() },
		"has not returned": func(ctx context.Context) { <-ctx.Done() },
	} {
		t.Run(reported, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, redistest.Real(t), onePartition), func() { fault(t.Context()) }, reported)
		})
	}
}

func TestLostTasksAreRecoveredWhateverObserveDoes(t *testing.T) {
	withEachFault(t, func(r *rig, fault func(), reported string) {
		r.enqueueN(2, dueq.Task{Type: "job"})
		r.leaveRunning(2, "job")
		r.rawData().expireLeases()
		var (
			log      logBuffer
			observed atomic.Int32
		)
		faulty := r.replica(r.server.URL(), dueq.Config{Logger: log.logger(), Observe: func(dueq.Event) {
			observed.Add(1)
			fault()
		}})
		expect.Equal(r.t, "the report", faulty.compensateOnce(), dueq.Report{Recovered: 2})
		expect.Equal(r.t, "the events", observed.Load(), 2)
		wantWords(r.t, log.String(), "Observe", reported)
	})
}

func TestAWorkerOutlivesAnObserveThatEndsItsGoroutine(t *testing.T) {
	each(t, func(r *rig) {
		var log logBuffer
		events := make(chan dueq.Event, 5)
		faulty := r.replica(r.server.URL(), dueq.Config{Logger: log.logger(), Observe: func(e dueq.Event) {
			events <- e
			runtime.Goexit()
		}})
		refs := r.enqueueN(cap(events), dueq.Task{Type: "job"})
		stop := faulty.work(dueq.WorkerConfig{Concurrency: 2}, succeed, "job")
		for range refs {
			r.completedOnce(receive(r.t, events).Ref)
		}
		r.ok(stop())
		wantWords(r.t, log.String(), "Observe", "runtime.Goexit")
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAWorkerGoesOnWhateverItsLoggerDoes(t *testing.T) {
	withEachFault(t, func(r *rig, fault func(), _ string) {
		lost := r.enqueue(dueq.Task{Type: "lost", MaxAttempts: 1})
		r.leaveRunning(1, "lost")
		r.rawData().expireLeases()
		logging := make(chan struct{})
		began := sync.OnceFunc(func() { close(logging) })
		faulty := r.replica(r.server.URL(), dueq.Config{Logger: slog.New(slog.NewTextHandler(writerFunc(func(p []byte) (int, error) {
			began()
			fault()
			return len(p), nil
		}), nil))})
		faulty.work(dueq.WorkerConfig{}, succeed, "beat")
		receive(r.t, logging)
		r.await(lost, dueq.Failed)

		s := r.setSchedule(dueq.Schedule{Name: "pulse", Cron: "* * * * * *", Tasks: []dueq.Task{{Type: "beat"}}})
		ref := s.Ref("beat", r.scheduleStatus(s.Name).Next)
		r.until("a tick has fired", func() bool { return r.isKept(ref) })
		r.await(ref, dueq.Complete)
		r.ok(r.DeleteSchedule(r.ctx, s.Name))
	})
}
