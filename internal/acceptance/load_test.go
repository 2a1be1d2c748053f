package acceptance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// awaitQuiet waits for a pause in a proxy's traffic. It fails the test if a worker is in a busy loop,
// and so never pauses.
func (r *rig) awaitQuiet(proxy *redistest.Proxy) {
	r.t.Helper()
	const pause, mostCommands = 150 * time.Millisecond, 500
	seen := make(chan struct{}, mostCommands)
	proxy.Watch(func([]string) {
		select {
		case seen <- struct{}{}:
		default:
		}
	})
	for range mostCommands {
		select {
		case <-seen:
		case <-time.After(pause):
			return
		}
	}
	r.t.Fatalf("the worker spins: it has sent %d commands with nothing to do", mostCommands)
}

// boundedCalls returns a replica that fails the test if a request or a reply carries more bytes or
// tasks than Redis handles in a few milliseconds.
func (r *rig) boundedCalls() *rig {
	r.t.Helper()
	// A batch is closed by the value that takes it past 2 MiB, and a value has up to 1 MiB.
	const mostBytes, mostTasks = 3<<20 + 64<<10, 1024
	remote, proxy := r.behindProxy(dueq.Config{})
	var complain sync.Once
	proxy.WatchReplies(func(args, reply []string) {
		for _, words := range [][]string{args, reply} {
			size, tasks := 0, 0
			for _, word := range words {
				size += len(word)
				if namesTask(word) {
					tasks++
				}
			}
			if size > mostBytes || tasks > mostTasks {
				complain.Do(func() { r.t.Errorf("a call of %.40q carried %d bytes and %d tasks", args[1], size, tasks) })
			}
		}
	})
	r.ok(r.rawData().rdb.ConfigSet(r.ctx, "slowlog-max-len", "10000").Err())
	r.t.Cleanup(r.logSlowestCall)
	return remote
}

// namesTask reports whether a word is a task's seq or its key.
func namesTask(word string) bool {
	return len(word) == 14 && strings.HasPrefix(word, "100000") ||
		len(word) < 64 && strings.Count(word, "\x1f") == 2 && !strings.Contains(word, "\n")
}

func (r *rig) logSlowestCall() {
	entries, err := r.rawData().rdb.SlowLogGet(r.ctx, -1).Result()
	r.ok(err)
	slowest := map[string]time.Duration{}
	for _, name := range []string{"register", "exchange", "renew", "sweep", "finish", "list", "read", "delete", "check"} {
		matches := redistest.CallsScript(name)
		for _, entry := range entries {
			if matches(entry.Args) {
				slowest[name] = max(slowest[name], entry.Duration)
			}
		}
	}
	r.t.Logf("SLOWLOG has %d calls over 10 ms; the slowest of each script: %v", len(entries), slowest)
}

func TestTwentyThousandTasksInOneCallDueAndExpired(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const n = 20_000
	r := newRig(t, redistest.Target(t), dueq.Config{})
	remote := r.boundedCalls()
	remote.enqueueN(n, dueq.Task{Type: "job", Backoff: promptBackoff, Retention: time.Hour})
	r.leaveRunning(n, "job")
	raw := r.rawData()
	raw.expireLeases()
	expect.Equal(t, "report", remote.compensateOnce(), dueq.Report{Recovered: n})

	var runs atomic.Int64
	stop := remote.work(dueq.WorkerConfig{Concurrency: n, Lease: time.Hour}, func(context.Context, *dueq.Attempt) error {
		runs.Add(1)
		return nil
	}, "job")
	r.awaitCount(dueq.Filter{State: dueq.Complete}, n)
	r.ok(stop())
	expect.Equal(t, "runs", runs.Load(), n)
	r.check()

	deleted, err := remote.DeleteMany(r.ctx, dueq.Filter{})
	r.ok(err)
	expect.Equal(t, "deleted", deleted, n)

	// A failed script is logged and retried, so only Redis's statistics show the failure.
	info, err := raw.rdb.InfoMap(r.ctx, "commandstats", "errorstats").Result()
	r.ok(err)
	commands, errorCounts := info["Commandstats"], info["Errorstats"]
	expect.Equal(t, "failed scripts, against those that had to be loaded",
		statistic(commands["cmdstat_evalsha"], "failed_calls"), statistic(errorCounts["errorstat_NOSCRIPT"], "count"))
	expect.Equal(t, "failed functions, against those that met a new server or had to be loaded",
		statistic(commands["cmdstat_fcall"], "failed_calls"),
		statistic(errorCounts["errorstat_RESTARTED"], "count")+statistic(commands["cmdstat_function|load"], "calls"))
}

