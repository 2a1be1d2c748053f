package acceptance

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/lua"
)

// loadScript loads a script on each master, and its function if it has one, so that its first call is not resent.
func (r *rig) loadScript(name string) {
	r.t.Helper()
	for _, master := range r.server.Masters() {
		r.ok(master.Client(r.t).ScriptLoad(r.ctx, redistest.ScriptSource(name)).Err())
		if master.HasFunctions() && lua.Function(name) != "" {
			r.ok(master.Client(r.t).FunctionLoadReplace(r.ctx, lua.Library()).Err())
		}
	}
}

// carriesOutcomes matches the exchanges that store an outcome.
func carriesOutcomes() func(args []string) bool {
	// The number of outcomes follows the command, the script, the number of keys, the keys and the guard.
	const outcomeCount = 7
	isExchange := redistest.CallsScript("exchange")
	return func(args []string) bool { return isExchange(args) && args[outcomeCount] != "0" }
}

// holdScript holds calls of a script at the proxy until release is called or the test ends. reached is
// closed when the first call arrives.
func holdScript(t *testing.T, proxy *redistest.Proxy, name string) (reached <-chan struct{}, release func()) {
	return holdCommand(t, proxy, redistest.CallsScript(name))
}

// holdCommand is like holdScript, for the commands that match.
func holdCommand(t *testing.T, proxy *redistest.Proxy, matches func(args []string) bool) (reached <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	proxy.Watch(func(args []string) {
		if matches(args) {
			arrive()
			<-released
		}
	})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return arrived, release
}

// behindProxy returns a replica whose connections go through a proxy of its own.
func (r *rig) behindProxy(cfg dueq.Config) (*rig, *redistest.Proxy) {
	r.t.Helper()
	proxy := r.server.Proxy(r.t)
	return r.replica(proxy.URL(), cfg), proxy
}

// behindPatientProxy is like behindProxy, for a test that only watches or holds calls. The replica waits
// for every answer, so that a busy machine is no outage.
func (r *rig) behindPatientProxy(cfg dueq.Config) (*rig, *redistest.Proxy) {
	r.t.Helper()
	proxy := r.server.Proxy(r.t)
	remote := r.replica(proxy.URL()+"?read_timeout=1h", cfg)
	bridge.Open(remote.Queue).Store.DisableTimeouts()
	return remote, proxy
}

// completedOnce waits for a task to be Complete at its first attempt.
func (r *rig) completedOnce(ref dueq.Ref) {
	r.t.Helper()
	status := r.await(ref, dueq.Complete)
	if status.Attempts != 1 || len(status.Failures) > 0 {
		r.t.Fatalf("task %s took %d attempts, with the failures %v", ref.ID, status.Attempts, status.Failures)
	}
}

func TestOutageAsHandlersReturn(t *testing.T) {
	each(t, func(r *rig) {
		remote, proxy := r.behindProxy(dueq.Config{})
		var runs atomic.Int64
		cut := make(chan struct{})
		w := remote.worker(dueq.WorkerConfig{}, func(context.Context, *dueq.Attempt) error {
			runs.Add(1)
			<-cut
			return nil
		}, "job")
		claimed := r.enqueue(dueq.Task{Type: "job"})
		executed := r.enqueue(dueq.Task{Type: "job", Delay: time.Hour})
		stop := remote.run(w)
		returned := make(chan error, 1)
		go func() {
			_, err := w.Execute(r.ctx, executed)
			returned <- err
		}()
		r.until("both run", func() bool { return runs.Load() == 2 })

		proxy.Cut()
		close(cut)
		defer time.AfterFunc(2*time.Second, proxy.Restore).Stop()

		r.ok(receive(r.t, returned))
		r.completedOnce(claimed)
		r.completedOnce(executed)
		r.ok(stop())
		expect.Equal(r.t, "runs", runs.Load(), 2)
	})
}

func TestOutageLongerThanALease(t *testing.T) {
	each(t, func(r *rig) {
		remote, proxy := r.withoutSweeps()
		ref := r.enqueue(dueq.Task{Type: "job", Backoff: promptBackoff})
		stopped := make(chan error, 1)
		stop := remote.work(dueq.WorkerConfig{Lease: time.Second}, func(ctx context.Context, a *dueq.Attempt) error {
			if a.Number > 1 {
				return nil
			}
			proxy.Swallow()
			<-ctx.Done()
			stopped <- context.Cause(ctx)
			return ctx.Err()
		}, "job")

		r.is(receive(r.t, stopped), dueq.ErrLeaseLost)
		proxy.Restore()
		expect.Equal(r.t, "attempts", r.await(ref, dueq.Complete).Attempts, 2)
		r.ok(stop())
	})
}

