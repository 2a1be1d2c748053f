package acceptance

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// lose deletes the keys that match a pattern, as if Redis had restarted without them.
func (r *rig) lose(pattern string) {
	r.t.Helper()
	rdb := r.server.Universal(r.t)
	for _, key := range r.keysLike(pattern) {
		r.ok(rdb.Del(r.ctx, key).Err())
	}
}

// logged returns a new replica that has registered a task, and that replica's log.
func (r *rig) logged() (*rig, *logBuffer) {
	var log logBuffer
	replica := r.replica(r.server.URL(), dueq.Config{Logger: log.logger()})
	replica.enqueue(dueq.Task{Type: "job"})
	return replica, &log
}

func (l *logBuffer) mentions(t *testing.T, words string) {
	t.Helper()
	if !strings.Contains(l.String(), words) {
		t.Errorf("the log lacks %q:\n%s", words, l)
	}
}

// idempotencyKeyOf runs an attempt that snoozes the task, and returns the attempt's IdempotencyKey.
func (r *rig) idempotencyKeyOf(ref dueq.Ref) (key string) {
	r.t.Helper()
	_, err := r.executeWith(ref, func(_ context.Context, a *dueq.Attempt) error {
		key = a.IdempotencyKey
		return dueq.Snooze(time.Hour)
	})
	r.is(err, dueq.ErrSnoozed)
	return key
}

var sixteenPartitions = dueq.Config{Partitions: 16}

func TestALostNamespaceIsCreatedAgainAsItWas(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 5}, func(r *rig) {
		producer, log := r.logged()
		r.lose("*")
		ref := producer.enqueue(dueq.Task{Type: "job"})
		log.mentions(r.t, "Redis had lost the namespace")

		newcomer := r.replica(r.server.URL(), dueq.Config{})
		expect.Equal(r.t, "the IdempotencyKey in a new process", newcomer.idempotencyKeyOf(ref), r.idempotencyKeyOf(ref))
		_, err := dueq.Open(r.ctx, r.server.URL(), onePartition)
		r.refuses(err, dueq.ErrInvalid, "created with 5")
	})
}

func TestANamespaceThatReplacesTheLostOneIsAdopted(t *testing.T) {
	eachWith(t, sixteenPartitions, func(r *rig) {
		old, log := r.logged()
		r.lose("*")
		newcomer := r.replica(r.server.URL(), sixteenPartitions)
		ref := newcomer.enqueue(dueq.Task{Type: "job"})
		expect.Equal(r.t, "the IdempotencyKey in the old process", old.idempotencyKeyOf(ref), newcomer.idempotencyKeyOf(ref))
		log.mentions(r.t, "another namespace has replaced")
		newcomer.executeToCompletion(old.enqueue(dueq.Task{Type: "other"}))
	})
}

func TestEveryCallRefusesANamespaceWithOtherPartitions(t *testing.T) {
	ref := dueq.Ref{Type: "job", ID: "1"}
	calls := map[string]func(r *rig) error{
		"Enqueue":     func(r *rig) error { return errOf(r.Enqueue(r.ctx, dueq.Task{Type: "job"})) },
		"EnqueueMany": func(r *rig) error { return errOf(r.EnqueueMany(r.ctx, []dueq.Task{{Type: "job"}})) },
		"Get":         func(r *rig) error { return errOf(r.Get(r.ctx, ref)) },
		"Wait":        func(r *rig) error { return errOf(r.Wait(r.ctx, ref)) },
		"Cancel":      func(r *rig) error { return r.Cancel(r.ctx, ref) },
		"Count":       func(r *rig) error { return errOf(r.Count(r.ctx, dueq.Filter{})) },
		"Stats":       func(r *rig) error { return errOf(r.Stats(r.ctx)) },
		"Pause":       func(r *rig) error { return r.Pause(r.ctx, dueq.Scope{}) },
		"Check":       func(r *rig) error { return errOf(r.Check(r.ctx)) },
		"Compensate":  func(r *rig) error { return errOf(r.Compensate(r.ctx)) },
		"Workers":     func(r *rig) error { return errOf(r.Workers(r.ctx)) },
		"Activity":    func(r *rig) error { return errOf(r.Activity(r.ctx, time.Hour)) },
		"SetSchedule": func(r *rig) error {
			return r.SetSchedule(r.ctx, dueq.Schedule{Name: "daily", Cron: "@daily", Tasks: []dueq.Task{{Type: "job"}}})
		},
		"Run": func(r *rig) error { return r.worker(dueq.WorkerConfig{}, succeed, "job").Run(r.ctx) },
	}
	eachWith(t, sixteenPartitions, func(r *rig) {
		r.damaged = true // This Queue belongs to the lost namespace too, so its Check would fail.
		old, logs := map[string]*rig{}, map[string]*logBuffer{}
		for name := range calls {
			old[name], logs[name] = r.logged()
		}
		r.lose("*")
		newcomer := r.replica(r.server.URL(), onePartition)
		before := newcomer.lastingKeys()
		for name, call := range calls {
			r.t.Log(name)
			r.refuses(call(old[name]), dueq.ErrClosed, "replaced", "16")
			logs[name].mentions(r.t, "restart this process")
		}
		expect.Equal(r.t, "the keys", fmt.Sprint(newcomer.lastingKeys()), fmt.Sprint(before))
	})
}

