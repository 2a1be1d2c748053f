package acceptance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// This file tests how long a caller waits while Redis is down.

const (
	// outageTimeout is a little less than the 2 seconds for which each caller waits.
	outageTimeout = 1900 * time.Millisecond
	// longestOutageWait is less than the callers in these tests would need if each waited for the
	// callers ahead of it. It leaves room for a busy machine.
	longestOutageWait = 15 * time.Second
	// noTimeouts is a URL query that keeps the client's own timeouts from ending a call first.
	noTimeouts = "?read_timeout=1h&pool_timeout=1h&pool_size=2"
)

// failsAfterOutageTimeout checks that a call fails after its own outage timeout, without waiting for
// the timeouts of other callers too.
func failsAfterOutageTimeout(t *testing.T, name string, call func() error) {
	began := time.Now()
	err := call()
	switch took := time.Since(began); {
	case err == nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
		t.Errorf("%s gave %v, want an error from Redis", name, err)
	case took < outageTimeout || took > longestOutageWait:
		t.Errorf("%s failed after %v, with %v", name, took, err)
	}
}

// enqueueDuringOutage calls Enqueue from more goroutines than ten batches hold, and once more while
// those wait. Every call must fail in time.
func (r *rig) enqueueDuringOutage() {
	var callers sync.WaitGroup
	call := func() {
		failsAfterOutageTimeout(r.t, "Enqueue", func() error { return errOf(r.Enqueue(r.ctx, dueq.Task{Type: "job"})) })
	}
	for range 3000 {
		callers.Go(call)
	}
	<-time.After(outageTimeout / 2)
	call()
	callers.Wait()
}

func TestEveryCallerHasItsOwnOutageTimeout(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(*redistest.Proxy){"cut": (*redistest.Proxy).Cut, "silent": (*redistest.Proxy).Swallow} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, redistest.Target(t), dueq.Config{Partitions: 16})
			ref, proxy := r.enqueue(dueq.Task{Type: "job"}), r.server.Proxy(t)
			q := r.replica(proxy.URL()+noTimeouts, dueq.Config{})
			w, spread := q.worker(dueq.WorkerConfig{}, succeed, "job"), make([]dueq.Task, 100)
			for i := range spread {
				spread[i] = dueq.Task{Type: "job", ShardKey: strconv.Itoa(i)}
			}
			calls := map[string]func() error{
				"EnqueueMany": func() error { return errOf(q.EnqueueMany(q.ctx, spread)) },
				"Get":         func() error { return errOf(q.Get(q.ctx, ref)) },
				"Wait":        func() error { return errOf(q.Wait(q.ctx, ref)) },
				"Cancel":      func() error { return q.Cancel(q.ctx, ref) },
				"Stats":       func() error { return errOf(q.Stats(q.ctx)) },
				"Pause":       func() error { return q.Pause(q.ctx, dueq.Scope{}) },
				"Compensate":  func() error { return errOf(q.Compensate(q.ctx)) },
				"Execute":     func() error { return errOf(w.Execute(q.ctx, ref)) },
				"ExecuteNext": func() error { return errOf(w.ExecuteNext(q.ctx)) },
			}
			if name == "silent" {
				// These calls are not resent, so they fail at once if their connection is cut.
				calls["CancelMany"] = func() error { return errOf(q.CancelMany(q.ctx, dueq.Filter{})) }
				calls["Workers"] = func() error { return errOf(q.Workers(q.ctx)) }
				calls["WithLock"] = func() error { return q.WithLock(q.ctx, "lock", func(context.Context) error { return nil }) }
			}

			outage(proxy)
			var callers sync.WaitGroup
			for name, call := range calls {
				callers.Go(func() { failsAfterOutageTimeout(t, name, call) })
			}
			q.enqueueDuringOutage()
			callers.Wait()
			proxy.Restore()
			q.enqueue(dueq.Task{Type: "job"})
		})
	}
}

