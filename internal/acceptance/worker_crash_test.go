package acceptance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

const crashExitCode = 7

var (
	hangingChild    = defineWorkerChild("hanging", time.Hour, checkpointAndHang, "job")
	shortLeaseChild = defineWorkerChild("short lease", time.Second, checkpointAndHang, "job")

	exitingChild = defineWorkerChild("exiting", time.Hour, func(_ context.Context, a *dueq.Attempt) error {
		fmt.Println("attempt", a.Number)
		os.Exit(crashExitCode)
		return nil
	}, "job")

	promptBackoff = policy.Fixed(time.Millisecond)
)

func checkpointAndHang(ctx context.Context, a *dueq.Attempt) error {
	if err := a.Checkpoint(context.WithoutCancel(ctx), a.IdempotencyKey); err != nil {
		return err
	}
	fmt.Println("started", a.ID)
	select {}
}

// withoutSweeps is behindProxy with a proxy that refuses sweeps. If a short lease runs
// out on a busy machine, the replica's own workers then do not take the task over too early.
func (r *rig) withoutSweeps() (*rig, *redistest.Proxy) {
	r.t.Helper()
	remote, proxy := r.behindProxy(dueq.Config{})
	refuseAtProxy("ERR this test allows no sweep", redistest.CallsScript("sweep"))(r, proxy)
	return remote, proxy
}

// crashWorker runs a worker in a new replica until ready returns, and then closes that replica as if
// it had crashed. The worker's leases last for an hour, or until expireLeases.
func (r *rig) crashWorker(slots int, h dueq.Handler, taskType string, ready func()) {
	r.t.Helper()
	doomed := r.replica(r.server.URL(), dueq.Config{})
	stop := doomed.work(dueq.WorkerConfig{Concurrency: slots, Lease: time.Hour}, h, taskType)
	ready()
	r.ok(doomed.Close())
	r.is(stop(), dueq.ErrClosed)
}

// leaveRunning leaves n tasks of a type Running without a worker.
func (r *rig) leaveRunning(n int, taskType string) {
	r.t.Helper()
	var started atomic.Int64
	r.crashWorker(n, func(ctx context.Context, _ *dueq.Attempt) error {
		started.Add(1)
		<-ctx.Done()
		return ctx.Err()
	}, taskType, func() {
		r.until("all have started", func() bool { return started.Load() == int64(n) })
	})
}

func (r *rig) compensateOnce() dueq.Report {
	r.t.Helper()
	report, err := r.Compensate(r.ctx)
	r.ok(err)
	return *report
}

func TestKilledWorkersTaskIsFinishedByAnother(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", ID: "a", Backoff: promptBackoff})
		_, proxy := r.withoutSweeps()
		child := r.spawnAt(proxy.URL(), shortLeaseChild)
		child.expect("started a")
		child.kill()

		r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
			var key string
			if _, err := a.LastCheckpoint(&key); err != nil || key != a.IdempotencyKey {
				r.t.Errorf("the checkpoint is %q (%v), want the idempotency key %q", key, err, a.IdempotencyKey)
			}
			return nil
		}, "job")

		status := r.await(ref, dueq.Complete)
		expect.Equal(r.t, "attempts", status.Attempts, 2)
		expect.Equal(r.t, "failures", len(status.Failures), 1)
		lost := status.Failures[0]
		if held := lost.EndedAt.Sub(lost.StartedAt); held < time.Second || !strings.Contains(lost.Error, "worker was lost") {
			r.t.Errorf("the first attempt ended after %v with %q, want a whole lease and a lost worker", held, lost.Error)
		}
	})
}

func TestHandlerThatExitsItsProcessRunsOutOfAttempts(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", MaxAttempts: 3, Backoff: promptBackoff})
		for attempt := 1; attempt <= 3; attempt++ {
			child := r.spawn(exitingChild)
			child.expect(fmt.Sprint("attempt ", attempt))
			expect.Equal(r.t, "exit code", child.exitCode(), crashExitCode)
			r.rawData().expireLeases()
		}

		survivor := r.spawn(exitingChild)
		status := r.await(ref, dueq.Failed)
		survivor.stop()
		expect.Equal(r.t, "attempts", status.Attempts, 3)
		expect.Equal(r.t, "failures", len(status.Failures), 3)
		expect.Equal(r.t, "cause", status.Cause, dueq.CauseLost)
		if !strings.Contains(status.Reason, "worker was lost") {
			r.t.Errorf("the reason %q does not name the lost worker", status.Reason)
		}
	})
}