func TestDroppedReplyToARegistration(t *testing.T) {
	each(t, func(r *rig) {
		remote, proxy := r.behindProxy(dueq.Config{})
		dropped := proxy.DropReply(redistest.CallsScript("register"))
		receipt, err := remote.Enqueue(r.ctx, dueq.Task{Type: "job", ID: "a"})
		r.ok(err)
		receive(r.t, dropped)
		expect.Equal(r.t, "outcome", receipt.Outcome, dueq.Created)

		dropped = proxy.DropReply(redistest.CallsScript("register"))
		receipts, err := remote.EnqueueMany(r.ctx, []dueq.Task{{Type: "job", ID: "b"}, {Type: "job", ID: "a"}, {Type: "job"}})
		r.ok(err)
		receive(r.t, dropped)
		for i, want := range []dueq.Outcome{dueq.Created, dueq.Duplicate, dueq.Created} {
			expect.Equal(r.t, "outcome", receipts[i].Outcome, want)
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), 3)
	})
}

func TestLateCopyOfARegistrationHasNoEffect(t *testing.T) {
	each(t, func(r *rig) {
		remote, proxy := r.behindProxy(dueq.Config{})
		sent, isRegister := make(chan []string, 8), redistest.CallsScript("register")
		proxy.Watch(func(args []string) {
			if isRegister(args) {
				sent <- args
			}
		})
		ref := remote.enqueue(dueq.Task{Type: "job"})
		var command []any
		for _, arg := range receive(r.t, sent) {
			command = append(command, arg)
		}

		// Send the copy twice: while it is its sender's latest call, and again after the sender has
		// made another call.
		rdb := r.server.Universal(r.t)
		r.ok(r.Delete(r.ctx, ref))
		r.ok(rdb.Do(r.ctx, command...).Err())
		remote.is(remote.Delete(r.ctx, ref), dueq.ErrNotFound)
		if rdb.Do(r.ctx, command...).Err() == nil {
			r.t.Error("a call was answered after its sender had moved on")
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), 0)
	})
}

func TestDroppedRepliesToAWorker(t *testing.T) {
	each(t, func(r *rig) {
		var runs, observed atomic.Int64
		remote, proxy := r.behindProxy(dueq.Config{Observe: func(dueq.Event) { observed.Add(1) }})
		refs := r.enqueueN(10, dueq.Task{Type: "job"})
		claim, outcome := proxy.DropReply(redistest.CallsScript("exchange")), proxy.DropReply(carriesOutcomes())

		// With this lease, a claim that was lost with its reply would not be recovered before the test
		// times out.
		stop := remote.work(dueq.WorkerConfig{Concurrency: 3, Lease: time.Hour}, func(context.Context, *dueq.Attempt) error {
			runs.Add(1)
			return nil
		}, "job")
		receive(r.t, claim)
		receive(r.t, outcome)
		for _, ref := range refs {
			r.completedOnce(ref)
		}
		r.ok(stop())
		expect.Equal(r.t, "runs", runs.Load(), 10)
		expect.Equal(r.t, "observed outcomes", observed.Load(), 10)
	})
}

func TestDroppedRepliesToExecute(t *testing.T) {
	each(t, func(r *rig) {
		remote, proxy := r.behindProxy(dueq.Config{})
		runs, flaky := 0, errors.New("flaky")
		w := remote.worker(dueq.WorkerConfig{}, func(ctx context.Context, a *dueq.Attempt) error {
			runs++
			if a.Number == 1 {
				dropped := proxy.DropReply(redistest.CallsScript("save"))
				r.ok(a.Checkpoint(ctx, "halfway"))
				receive(r.t, dropped)
				return flaky
			}
			var checkpoint string
			_, err := a.LastCheckpoint(&checkpoint)
			return errors.Join(err, a.SetResult(checkpoint))
		}, "job")
		execute := func(ref dueq.Ref) (*dueq.Status, error) {
			claim, outcome := proxy.DropReply(redistest.CallsScript("claim")), proxy.DropReply(redistest.CallsScript("finish"))
			defer receive(r.t, claim)
			defer receive(r.t, outcome)
			return w.Execute(r.ctx, ref)
		}

		for _, retention := range []time.Duration{0, dueq.Discard} {
			runs = 0
			ref := r.enqueue(dueq.Task{Type: "job", Retention: retention})
			status, err := execute(ref)
			r.is(err, flaky)
			expect.Equal(r.t, "state", status.State, dueq.Waiting)
			expect.Equal(r.t, "failures", len(status.Failures), 1)

			status, err = execute(ref)
			r.ok(err)
			expect.Equal(r.t, "state", status.State, dueq.Complete)
			expect.Equal(r.t, "attempts", status.Attempts, 2)
			var result string
			r.ok(status.DecodeResult(&result))
			expect.Equal(r.t, "result", result, "halfway")
			expect.Equal(r.t, "runs", runs, 2)
		}
	})
}