func TestMustExistDoesNotCreateALostNamespace(t *testing.T) {
	each(t, func(r *rig) {
		reader := r.replica(r.server.URL(), dueq.Config{MustExist: true})
		r.lose("*")
		if err := errOf(reader.Stats(r.ctx)); err == nil || !strings.Contains(err.Error(), "no longer in Redis") {
			r.t.Errorf("Stats returned %v, want an error that names the loss", err)
		}
		wantList(r.t, "the keys", r.keyNames())
		reader.get(r.enqueue(dueq.Task{Type: "job"}))
	})
}

func TestALostRecordIsRestoredFromThePartitions(t *testing.T) {
	t.Parallel()
	for _, partitions := range []int{1, 5, 16, 64} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			eachWith(t, dueq.Config{Partitions: partitions}, func(r *rig) {
				ref := r.enqueue(dueq.Task{Type: "job"})
				key := r.idempotencyKeyOf(ref)
				r.lose("*:meta")
				newcomer, log := r.logged()
				log.mentions(r.t, "restores it from the partitions")
				expect.Equal(r.t, "the IdempotencyKey", newcomer.idempotencyKeyOf(ref), key)
			})
		})
	}
}

func TestALostPartitionIsLogged(t *testing.T) {
	each(t, func(r *rig) {
		producer, log := r.logged()
		expect.Equal(r.t, "the log so far", log.String(), "")
		r.lose("*}:*")
		r.executeToCompletion(producer.enqueue(dueq.Task{Type: "job"}))
		log.mentions(r.t, "lost a partition")
	})
}

func TestAPartitionThatNeverHadAStampIsNoLoss(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		// The first release stamps no partition.
		for _, key := range r.keysLike("*}:counters") {
			r.ok(r.server.Universal(r.t).HDel(r.ctx, key, "stamp").Err())
		}
		replica, log := r.logged()
		replica.check()
		replica.check()
		replica.compensateOnce()
		expect.Equal(r.t, "the log", log.String(), "")
	})
}

// loseEdges registers n targets in many partitions and a dependant for each, and then deletes their edges.
func (r *rig) loseEdges(n int, need dueq.Dependency) (targets, dependants []dueq.Ref) {
	r.t.Helper()
	for i := range n {
		need.Type, need.ID, need.ShardKey = "target", "1", fmt.Sprint(i)
		targets = append(targets, r.enqueue(dueq.Task{Type: need.Type, ID: need.ID, ShardKey: need.ShardKey}))
		dependants = append(dependants, r.enqueue(dueq.Task{Type: "dependant", ShardKey: need.ShardKey, DependsOn: []dueq.Dependency{need}}))
	}
	r.compensateOnce()
	r.lose("*:edges:*")
	return targets, dependants
}

func TestCheckFindsAndCompensateRepairsLostDependencies(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		targets, dependants := r.loseEdges(12, dueq.Dependency{})
		const ended = 8
		for _, target := range targets[:ended] {
			r.ok(r.MarkComplete(r.ctx, target))
		}
		problems, err := r.Check(r.ctx)
		r.ok(err)
		found := map[dueq.Ref]string{}
		for _, p := range problems {
			found[p.Ref] = p.Kind
		}
		for _, ref := range dependants {
			expect.Equal(r.t, "the problem of "+ref.ShardKey, found[ref], "dependency")
		}

		r.compensateOnce()
		r.check()
		for i, ref := range dependants {
			if i >= ended {
				r.blocked(ref)
				r.ok(r.MarkComplete(r.ctx, targets[i]))
			}
			r.released(ref)
		}
	})
}