func TestLargeTasksTravelInSmallCalls(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const n = 250
	r := newRig(t, redistest.Target(t), dueq.Config{})
	remote := r.boundedCalls()
	payload := bytes.Repeat([]byte{0xa5}, 1<<20)
	for range n / 25 {
		_, err := remote.EnqueueMany(r.ctx, slices.Repeat([]dueq.Task{{Type: "job", Payload: payload}}, 25))
		r.ok(err)
	}

	stop := remote.work(dueq.WorkerConfig{Concurrency: n}, func(_ context.Context, a *dueq.Attempt) error {
		var got []byte
		if err := a.Decode(&got); err != nil || !bytes.Equal(got, payload) {
			t.Errorf("the payload has changed (%v)", err)
		}
		if a.ID[len(a.ID)-1]%4 == 0 {
			return a.SetResult(got)
		}
		return nil
	}, "job")
	r.awaitCount(dueq.Filter{State: dueq.Complete}, n)
	r.ok(stop())

	listed := 0
	for _, err := range remote.List(r.ctx, dueq.Filter{}) {
		r.ok(err)
		if listed++; listed == 20 {
			break
		}
	}
	expect.Equal(t, "listed", listed, 20)
	deleted, err := remote.DeleteMany(r.ctx, dueq.Filter{})
	r.ok(err)
	expect.Equal(t, "deleted", deleted, n)
}

func TestLongTasksKeepTheirLeasesWithSlotsAndPoolBusy(t *testing.T) {
	t.Parallel()
	// A busy machine can stop a process for most of the shortest lease.
	const slots, lease = 2, 4 * time.Second
	r := newRig(t, redistest.Target(t), dueq.Config{})
	shared := redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: []string{r.server.Addr()}, IsClusterMode: r.server.Clustered(), PoolSize: slots, MaxActiveConns: slots,
	})
	// A Cluster's client has a pool for each node, so this key is on the same node as the tasks.
	nothing := r.rawData().prefix + "nothing"
	t.Cleanup(func() { _ = shared.Close() })
	q, err := dueq.New(r.ctx, shared, dueq.Config{})
	r.ok(err)
	t.Cleanup(func() { _ = q.Close() })
	w, err := dueq.NewWorker(q, dueq.WorkerConfig{Concurrency: slots, Lease: lease})
	r.ok(err)
	w.Handle("job", func(ctx context.Context, _ *dueq.Attempt) error {
		if err := shared.BLPop(ctx, 5*lease, nothing).Err(); !errors.Is(err, redis.Nil) {
			return err
		}
		return context.Cause(ctx)
	})

	refs := r.enqueueN(slots, dueq.Task{Type: "job", MaxAttempts: 1})
	r.run(w)
	r.work(dueq.WorkerConfig{}, succeed) // It would take back a lease that ran out.
	for _, ref := range refs {
		r.completedOnce(ref)
	}
}

func TestTaskWaitsQuietlyForAWorkerThatHandlesIt(t *testing.T) {
	each(t, func(r *rig) {
		old, proxy := r.behindProxy(dueq.Config{})
		refs := r.enqueueN(3, dueq.Task{Type: "new", Priority: 2})
		old.work(dueq.WorkerConfig{}, succeed, "old")
		r.completedOnce(r.enqueue(dueq.Task{Type: "old"}))
		r.awaitQuiet(proxy)

		r.work(dueq.WorkerConfig{}, succeed, "new")
		for _, ref := range refs {
			r.completedOnce(ref)
		}
	})
}

// An idleCost is measured at one poll: the commands and the scripts that Redis has run so far, and the bytes of that poll.
type idleCost struct {
	commands, scripts, bytes int
	at                       time.Time
}

// watchIdleWorker runs a worker whose types have tasks that are not due, and sends an idleCost before
// each of its peeks.
func watchIdleWorker(t *testing.T, typeCount int) <-chan idleCost {
	r := newRig(t, redistest.Target(t), onePartition)
	types := make([]string, typeCount)
	for i := range types {
		types[i] = fmt.Sprint("type ", i)
		r.enqueue(dueq.Task{Type: types[i], Delay: time.Hour, Priority: i%5 - 2})
	}
	remote, proxy := r.behindProxy(dueq.Config{})
	rdb := r.rawData().rdb
	costs := make(chan idleCost, 1024)
	var scripts atomic.Int64
	proxy.Watch(func(args []string) {
		if redistest.IsEval(args) {
			scripts.Add(1)
		}
		if redistest.IsPeek(args) {
			commands, _ := strconv.Atoi(rdb.InfoMap(r.ctx, "stats").Item("Stats", "total_commands_processed"))
			costs <- idleCost{commands, int(scripts.Load()), len(strings.Join(args, "")), time.Now()}
		}
	})
	remote.work(dueq.WorkerConfig{}, succeed, types...)
	return costs
}

