package acceptance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/testproc"
	"github.com/dueq/dueq/policy"
)

func TestAnOutcomeOnWhichScriptsKeepFailingIsGivenUpAndItsTaskRecovered(t *testing.T) {
	for name, execution := range map[string]policy.Execution{"plain": policy.Parallel(), "in a lane": policy.Limit(1)} {
		t.Run(name, func(t *testing.T) {
			each(t, func(r *rig) {
				bystander := r.enqueue(dueq.Task{Type: "bystander", Priority: 1})
				ref := r.enqueue(dueq.Task{Type: "job", Backoff: policy.Fixed(0), Policy: execution})
				raw := r.rawData()
				// With these pages damaged, neither the task's result nor the failure that replaces it
				// can be stored.
				pages := []string{"parts:r:10000000000", "parts:h:10000000000"}
				for _, page := range pages {
					raw.do("set", page, "of the wrong type")
				}
				r.work(dueq.WorkerConfig{Lease: time.Second}, func(_ context.Context, a *dueq.Attempt) error {
					if a.Ref == ref && a.Number == 1 {
						return a.SetResult("done")
					}
					return nil
				}, "job", "bystander")

				// Poll, because Wait would give the task a flag, and it would no longer be plain.
				r.until("it is complete", func() bool { return r.get(ref).State == dueq.Complete })
				expect.Equal(r.t, "ran again", r.get(ref).Attempts > 1, true)
				r.completedOnce(bystander)
				for _, page := range pages {
					raw.do("del", page)
				}
			})
		})
	}
}

// A serverRefusal is a state in which Redis answers scripts with an error that the scripts did not cause.
type serverRefusal struct {
	// words is a part of the error's text.
	words string
	begin func(r *rig, proxy *redistest.Proxy) (end func())
}

func (r *rig) command(args ...any) {
	r.t.Helper()
	r.ok(r.server.Client(r.t).Do(r.ctx, args...).Err())
}

func refuseByCommands(begin, end string) func(*rig, *redistest.Proxy) func() {
	return func(r *rig, _ *redistest.Proxy) func() {
		run := func(line string) {
			var args []any
			for word := range strings.FieldsSeq(line) {
				args = append(args, word)
			}
			r.command(args...)
		}
		run(begin)
		return func() { run(end) }
	}
}

func refuseAtProxy(text string, matches func([]string) bool) func(*rig, *redistest.Proxy) func() {
	return func(_ *rig, proxy *redistest.Proxy) func() {
		proxy.Answer(func(args []string) string {
			if matches(args) {
				return "-" + text
			}
			return ""
		})
		return func() { proxy.Answer(nil) }
	}
}

func failingSnapshots(r *rig, _ *redistest.Proxy) func() {
	admin := r.server.Client(r.t)
	r.ok(os.RemoveAll(admin.ConfigGet(r.ctx, "dir").Val()["dir"]))
	r.command("config", "set", "save", "3600 1000000")
	r.command("bgsave")
	r.until("the snapshot has failed", func() bool { return admin.InfoMap(r.ctx).Item("Persistence", "rdb_last_bgsave_status") == "err" })
	return func() { r.command("config", "set", "save", "") }
}

func demotion(r *rig, _ *redistest.Proxy) func() {
	silentMaster, err := testproc.Listen()
	r.ok(err)
	r.t.Cleanup(func() { silentMaster.Close() })
	r.command("replicaof", testproc.Loopback, silentMaster.Addr().(*net.TCPAddr).Port)
	return func() { r.command("replicaof", "no", "one") }
}

func eachRefusal(t *testing.T, test func(r, remote *rig, proxy *redistest.Proxy, refusal serverRefusal)) {
	t.Parallel()
	// The subtests mostly wait, so they all run at once instead of within the limit of t.Parallel.
	var running sync.WaitGroup
	defer running.Wait()
	for name, refusal := range map[string]serverRefusal{
		"too few replicas":                    {"NOREPLICAS", refuseByCommands("config set min-replicas-to-write 1", "config set min-replicas-to-write 0")},
		"a failed snapshot":                   {"MISCONF", failingSnapshots},
		"a demoted master":                    {"READONLY", demotion},
		"a killed script":                     {"killed", refuseAtProxy("ERR Script killed by user with SCRIPT KILL...", redistest.IsEval)},
		"no right to write":                   {"'del'", refuseByCommands("acl setuser default -@write", "acl setuser default +@all")},
		"an unknown error":                    {"QUOTA", refuseAtProxy("QUOTA this host's daily limit is reached", redistest.IsEval)},
		"an unknown error for outcomes alone": {"busy", refuseAtProxy("ERR the proxy is busy", carriesOutcomes())},
	} {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				r := newRig(t, redistest.Real(t), onePartition)
				remote, proxy := r.behindProxy(dueq.Config{})
				test(r, remote, proxy, refusal)
			})
		})
	}
}