func TestALostDependencyIsMetByAbsenceOnlyWithIfExists(t *testing.T) {
	for ifExists, want := range map[bool]dueq.State{false: dueq.Blocked, true: dueq.Waiting} {
		t.Run(fmt.Sprint("IfExists ", ifExists), func(t *testing.T) {
			eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
				targets, dependants := r.loseEdges(4, dueq.Dependency{IfExists: ifExists})
				for _, target := range targets {
					r.ok(r.Delete(r.ctx, target))
				}
				r.compensateOnce()
				for _, ref := range dependants {
					expect.Equal(r.t, "the state", r.get(ref).State, want)
				}
			})
		})
	}
}

func TestARerunWhoseQuestionIsLostNeedsNoAbsentTask(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Real(t), sixteenPartitions)
	r.enqueueAll(needing(upstream), needing(downstream, upstream))
	r.executeToCompletion(upstream)
	r.released(downstream)
	r.ok(r.Cancel(r.ctx, downstream))
	r.ok(r.Delete(r.ctx, upstream))

	remote, proxy := r.behindProxy(dueq.Config{})
	refuseAtProxy("ERR no relay", redistest.CallsScript("relay"))(r, proxy)
	r.ok(remote.Rerun(r.ctx, downstream, dueq.RerunOptions{}))
	r.ok(remote.Close())
	r.lose("*:outbox*")
	expect.Equal(t, "the state", r.get(downstream).State, dueq.Blocked)
	r.compensateOnce()
	r.released(downstream)
}

func TestCompensateRepairsEveryNeedOfATaskWithMany(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		// The task has more needs than one step of a scan returns.
		targets := r.enqueueN(600, dueq.Task{Type: "target"})
		ref := r.enqueue(needing(downstream, targets...))
		r.compensateOnce()
		r.lose("*:edges:*")
		r.compensateOnce()
		expect.Equal(r.t, "the edges", len(r.keysLike("*:edges:*")), len(targets))
		r.blocked(ref)
	})
}

func TestWorkersRepairLostDependenciesSoonAfterARestart(t *testing.T) {
	t.Parallel()
	server := redistest.NewDurable(t)
	r := newRig(t, server.Server, dueq.Config{Partitions: 4})
	targets, dependants := r.loseEdges(8, dueq.Dependency{})
	for _, target := range targets {
		r.ok(r.MarkComplete(r.ctx, target))
	}
	// Set the lock as a large audit would, so that the next regular audit is far off.
	r.command("set", strings.Replace(r.keysLike("*{0.*}:counters")[0], "counters", "lock:audit", 1), "", "ex", 3600)
	snapshot := server.Snapshot(t)
	r.work(dueq.WorkerConfig{}, succeed, "dependant")
	for range 2 {
		for _, ref := range dependants {
			r.completedOnce(ref)
		}
		server.RestartFrom(t, snapshot)
	}
	r.compensateOnce()
}

func TestARelayDropsNoMessageWhoseDeliveryARestartHasUndone(t *testing.T) {
	t.Parallel()
	server := redistest.NewDurable(t)
	r := newRig(t, server.Server, dueq.Config{Partitions: 16})
	r.enqueueAll(needing(upstream), needing(downstream, upstream))
	remote, proxy := r.behindProxy(dueq.Config{})
	const appliedAt = 8
	isRelay := redistest.CallsScript("relay")
	delivering, deliver := holdScript(t, proxy, "deliver")
	dropping, drop := holdCommand(t, proxy, func(args []string) bool { return isRelay(args) && args[appliedAt] != "0" })

	marked := make(chan error, 1)
	go func() { marked <- remote.MarkComplete(r.ctx, upstream) }()
	receive(t, delivering)
	snapshot := server.Snapshot(t)
	deliver()
	receive(t, dropping)
	server.RestartFrom(t, snapshot)
	drop()
	r.ok(receive(t, marked))
	r.until("it is released", func() bool { return r.get(downstream).State == dueq.Waiting })
}