func TestIdleTypesCostNothing(t *testing.T) {
	t.Parallel()
	// A peek's own cost shows only when no script runs beside it, as for the worker's presence or an audit.
	cheapest := func(costs <-chan idleCost) idleCost {
		receive(t, costs)
		least, last := idleCost{commands: math.MaxInt, bytes: math.MaxInt}, receive(t, costs)
		began := last.at
		for quiet := 0; quiet < 3; {
			next := receive(t, costs)
			if next.scripts == last.scripts {
				least.commands, least.bytes = min(least.commands, next.commands-last.commands), min(least.bytes, next.bytes)
				quiet++
			} else if next.at.Sub(began) > waitTimeout {
				t.Fatal("an idle worker keeps running scripts")
			}
			last = next
		}
		if took := last.at.Sub(began); took < time.Second {
			t.Errorf("an idle worker peeked three times in %v", took)
		}
		return least
	}
	ofOne, ofHundred := watchIdleWorker(t, 1), watchIdleWorker(t, 100)
	one, hundred := cheapest(ofOne), cheapest(ofHundred)
	t.Logf("a peek is %d commands for one type, and %d for a hundred", one.commands, hundred.commands)
	// Ready queues that fill a page cost one more read for each priority, however many queues there are.
	const priorities = 5
	if one.commands == 0 || hundred.commands > one.commands+priorities || hundred.bytes > one.bytes {
		t.Errorf("a peek takes %d commands and %d bytes for a hundred types, but %d and %d for one",
			hundred.commands, hundred.bytes, one.commands, one.bytes)
	}
}

func TestRefIsFreeAfterDeleteButNotAfterCompletion(t *testing.T) {
	each(t, func(r *rig) {
		task := dueq.Task{Type: "job", ID: "a"}
		r.ok(r.Delete(r.ctx, r.enqueue(task)))
		ref := r.enqueue(task)
		r.work(dueq.WorkerConfig{}, succeed, "job")
		r.completedOnce(ref)
		_, err := r.Enqueue(r.ctx, task)
		r.is(err, dueq.ErrDuplicate)
		r.ok(r.Delete(r.ctx, ref))
		r.completedOnce(r.enqueue(task))
	})
}

func TestNoKeyOutlivesItsTasks(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), dueq.Config{Partitions: 4})
	rdb := r.server.Client(t)
	keys := func() string {
		names, err := rdb.Keys(r.ctx, "*").Result()
		r.ok(err)
		return fmt.Sprintf("%q", slices.Sorted(slices.Values(names)))
	}
	before := keys()

	ends := map[string]func(dueq.Ref) error{
		"canceled": func(ref dueq.Ref) error { return r.Cancel(r.ctx, ref) },
		"marked":   func(ref dueq.Ref) error { return r.MarkComplete(r.ctx, ref) },
		"deleted":  func(ref dueq.Ref) error { return r.Delete(r.ctx, ref) },
		"complete": nil, "exhausted": nil, "lost": nil,
	}
	const variants = 3 * 2 * 2
	for taskType, end := range ends {
		for _, retention := range []time.Duration{0, time.Hour, dueq.Discard} {
			for _, size := range []int{10, 5000} {
				for _, id := range []string{"", "named"} {
					task := dueq.Task{
						Type: taskType, ID: id, ShardKey: fmt.Sprint(retention, size), Payload: strings.Repeat("x", size),
						Retention: retention, MaxAttempts: 2, Backoff: promptBackoff,
					}
					if taskType == "lost" {
						task.MaxAttempts = 1
					}
					if ref := r.enqueue(task); end != nil {
						r.ok(end(ref))
					}
				}
			}
		}
	}
	r.leaveRunning(variants, "lost")
	stop := r.work(dueq.WorkerConfig{}, func(ctx context.Context, a *dueq.Attempt) error {
		var payload string
		err := errors.Join(a.Decode(&payload), a.Checkpoint(ctx, payload), a.SetProgress(ctx, 1, 2), a.SetResult(payload))
		if a.Type == "exhausted" || a.Number == 1 {
			return errors.New(payload)
		}
		return err
	}, "complete", "exhausted")
	r.until("only the stranded tasks are left", func() bool {
		stats, err := r.Stats(r.ctx)
		r.ok(err)
		return stats.Waiting == 0 && stats.Running == variants
	})
	r.ok(stop())

	r.server.Advance(2 * time.Hour)
	expect.Equal(t, "recovered", r.compensateOnce().Recovered, variants)
	expect.Equal(t, "failed", r.count(dueq.Filter{State: dueq.Failed}), 2*variants)
	r.untilReported(dueq.Tally{Completed: variants, Retried: 2 * variants, Failed: 2 * variants})
	r.server.Advance(31 * 24 * time.Hour)
	r.compensateOnce()
	r.server.Advance(3*time.Minute + time.Second)
	expect.Equal(t, "keys", keys(), before)
}