// refusals returns a function that waits until Redis has refused n of the calls that match.
func (r *rig) refusals(proxy *redistest.Proxy, matches func([]string) bool, words string) func(n int) {
	// A call that is refused as a function may be repeated as a script, and must not count twice.
	var functions, scripts atomic.Int32
	proxy.WatchReplies(func(args, reply []string) {
		if matches(args) && len(reply) == 1 && (strings.Contains(reply[0], words) || strings.Contains(reply[0], "can't run this command")) {
			if args[0] == "fcall" {
				functions.Add(1)
			} else {
				scripts.Add(1)
			}
		}
	})
	return func(n int) {
		r.t.Helper()
		r.until("Redis has refused the call", func() bool { return int(max(functions.Load(), scripts.Load())) >= n })
	}
}

func TestARefusalThatIsNotAboutTheOutcomeCostsNoAttempt(t *testing.T) {
	// This is more rejections than it takes for a worker to give up an outcome with bad data.
	const rejections = 8
	eachRefusal(t, func(r, remote *rig, proxy *redistest.Proxy, refusal serverRefusal) {
		refs := r.enqueueN(2, dueq.Task{Type: "job", MaxAttempts: 1})
		handler, started := r.parking()
		remote.work(dueq.WorkerConfig{Lease: time.Minute}, handler, "job")
		first, second := receive(r.t, started), receive(r.t, started)
		awaitRefusals := r.refusals(proxy, carriesOutcomes(), refusal.words)
		// Hold the outcome until the refusal begins. Otherwise a poll could meet the refusal first,
		// and be resent in place of the outcome.
		sent, pass := holdCommand(r.t, proxy, carriesOutcomes())
		first.finish <- nil
		receive(r.t, sent)
		end := refusal.begin(r, proxy)
		pass()
		awaitRefusals(rejections)
		second.finish <- nil
		end()
		r.completedOnce(refs[0])
		r.completedOnce(refs[1])
	})
}

func TestExecuteOutlastsARefusal(t *testing.T) {
	eachRefusal(t, func(r, remote *rig, proxy *redistest.Proxy, refusal serverRefusal) {
		if refusal.words == "busy" {
			refusal.begin = refuseAtProxy("ERR the proxy is busy", redistest.CallsScript("finish"))
		}
		ref := r.enqueue(dueq.Task{Type: "job", MaxAttempts: 1})
		handler, started := r.parking()
		executed := make(chan error, 1)
		go func() {
			executed <- errOf(remote.worker(dueq.WorkerConfig{Lease: time.Minute}, handler, "job").Execute(r.ctx, ref))
		}()
		attempt := receive(r.t, started)
		awaitRefusals := r.refusals(proxy, redistest.CallsScript("finish"), refusal.words)
		end := refusal.begin(r, proxy)
		attempt.finish <- nil
		awaitRefusals(3)
		end()
		r.ok(receive(r.t, executed))
		r.completedOnce(ref)
	})
}

func TestACheckpointOutlastsARefusal(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Real(t), onePartition)
	ref := r.enqueue(dueq.Task{Type: "job", MaxAttempts: 1})
	r.work(dueq.WorkerConfig{Lease: time.Minute}, func(ctx context.Context, a *dueq.Attempt) error {
		r.command("config", "set", "min-replicas-to-write", 1)
		saved := make(chan error, 2)
		go func() { saved <- a.Checkpoint(ctx, "halfway") }()
		go func() { saved <- a.SetProgress(ctx, 1, 2) }()
		// These two failing calls take longer than the time for which an ordinary call is resent.
		for range 2 {
			wantWords(t, fmt.Sprint(errOf(r.Enqueue(ctx, dueq.Task{Type: "other"}))), "NOREPLICAS")
		}
		r.command("config", "set", "min-replicas-to-write", 0)
		return errors.Join(<-saved, <-saved)
	}, "job")
	r.completedOnce(ref)
}

// rejectOneResult runs a worker behind a proxy that rejects the result of one task, until end is called.
func (r *rig) rejectOneResult(rejected dueq.Ref, cfg dueq.WorkerConfig) (end func()) {
	remote, proxy := r.behindProxy(dueq.Config{})
	end = refuseAtProxy("ERR this proxy dislikes the request", func(args []string) bool {
		return strings.Contains(strings.Join(args, " "), "disliked")
	})(r, proxy)
	remote.work(cfg, func(_ context.Context, a *dueq.Attempt) error {
		if a.Ref == rejected {
			return a.SetResult("disliked")
		}
		return nil
	}, "job")
	return end
}

func TestAnOutcomeThatIsAlwaysRejectedEndsAsALostLease(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	r := newRig(t, redistest.Real(t), onePartition)
	ref := r.enqueue(dueq.Task{Type: "job", MaxAttempts: 1})
	r.rejectOneResult(ref, dueq.WorkerConfig{Lease: time.Second})
	expect.Equal(t, "the cause", r.await(ref, dueq.Failed).Cause, dueq.CauseLost)
}

func TestAnOutcomeThatRedisRejectsHoldsUpNoOtherTask(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Real(t), onePartition)
	refs := r.enqueueN(20, dueq.Task{Type: "job"})
	end := r.rejectOneResult(refs[0], dueq.WorkerConfig{Concurrency: 5})
	for _, ref := range refs[1:] {
		r.completedOnce(ref)
	}
	expect.Equal(t, "the state of the rejected one", r.get(refs[0]).State, dueq.Running)
	end()
	r.completedOnce(refs[0])
}