func TestCanceledTaskWhoseWorkerDiesIsNotRetried(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", ID: "a", Backoff: promptBackoff})
		child := r.spawn(hangingChild)
		child.expect("started a")
		r.ok(r.Cancel(r.ctx, ref))
		child.kill()
		r.rawData().expireLeases()

		r.work(dueq.WorkerConfig{}, succeed, "job")
		status := r.await(ref, dueq.Canceled)
		expect.Equal(r.t, "attempts", status.Attempts, 1)
		expect.Equal(r.t, "cause", status.Cause, dueq.CauseCanceled)
	})
}

// sweepRace starts a task whose lease has expired in Redis, and a sweep whose call of heldScript is
// held at a proxy. complete lets the handler return, and finishSweep lets the sweep go on.
func sweepRace(r *rig, heldScript string) (ref dueq.Ref, complete func() error, finishSweep func() dueq.Report) {
	r.t.Helper()
	ref = r.enqueue(dueq.Task{Type: "job", Backoff: promptBackoff})
	ownerProxy, sweeperProxy := r.server.Proxy(r.t), r.server.Proxy(r.t)
	holdScript(r.t, ownerProxy, "renew")
	reached, release := holdScript(r.t, sweeperProxy, heldScript)

	started, proceed := make(chan struct{}), make(chan struct{})
	owner := r.replica(ownerProxy.URL(), dueq.Config{}).worker(dueq.WorkerConfig{Lease: time.Hour}, func(context.Context, *dueq.Attempt) error {
		close(started)
		<-proceed
		return nil
	}, "job")
	executed := make(chan error, 1)
	go func() {
		_, err := owner.Execute(r.ctx, ref)
		executed <- err
	}()
	receive(r.t, started)
	r.rawData().expireLeases()

	sweeper, swept := r.replica(sweeperProxy.URL(), dueq.Config{}), make(chan dueq.Report, 1)
	go func() {
		report, err := sweeper.Compensate(r.ctx)
		if err != nil {
			r.t.Error(err)
		}
		swept <- *report
	}()
	receive(r.t, reached)

	complete = func() error {
		close(proceed)
		return receive(r.t, executed)
	}
	return ref, complete, func() dueq.Report {
		release()
		return receive(r.t, swept)
	}
}

func TestTaskThatCompletesAheadOfASweepStaysComplete(t *testing.T) {
	each(t, func(r *rig) {
		ref, complete, finishSweep := sweepRace(r, "sweep")
		r.ok(complete())
		expect.Equal(r.t, "report", finishSweep(), dueq.Report{})
		status := r.get(ref)
		expect.Equal(r.t, "state", status.State, dueq.Complete)
		expect.Equal(r.t, "failures", len(status.Failures), 0)
	})
}

func TestOutcomeInTheMiddleOfASweepIsRefused(t *testing.T) {
	each(t, func(r *rig) {
		ref, complete, finishSweep := sweepRace(r, "finish")
		r.is(complete(), dueq.ErrLeaseLost)
		expect.Equal(r.t, "report", finishSweep(), dueq.Report{Recovered: 1})
		expect.Equal(r.t, "state", r.get(ref).State, dueq.Waiting)
	})
}

func TestTaskThatIsCanceledInTheMiddleOfASweepIsNotRetried(t *testing.T) {
	each(t, func(r *rig) {
		ref, complete, finishSweep := sweepRace(r, "finish")
		r.ok(r.Cancel(r.ctx, ref))
		finishSweep()
		r.is(complete(), dueq.ErrLeaseLost)
		r.wantState(ref, dueq.Canceled, dueq.CauseCanceled)
		expect.Equal(r.t, "attempts", r.get(ref).Attempts, 1)
	})
}

func TestSweeperThatStallsIsSweptInTurn(t *testing.T) {
	each(t, func(r *rig) {
		ref, complete, finishSweep := sweepRace(r, "finish")
		r.is(complete(), dueq.ErrLeaseLost)
		r.rawData().expireLeases()
		expect.Equal(r.t, "the second sweep", r.compensateOnce(), dueq.Report{Recovered: 1})
		r.work(dueq.WorkerConfig{}, succeed, "job")
		r.await(ref, dueq.Complete)

		stalled := finishSweep()
		status := r.get(ref)
		expect.Equal(r.t, "state", status.State, dueq.Complete)
		expect.Equal(r.t, "failures", len(status.Failures), 1)
		expect.Equal(r.t, "the stalled sweep", stalled, dueq.Report{})
	})
}