func TestAwkwardPayloadsStayExact(t *testing.T) {
	each(t, func(r *rig) {
		w := r.worker(dueq.WorkerConfig{}, nil)
		for text, payload := range map[string]any{
			`9223372036854775807`:  int64(math.MaxInt64),
			`-9223372036854775808`: int64(math.MinInt64),
			`18446744073709551615`: uint64(math.MaxUint64),
			`9007199254740993`:     int64(1<<53 + 1),
			`"AP8KHx58gA=="`:       []byte("\x00\xff\n\x1f\x1e|\x80"),
			`[]`:                   []int{},
			`{"a":[]}`:             map[string][]string{"a": {}},
		} {
			compare := func(where string, decode func(any) error, asJSON func() ([]byte, error)) {
				got := reflect.New(reflect.TypeOf(payload))
				if err := decode(got.Interface()); err != nil || !reflect.DeepEqual(got.Elem().Interface(), payload) {
					r.t.Errorf("%s has %#v (%v), want %#v", where, got.Elem(), err, payload)
				}
				if got, err := asJSON(); err != nil || string(got) != text {
					r.t.Errorf("%s has the JSON %s (%v), want %s", where, got, err, text)
				}
			}
			w.Handle(text, func(_ context.Context, a *dueq.Attempt) error {
				compare("the handler", a.Decode, a.PayloadJSON)
				return a.SetResult(payload)
			})
			ref := r.enqueue(dueq.Task{Type: text, Payload: payload})
			_, err := w.Execute(r.ctx, ref)
			r.ok(err)
			status := r.get(ref)
			compare("the status", status.DecodePayload, status.PayloadJSON)
			compare("the result", status.DecodeResult, status.ResultJSON)
		}
	})
}

func TestFullRedisRefusesOnlyRegistrations(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t, "--maxmemory", "20mb", "--maxmemory-policy", "noeviction"), onePartition)
	raw := r.rawData()
	lost := r.enqueue(dueq.Task{Type: "lost", Backoff: promptBackoff})
	r.leaveRunning(1, "lost")
	r.enqueueN(5, dueq.Task{Type: "short-lived", Retention: time.Millisecond})
	spare := r.enqueue(dueq.Task{Type: "spare"})
	raw.expireLeases()

	bulky, stored := dueq.Task{Type: "bulky", Payload: make([]byte, 100<<10), Backoff: promptBackoff}, 0
	for full := false; !full; {
		receipts, err := r.EnqueueMany(r.ctx, slices.Repeat([]dueq.Task{bulky}, 5))
		if full = err != nil; full && !strings.Contains(err.Error(), "maxmemory") {
			t.Fatalf("the error does not name its cause: %v", err)
		}
		for _, receipt := range receipts {
			if receipt.Outcome == dueq.Created {
				stored++
			}
		}
	}
	// The buffer of the last request counted as used memory too. A lower limit keeps Redis full
	// without that buffer.
	r.ok(raw.rdb.ConfigSet(r.ctx, "maxmemory", "15mb").Err())
	if _, err := r.Enqueue(r.ctx, dueq.Task{Type: "bulky"}); err == nil {
		t.Fatal("a full Redis accepted a task")
	}
	expect.Equal(t, "stored tasks", r.count(dueq.Filter{Type: "bulky"}), stored)
	r.check()
	r.ok(r.Delete(r.ctx, spare))

	stop := r.replica(r.server.URL(), dueq.Config{}).work(dueq.WorkerConfig{}, func(ctx context.Context, a *dueq.Attempt) error {
		if err := a.Checkpoint(ctx, "halfway"); err != nil {
			return dueq.Permanent(err)
		}
		if a.Type == "bulky" && a.Number == 1 {
			return errors.New("once more")
		}
		return a.SetResult("done")
	}, "bulky", "short-lived", "lost")
	r.await(lost, dueq.Complete)
	r.awaitCount(dueq.Filter{Type: "bulky", State: dueq.Complete}, stored)
	r.awaitCount(dueq.Filter{Type: "short-lived"}, 0)
	r.ok(stop())

	deleted, err := r.DeleteMany(r.ctx, dueq.Filter{Type: "bulky"})
	r.ok(err)
	expect.Equal(t, "deleted", deleted, stored)
	r.until("registration works again", func() bool {
		_, err := r.Enqueue(r.ctx, bulky)
		return err == nil
	})
}