func TestEveryCallerHasItsOwnOutageTimeoutWhileRedisRefusesWrites(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Real(t), dueq.Config{})
	// A Redis replica answers scripts that only read. This replica's master never answers, so the
	// replica keeps its data.
	master := redistest.Real(t).Proxy(t)
	master.Swallow()
	host, port, err := net.SplitHostPort(master.Addr())
	r.ok(err)
	rdb := r.server.Client(t)
	r.ok(rdb.Do(r.ctx, "replicaof", host, port).Err())
	r.enqueueDuringOutage()
	r.ok(rdb.Do(r.ctx, "replicaof", "no", "one").Err())
	r.enqueue(dueq.Task{Type: "job"})
}

func TestALoneEnqueueWithAnEndlessContextWaitsOnlyWhileRedisAnswers(t *testing.T) {
	each(t, func(r *rig) {
		proxy := r.server.Proxy(r.t)
		remote := r.replica(proxy.URL()+noTimeouts, dueq.Config{})
		enqueue := func() error { return errOf(remote.Enqueue(context.Background(), dueq.Task{Type: "job"})) }
		r.ok(enqueue())

		_, release := holdScript(r.t, proxy, "register")
		time.AfterFunc(outageTimeout*5/4, release)
		r.ok(enqueue())

		proxy.Swallow()
		failsAfterOutageTimeout(r.t, "Enqueue", enqueue)
		// The failed call may still be on its way, and so may be stored once the proxy forwards again.
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), 2)
		proxy.Restore()
	})
}

func TestSlowCallsOutlastTheOutageTimeoutWhileRedisAnswers(t *testing.T) {
	each(t, func(r *rig) {
		const callers = 10
		remote, proxy := r.behindProxy(dueq.Config{})
		_, release := holdScript(r.t, proxy, "register")
		errs := make(chan error, callers)
		for range callers {
			go func() { errs <- errOf(remote.Enqueue(r.ctx, dueq.Task{Type: "job"})) }()
		}
		time.AfterFunc(outageTimeout*3/2, release)
		for range callers {
			r.ok(receive(r.t, errs))
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), callers)
	})
}

func TestAClaimThatArrivesAfterTheCallerHasGivenUpIsHandedBack(t *testing.T) {
	each(t, func(r *rig) {
		ref, proxy := r.enqueue(dueq.Task{Type: "job", MaxAttempts: 1}), r.server.Proxy(r.t)
		remote := r.replica(proxy.URL()+noTimeouts, dueq.Config{})
		w := remote.worker(dueq.WorkerConfig{Lease: time.Hour}, succeed, "job")
		thawed := make(chan struct{})
		thaw := sync.OnceFunc(func() { close(thawed) })
		defer thaw()
		proxy.Watch(func(args []string) {
			if redistest.IsEval(args) {
				<-thawed
			}
		})
		var handedBack atomic.Bool
		isFinish := redistest.CallsScript("finish")
		proxy.WatchReplies(func(args, _ []string) { handedBack.CompareAndSwap(false, isFinish(args)) })

		_, err := w.Execute(r.ctx, ref)
		wantWords(r.t, fmt.Sprint(err), "no answer from Redis")
		thaw()
		r.until("the task is handed back", func() bool { return handedBack.Load() && r.get(ref).State == dueq.Waiting })
		expect.Equal(r.t, "attempts", r.get(ref).Attempts, 0)
	})
}

func TestExecutesOutcomeOutlastsTheOutageTimeout(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job"})
		remote, proxy := r.behindProxy(dueq.Config{})
		w := remote.worker(dueq.WorkerConfig{Lease: time.Hour}, func(context.Context, *dueq.Attempt) error {
			proxy.Cut()
			time.AfterFunc(outageTimeout*3/2, proxy.Restore)
			return nil
		}, "job")
		status, err := w.Execute(r.ctx, ref)
		r.ok(err)
		expect.Equal(r.t, "state", status.State, dueq.Complete)
	})
}