func TestExpiredTasksRecoverBesideDamagedOnes(t *testing.T) {
	each(t, func(r *rig) {
		refs := r.enqueueN(100, dueq.Task{Type: "job", Backoff: promptBackoff})
		r.leaveRunning(100, "job")
		raw := r.rawData()
		raw.record(refs[0]).set("garbage")
		raw.record(refs[57]).set(raw.record(refs[57]).get()[:10])
		raw.expireLeases()

		expect.Equal(r.t, "report", r.compensateOnce(), dueq.Report{Recovered: 98, Damaged: 2})
		r.work(dueq.WorkerConfig{}, succeed, "job")
		for i, ref := range refs {
			if i == 0 || i == 57 {
				expect.Equal(r.t, "cause", r.await(ref, dueq.Failed).Cause, dueq.CauseDamaged)
			} else {
				expect.Equal(r.t, "attempts", r.await(ref, dueq.Complete).Attempts, 2)
			}
		}
	})
}

func TestAHandlerThatIgnoresItsContextIsAbandonedAndWritesNothing(t *testing.T) {
	each(t, func(r *rig) {
		stubborn := r.enqueue(dueq.Task{Type: "job", ID: "stubborn", Timeout: 10 * time.Millisecond, Backoff: promptBackoff})
		other := r.enqueue(dueq.Task{Type: "job", ID: "other"})
		remote, _ := r.withoutSweeps()
		wake, late := make(chan struct{}), make(chan error, 1)
		release := sync.OnceFunc(func() { close(wake) })
		defer release()
		stop := remote.work(dueq.WorkerConfig{Concurrency: 1, Lease: time.Second}, func(ctx context.Context, a *dueq.Attempt) error {
			if a.Ref != stubborn || a.Number > 1 {
				return a.SetResult("in time")
			}
			<-wake
			err := a.SetResult("late")
			late <- a.Checkpoint(context.WithoutCancel(ctx), "late")
			return err
		}, "job")

		r.await(other, dueq.Complete)
		first := r.await(stubborn, dueq.Complete).Failures[0]
		if ran := first.EndedAt.Sub(first.StartedAt); ran < time.Second || !strings.Contains(first.Error, "abandoned") {
			r.t.Errorf("the first attempt ended after %v with %q, want it abandoned after a lease", ran, first.Error)
		}

		release()
		r.is(receive(r.t, late), dueq.ErrLeaseLost)
		r.ok(stop())
		var result string
		r.ok(r.get(stubborn).DecodeResult(&result))
		expect.Equal(r.t, "result", result, "in time")
	})
}

func TestRestartingABusyWorkerSpendsNoAttempt(t *testing.T) {
	each(t, func(r *rig) {
		restarts := 40 // miniredis is slow.
		if r.server.Real() {
			restarts = 200
		}
		tasks := restarts + 20
		refs := r.enqueueN(tasks, dueq.Task{Type: "job", MaxAttempts: 1})
		var completions atomic.Int64
		mayFinish := make(chan struct{})
		w := r.worker(dueq.WorkerConfig{Concurrency: 4, ShutdownGrace: time.Millisecond}, func(ctx context.Context, _ *dueq.Attempt) error {
			select {
			case <-mayFinish:
				completions.Add(1)
				return nil
			case <-ctx.Done():
				return errors.New("not done")
			}
		}, "job")

		for range restarts {
			stop := r.run(w)
			// Finishing a task frees a slot, so a claim for that slot is in flight as the worker stops.
			select {
			case mayFinish <- struct{}{}:
			case <-time.After(waitTimeout):
				r.t.Fatal("no task has started")
			}
			r.ok(stop())
			expect.Equal(r.t, "running after a stop", r.count(dueq.Filter{State: dueq.Running}), 0)
		}

		close(mayFinish)
		r.run(w)
		for _, ref := range refs {
			expect.Equal(r.t, "attempts", r.await(ref, dueq.Complete).Attempts, 1)
		}
		expect.Equal(r.t, "completions", completions.Load(), int64(tasks))
	})
}