func TestDroppedRepliesToASweep(t *testing.T) {
	each(t, func(r *rig) {
		refs := r.enqueueN(5, dueq.Task{Type: "job"})
		r.leaveRunning(5, "job")
		r.rawData().expireLeases()
		remote, proxy := r.behindProxy(dueq.Config{})
		sweep, finish := proxy.DropReply(redistest.CallsScript("sweep")), proxy.DropReply(redistest.CallsScript("finish"))

		expect.Equal(r.t, "report", remote.compensateOnce(), dueq.Report{Recovered: 5})
		receive(r.t, sweep)
		receive(r.t, finish)
		for _, ref := range refs {
			status := r.get(ref)
			expect.Equal(r.t, "cause", status.Cause, dueq.CauseRetrying)
			expect.Equal(r.t, "failures", len(status.Failures), 1)
		}
	})
}

func TestDroppedRepliesToOperators(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		remote, proxy := r.behindProxy(dueq.Config{})
		ref := r.enqueue(dueq.Task{Type: "job", Delay: time.Hour})
		// Before the resend, another operator undoes the action. If the resend took effect, it would
		// redo the action.
		despite := func(script string, act, undo func() error) {
			r.t.Helper()
			matches, undone := redistest.CallsScript(script), make(chan error, 1)
			undoOnce := sync.OnceFunc(func() { undone <- undo() })
			proxy.WatchReplies(func(args, _ []string) {
				if matches(args) {
					undoOnce()
				}
			})
			dropped := proxy.DropReply(matches)
			r.ok(act())
			receive(r.t, dropped)
			r.ok(receive(r.t, undone))
		}
		later := time.Now().Add(time.Hour)
		postpone := func() error { return r.Reschedule(r.ctx, ref, later) }
		rerun := func() error { return r.Rerun(r.ctx, ref, dueq.RerunOptions{At: later, EvenIfComplete: true}) }
		cancel := func() error { return r.Cancel(r.ctx, ref) }
		wantCause := func(after string, want dueq.Cause) {
			r.t.Helper()
			expect.Equal(r.t, "cause after "+after, r.get(ref).Cause, want)
		}

		despite("reschedule", func() error { return remote.RunNow(r.ctx, ref) }, postpone)
		wantCause("RunNow", dueq.CauseScheduled)
		despite("reschedule", func() error { return remote.Reschedule(r.ctx, ref, time.Unix(1, 0)) }, postpone)
		wantCause("Reschedule", dueq.CauseScheduled)
		despite("cancel", func() error { return remote.Cancel(r.ctx, ref) }, rerun)
		wantCause("Cancel", dueq.CauseScheduled)
		despite("complete", func() error { return remote.MarkComplete(r.ctx, ref) }, rerun)
		wantCause("MarkComplete", dueq.CauseScheduled)

		all := dueq.Scope{}
		despite("pause", func() error { return remote.Pause(r.ctx, all) }, func() error { return r.Resume(r.ctx, all) })
		wantCause("Pause", dueq.CauseScheduled)
		despite("pause", func() error { return remote.Resume(r.ctx, all) }, func() error { return r.Pause(r.ctx, all) })
		wantCause("Resume", dueq.CausePaused)

		r.ok(cancel())
		despite("rerun", func() error { return remote.Rerun(r.ctx, ref, dueq.RerunOptions{}) }, cancel)
		wantCause("Rerun", dueq.CauseCanceled)
		despite("delete", func() error { return remote.Delete(r.ctx, ref) }, func() error {
			_, err := r.Enqueue(r.ctx, dueq.Task{Type: ref.Type, ID: ref.ID})
			return err
		})
		wantCause("Delete", dueq.CausePaused)
	})
}

func TestDroppedRepliesToBulkActions(t *testing.T) {
	each(t, func(r *rig) {
		remote, proxy := r.behindProxy(dueq.Config{})
		r.enqueueN(30, dueq.Task{Type: "job"})
		despite := func(script string, act func(context.Context, dueq.Filter) (int, error)) {
			r.t.Helper()
			dropped := proxy.DropReply(redistest.CallsScript(script))
			n, err := act(r.ctx, dueq.Filter{})
			r.ok(err)
			expect.Equal(r.t, "tasks changed by "+script, n, 30)
			receive(r.t, dropped)
		}
		despite("cancel", remote.CancelMany)
		despite("rerun", func(ctx context.Context, f dueq.Filter) (int, error) {
			return remote.RerunMany(ctx, f, dueq.RerunOptions{})
		})
		despite("delete", remote.DeleteMany)
	})
}

