package compat

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// upgrade calls Upgrade, which must succeed.
func (n *namespace) upgrade() {
	n.t.Helper()
	n.new.do("Upgrade")
	expect.Equal(n.t, "the format", n.format(), 2)
}

// open opens the namespace in the test's own process.
func (n *namespace) open(url string) *dueq.Queue {
	n.t.Helper()
	q, err := dueq.Open(n.t.Context(), url, dueq.Config{MustExist: true})
	must(n.t, err)
	n.t.Cleanup(func() { q.Close() })
	return q
}

// overview returns all that a user can read of the stored data.
func (p *process) overview() string {
	p.t.Helper()
	return toJSON(p.t, []any{ask[any](p, "List", dueq.Filter{}), p.schedules(), ask[dueq.Stats](p, "Stats").Paused})
}

// expectFenced fails the test unless the release is shut out of every partition.
func (n *namespace) expectFenced() {
	n.t.Helper()
	expect.Equal(n.t, "the format", n.format(), 2)
	for partition := range partitions {
		n.old.send("Enqueue", n.taskIn(partition, "")).isFenced()
	}
	n.new.expectSound()
}

func TestReleaseCannotOpenFormat2(t *testing.T) {
	t.Parallel()
	for name, create := range map[string]func(*testing.T) *redistest.Server{
		"new": func(t *testing.T) *redistest.Server {
			server := redistest.Target(t)
			launch(t, current).do("Open", server.URL(), partitions)
			return server
		},
		"upgraded": func(t *testing.T) *redistest.Server {
			n := newNamespace(t)
			n.upgrade()
			return n.server
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			launch(t, release).send("Open", create(t).URL(), 0).failsSaying("its format is 2")
		})
	}
}

func TestUpgradeKeepsTheData(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	stored := n.populate()
	paused := n.old.enqueue(dueq.Task{Type: pausedScope.Type})
	failed := n.old.execute(stored[0]["plain"])
	failed.end(permanent)
	before := n.new.overview()

	n.upgrade()
	expect.Equal(t, "the data", n.new.overview(), before)
	expect.Equal(t, "the data in a new process", n.join(current).overview(), before)

	// If the seqs started again from the beginning, these tasks would overwrite the stored ones.
	count := n.new.count(0)
	for partition := range partitions {
		for _, task := range n.everyKind(partition, "new ") {
			n.new.enqueue(task)
			count++
		}
	}
	expect.Equal(t, "the tasks", n.new.count(0), count)

	n.new.do("Rerun", failed.Ref, dueq.RerunOptions{})
	again := n.new.execute(failed.Ref)
	expect.Equal(t, "the IdempotencyKey", again.IdempotencyKey, failed.IdempotencyKey)
	again.end(success)

	n.new.await(paused, dueq.Waiting, dueq.CausePaused)
	n.new.do("Resume", pausedScope)
	n.new.await(paused, dueq.Waiting, dueq.CauseDue)
	for partition := range partitions {
		s := n.yearlySchedule(partition)
		n.new.do("FireSchedule", s.Name, pastTick)
		n.new.do("DeleteSchedule", s.Name)
		until(t, "the tick has arrived", func() bool { return n.new.exists(refAt(s.Tasks[0], pastTick)) })
	}
	// The fence outlasts the last pause and the last schedule.
	n.expectFenced()
	n.old.send("Pause", pausedScope).isFenced()
	n.old.send("SetSchedule", n.yearlySchedule(0)).isFenced()
}

func TestUpgradeCanBeRepeatedAndRunTwiceAtOnce(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.populate()
	data := n.new.overview()
	second, late := n.join(current), n.join(current)

	// This replica has found the namespace at format 1, and goes on only after the others have finished.
	proxy := n.server.Proxy(t)
	slow := n.joinAt(proxy.URL(), current)
	arrived, resume := hold(t, proxy, redistest.CallsScript("fence"))
	overtaken := slow.send("Upgrade")
	receive(t, "the first script of Upgrade", arrived)

	for _, upgrade := range []call{n.new.send("Upgrade"), second.send("Upgrade")} {
		upgrade.succeeds(nil)
	}
	upgraded := n.snapshot()
	resume()
	overtaken.succeeds(nil)
	n.new.do("Upgrade")
	late.do("Upgrade")
	n.expectUnchanged("a repeated Upgrade", upgraded)
	expect.Equal(t, "the data", n.new.overview(), data)
	n.expectFenced()
}