func TestScriptFlushDuringBulkRegistration(t *testing.T) {
	each(t, func(r *rig) {
		remote, proxy := r.behindProxy(dueq.Config{})
		rdb, isRegister := r.rawData().rdb, redistest.CallsScript("register")
		var masters []*redis.Client
		if r.server.HasFunctions() {
			for _, master := range r.server.Masters() {
				masters = append(masters, master.Client(r.t))
			}
		}
		var flushes atomic.Int64
		proxy.WatchReplies(func(args, _ []string) {
			if isRegister(args) && rdb.ScriptFlush(r.ctx).Err() == nil {
				for _, master := range masters {
					if err := master.FunctionFlush(r.ctx).Err(); err != nil {
						r.t.Error(err)
					}
				}
				flushes.Add(1)
			}
		})
		tasks := make([]dueq.Task, 300)
		for i := range tasks {
			tasks[i].Type = "job"
		}
		for range 2 {
			receipts, err := remote.EnqueueMany(r.ctx, tasks)
			r.ok(err)
			for _, receipt := range receipts {
				expect.Equal(r.t, "outcome", receipt.Outcome, dueq.Created)
			}
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), 600)
		if flushes.Load() < 2 {
			r.t.Errorf("the scripts were flushed %d times, want once after each call", flushes.Load())
		}
	})
}

// This test is not parallel, so that every new goroutine belongs to it.
func TestShutdownWhileRedisIsSilent(t *testing.T) {
	r := newRig(t, redistest.Target(t), dueq.Config{Partitions: 2})
	proxy := r.server.Proxy(t)
	r.enqueueN(2, dueq.Task{Type: "job"})
	others := []goleak.Option{
		goleak.IgnoreCurrent(),
		goleak.IgnoreAnyFunction("github.com/dueq/dueq/internal/redistest.(*link).relay"),
	}

	// With these durations, the test times out if Run waits for a read or for a lease.
	remote := r.replica(proxy.URL()+"?read_timeout=1h", dueq.Config{})
	started := make(chan struct{}, 2)
	stop := remote.work(dueq.WorkerConfig{Lease: time.Hour, ShutdownGrace: 50 * time.Millisecond}, func(ctx context.Context, _ *dueq.Attempt) error {
		started <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	}, "job")
	receive(t, started)
	receive(t, started)
	proxy.Swallow()
	var renewing atomic.Bool
	isRenew := redistest.CallsScript("renew")
	proxy.Watch(func(args []string) { renewing.CompareAndSwap(false, isRenew(args) || args[0] == "hello") })
	r.until("a call is swallowed", renewing.Load)

	returned := make(chan error, 1)
	go func() { returned <- stop() }()
	if receive(t, returned) == nil {
		t.Error("Run returned nil, though its tasks were not handed back")
	}
	r.ok(remote.Close())
	var leak error
	defer func() { r.ok(leak) }()
	r.until("its goroutines have ended", func() bool {
		leak = goleak.Find(others...)
		return leak == nil
	})
}

func TestClocksFiveMinutesApart(t *testing.T) {
	t.Parallel()
	for name, skew := range map[string]time.Duration{"Redis ahead": 5 * time.Minute, "Redis behind": -5 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const delay, lease = 300 * time.Millisecond, 4 * time.Second
			r := newRig(t, redistest.Mini(t), dueq.Config{})
			r.server.Advance(skew)
			redisNow, err := r.server.Client(t).Time(r.ctx).Result()
			r.ok(err)
			expect.Equal(t, "skew", time.Until(redisNow).Round(5*time.Minute), skew)

			began := time.Now()
			for range 2 {
				r.work(dueq.WorkerConfig{Lease: lease}, func(ctx context.Context, _ *dueq.Attempt) error {
					if waited := time.Since(began); waited < delay {
						t.Errorf("started after %v, before its delay of %v", waited, delay)
					}
					select {
					case <-ctx.Done():
						return context.Cause(ctx)
					case <-time.After(lease + lease/4):
						return nil
					}
				}, "job")
			}
			r.completedOnce(r.enqueue(dueq.Task{Type: "job", Delay: delay, Timeout: time.Minute, MaxAttempts: 1}))
		})
	}
}