// Each round lets Upgrade run one more command before it is cut off.
func TestUpgradeCanBeCompletedAfterACut(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.old.do("Pause", pausedScope)
	for partition := range partitions {
		n.old.do("SetSchedule", n.yearlySchedule(partition))
	}

	halfDone := 0
	for commands := int32(1); !n.upgradeUntilCut(commands); commands++ {
		// However far Upgrade got, the current code can use the whole namespace.
		fenced := 0
		for partition := range partitions {
			n.new.execute(n.new.enqueue(n.taskIn(partition, ""))).end(success)
			if n.old.send("Enqueue", n.taskIn(partition, "")).wait(nil) != nil {
				fenced++
			}
		}
		expectSame(t, "the pauses", ask[dueq.Stats](n.new, "Stats").Paused, []dueq.Scope{pausedScope})
		expect.Equal(t, "the schedules", len(n.new.schedules()), partitions)
		n.new.expectSound()
		if fenced < partitions {
			expect.Equal(t, "the format while a partition is open to the release", n.format(), 1)
			halfDone += min(fenced, 1)
		}
	}
	expect.Equal(t, "the cuts that left some partitions fenced", halfDone, partitions-1)
	n.expectFenced()
}

// upgradeUntilCut calls Upgrade, and cuts its connections once Redis has run the given number of its
// reads, writes and scripts. It reports whether Upgrade succeeded.
func (n *namespace) upgradeUntilCut(commands int32) bool {
	n.t.Helper()
	proxy := n.server.Proxy(n.t)
	q := n.open(proxy.URL())
	defer q.Close()
	ctx, cancel := context.WithCancel(n.t.Context())
	defer cancel()
	var count atomic.Int32
	proxy.WatchReplies(func(args, _ []string) {
		if (args[0] == "get" || args[0] == "set" || redistest.CallsAnyScript(args)) && count.Add(1) == commands {
			cancel()
			proxy.Cut()
		}
	})
	err := q.Upgrade(ctx)
	if ctx.Err() == nil {
		must(n.t, err)
	}
	return err == nil
}

func TestCurrentCodeRunsThroughTheUpgrade(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	tick := n.taskIn(1, "tick")
	n.old.do("SetSchedule", schedule{Name: n.scheduleIn(0), Cron: everySecond, Tasks: []dueq.Task{tick}})
	held := n.new.execute(n.old.enqueue(job("held"), later))

	q := n.open(n.server.URL())
	w, err := dueq.NewWorker(q, dueq.WorkerConfig{})
	must(t, err)
	var handled atomic.Int64
	w.Handle(replica.Type, func(_ context.Context, a *dueq.Attempt) error {
		if a.Tick.IsZero() {
			handled.Add(1)
		}
		return nil
	})
	stopWorker := inBackground(t, w.Run)
	// The producer registers pairs of tasks in two partitions, and one task of each pair depends on the other.
	var registered atomic.Int64
	stopProducer := inBackground(t, func(stop context.Context) error {
		for i := 0; stop.Err() == nil; i++ {
			target := n.taskIn(i%partitions, "target-"+strconv.Itoa(i))
			dependant := with(n.taskIn((i+1)%partitions, "dependant-"+strconv.Itoa(i)), after(refOf(target)))
			for _, task := range []dueq.Task{dependant, target} {
				if _, err := q.Enqueue(context.WithoutCancel(stop), task); err != nil {
					return err
				}
				registered.Add(1)
			}
		}
		return nil
	})
	awaitWork := func() {
		goal := registered.Load() + 50
		until(t, "more tasks have run", func() bool { return handled.Load() >= goal })
	}

	awaitWork()
	n.upgrade()
	upgraded := time.Now()
	awaitWork()
	must(t, stopProducer())
	held.end(success)
	until(t, "a tick has fired since the upgrade", func() bool { return n.new.schedules()[0].Last.After(upgraded) })
	n.new.do("PauseSchedule", n.scheduleIn(0))
	n.new.do("Compensate")
	until(t, "every task is complete", func() bool { return n.new.count(dueq.Complete) == n.new.count(0) })
	must(t, stopWorker())

	expect.Equal(t, "the attempts", handled.Load(), registered.Load())
	ticks := ask[[]replica.Status](n.new, "List", dueq.Filter{IDPrefix: tick.ID})
	first := ticks[0].Tick
	for _, status := range ticks {
		if status.Tick.Before(first) {
			first = status.Tick
		}
	}
	expect.Equal(t, fmt.Sprint("the ticks since ", first), len(ticks), 1+int(n.new.schedules()[0].Last.Sub(first)/time.Second))
	n.expectFenced()
}

// inBackground runs fn until stop is called or the test ends. stop returns fn's error.
func inBackground(t *testing.T, fn func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	var err error
	go func() {
		defer close(done)
		err = fn(ctx)
	}()
	stop = func() error {
		cancel()
		<-done
		return err
	}
	t.Cleanup(func() { _ = stop() })
	return stop
}
