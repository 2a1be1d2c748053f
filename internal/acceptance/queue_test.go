package acceptance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// A logBuffer collects what a Queue logs. It is safe for concurrent use.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// keyNames returns every key on the server, sorted.
func (r *rig) keyNames() []string { return r.keysLike("*") }

func (r *rig) keysLike(pattern string) (keys []string) {
	r.t.Helper()
	for _, master := range r.server.Masters() {
		client := master.Client(r.t)
		some, err := client.Keys(r.ctx, pattern).Result()
		r.ok(errors.Join(err, client.Close()))
		keys = append(keys, some...)
	}
	slices.Sort(keys)
	return keys
}

// refuses checks that err matches a sentinel, and that its message has each of the words.
func (r *rig) refuses(err, want error, words ...string) {
	r.t.Helper()
	r.is(err, want)
	wantWords(r.t, err.Error(), words...)
}

func wantWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Fatalf("%.2000q does not mention %q", text, word)
		}
	}
}

func wantList[T comparable](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// errOf returns only the error of a call.
func errOf[T any](_ T, err error) error { return err }

func TestNamespacesShareNothing(t *testing.T) {
	each(t, func(r *rig) {
		names := []string{"a", "a:", "a:b", "a%3Ab", "{a}", "a*", "a b", "dueq:meta", "dueq:lock"}
		ref := r.enqueue(dueq.Task{Type: "job", ID: "1"})
		r.ok(r.Pause(r.ctx, dueq.Scope{}))
		keys := map[string]bool{}
		r.ok(r.WithLock(r.ctx, "lock", func(ctx context.Context) error {
			for _, name := range names {
				other := r.replica(r.server.URL(), dueq.Config{Namespace: name})
				other.is(errOf(other.Get(ctx, ref)), dueq.ErrNotFound)
				other.enqueue(dueq.Task{Type: "job", ID: "1"})
				other.ok(errOf(other.worker(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
					keys[a.IdempotencyKey] = true
					return nil
				}, "job").Execute(ctx, ref)))
				other.ok(other.TryWithLock(ctx, "lock", func(context.Context) error { return nil }))
				expect.Equal(r.t, "tasks in "+name, other.count(dueq.Filter{}), 1)
				other.check()
			}
			return nil
		}))
		expect.Equal(r.t, "idempotency keys", len(keys), len(names))
		expect.Equal(r.t, "state", r.get(ref).State, dueq.Waiting)
	})
}

func TestMustExistNeverCreatesANamespace(t *testing.T) {
	each(t, func(r *rig) {
		before := r.keyNames()
		r.refuses(errOf(dueq.Open(r.ctx, r.server.URL(), dueq.Config{Namespace: "typo", MustExist: true})), dueq.ErrNotFound, "typo")
		wantList(r.t, "keys", r.keyNames(), before...)

		ref := r.enqueue(dueq.Task{Type: "job"})
		expect.Equal(r.t, "ref", r.replica(r.server.URL(), dueq.Config{Namespace: "dueq", MustExist: true}).get(ref).Ref, ref)
	})
}

func TestOpenRefusesABadConfigByName(t *testing.T) {
	each(t, func(r *rig) {
		before := r.keyNames()
		for _, c := range []struct {
			cfg   dueq.Config
			want  error
			field string
		}{
			{dueq.Config{Namespace: strings.Repeat("n", 129)}, dueq.ErrTooLarge, "Namespace"},
			{dueq.Config{Namespace: "a\nb"}, dueq.ErrInvalid, "Namespace"},
			{dueq.Config{Namespace: "new", Partitions: -1}, dueq.ErrInvalid, "Partitions"},
			{dueq.Config{Namespace: "new", Partitions: 1025}, dueq.ErrInvalid, "Partitions"},
			{dueq.Config{Namespace: "new", MaxValueBytes: -1}, dueq.ErrInvalid, "MaxValueBytes"},
			{dueq.Config{Namespace: "new", MaxValueBytes: 16<<20 + 1}, dueq.ErrInvalid, "MaxValueBytes"},
			{dueq.Config{Partitions: 2}, dueq.ErrInvalid, "Partitions"},
		} {
			r.refuses(errOf(dueq.Open(r.ctx, r.server.URL(), c.cfg)), c.want, c.field)
		}
		wantList(r.t, "keys", r.keyNames(), before...)
	})
}

func TestOpenRefusesANewerFormat(t *testing.T) {
	each(t, func(r *rig) {
		const record = "format=99 with other fields"
		client := r.server.Universal(r.t)
		r.ok(client.Set(r.ctx, "future:meta", record, 0).Err())
		r.refuses(errOf(dueq.Open(r.ctx, r.server.URL(), dueq.Config{Namespace: "future"})), dueq.ErrInvalid, "format", "99")
		expect.Equal(r.t, "format record", client.Get(r.ctx, "future:meta").Val(), record)
	})
}

func TestLaterOpensOnlyRead(t *testing.T) {
	each(t, func(r *rig) {
		proxy := r.server.Proxy(r.t)
		proxy.Watch(func(args []string) {
			if !slices.Contains([]string{"hello", "client", "ping", "get", "info", "cluster", "command"}, args[0]) {
				r.t.Errorf("Open sent %v", args)
			}
		})
		r.replica(proxy.URL(), dueq.Config{})
	})
}

func TestRacingOpensAgreeOnPartitions(t *testing.T) {
	each(t, func(r *rig) {
		errs := make(chan error)
		for i := range 8 {
			go func() {
				q, err := dueq.Open(r.ctx, r.server.URL(), dueq.Config{Namespace: "race", Partitions: i + 1})
				if err == nil {
					err = q.Close()
				}
				errs <- err
			}()
		}
		opened := 0
		for range 8 {
			if err := receive(r.t, errs); err != nil {
				r.is(err, dueq.ErrInvalid)
			} else {
				opened++
			}
		}
		expect.Equal(r.t, "opens that succeeded", opened, 1)
	})
}

func TestNewRefusesARingAndNoClient(t *testing.T) {
	each(t, func(r *rig) {
		ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"only": r.server.Addr()}})
		defer ring.Close()
		r.refuses(errOf(dueq.New(r.ctx, ring, dueq.Config{})), dueq.ErrInvalid, "Ring")
		r.refuses(errOf(dueq.New(r.ctx, nil, dueq.Config{})), dueq.ErrInvalid, "nil")

		defer func() {
			if p := recover(); p != nil {
				r.t.Errorf("New with a nil *redis.Client panicked: %v", p)
			}
		}()
		var unset *redis.Client
		r.refuses(errOf(dueq.New(r.ctx, unset, dueq.Config{})), dueq.ErrInvalid, "nil")
	})
}

func TestOpenNeverShowsAPassword(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t, "--requirepass", "right")
	down := server.Proxy(t)
	down.Cut()
	for _, url := range []string{
		"redis://:hunter2@" + server.Addr(),
		"redis://user:hunter2@" + server.Addr(),
		"redis://:hunter2@" + down.Addr(),
		"http://:hunter2@" + server.Addr(),
		"redis://:hunter2%zz@" + server.Addr(),
		"redis://:hunter2 @" + server.Addr(),
		"redis://:hunter2@" + server.Addr() + "/zero",
		"redis://:hunter2@" + server.Addr() + "?unknown=1",
	} {
		var log logBuffer
		_, err := dueq.Open(t.Context(), url, dueq.Config{Logger: log.logger()})
		if err == nil || strings.Contains(err.Error()+log.String(), "hunter2") {
			t.Errorf("%s: got error %v and log %q", url, err, &log)
		}
	}
}

func TestOpenWarnsOnceIfRedisMayEvict(t *testing.T) {
	t.Parallel()
	for policy, warnings := range map[string]int{"allkeys-lru": 1, "volatile-ttl": 1, "noeviction": 0} {
		var log logBuffer
		server := redistest.Target(t, "--maxmemory", "100mb", "--maxmemory-policy", policy)
		newRig(t, server, dueq.Config{Logger: log.logger()}).enqueue(dueq.Task{Type: "job"})
		expect.Equal(t, "warnings under "+policy, strings.Count(log.String(), "level=WARN"), warnings)
		expect.Equal(t, "those that speak of locks", strings.Count(log.String(), "give a lock two holders"), warnings)
	}
}

func TestOpenNamesTheVersionThatItNeeds(t *testing.T) {
	t.Parallel()
	for info, want := range map[string]struct {
		refused bool
		warning string
	}{
		"redis_version:5.0.14":                        {refused: true},
		"redis_version:6.0.20":                        {refused: true},
		"redis_version:6.2.14":                        {warning: "too old"},
		"redis_version:4.0.0\r\nkvrocks_version:2.14": {warning: "Kvrocks"},
		"redis_version:7.0.0":                         {},
		"redis_version:10.0.1":                        {},
		"redis_mode:standalone":                       {},
	} {
		server, log := redistest.Real(t), &logBuffer{}
		proxy := redistest.NewProxy(t, server)
		proxy.Answer(func(args []string) string {
			if args[0] == "info" {
				return "# Server\r\n" + info + "\r\n"
			}
			return ""
		})
		q, err := dueq.Open(t.Context(), proxy.URL(), dueq.Config{Logger: log.logger()})
		if want.refused {
			expect.Equal(t, fmt.Sprint("a refusal in ", err), errors.Is(err, dueq.ErrInvalid) && strings.Contains(err.Error(), "Redis 7.0"), true)
			expect.Equal(t, "keys", server.Client(t).DBSize(t.Context()).Val(), 0)
			continue
		}
		expect.Equal(t, "the error for "+info, cmp.Or(err, q.Close()), nil)
		expect.Equal(t, "the version in the log for "+info, strings.Contains(log.String(), "Redis 7.0"), want.warning != "")
		log.mentions(t, want.warning)
	}
}

func TestCloseLeavesTheApplicationsClientOpen(t *testing.T) {
	each(t, func(r *rig) {
		client := r.server.Universal(r.t)
		q, err := dueq.New(r.ctx, client, dueq.Config{})
		r.ok(err)
		receipt, err := q.Enqueue(r.ctx, dueq.Task{Type: "job"})
		r.ok(err)
		r.ok(q.Close())
		r.ok(q.Close())
		r.ok(client.Ping(r.ctx).Err())
		expect.Equal(r.t, "state", r.get(receipt.Ref).State, dueq.Waiting)
	})
}

func TestEveryCallOnAClosedQueueReturnsErrClosed(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job"})
		borrowed, err := dueq.New(r.ctx, r.server.Universal(r.t), dueq.Config{})
		r.ok(err)
		for maker, q := range map[string]*dueq.Queue{"New": borrowed, "Open": r.replica(r.server.URL(), dueq.Config{}).Queue} {
			w, err := dueq.NewWorker(q, dueq.WorkerConfig{})
			r.ok(err)
			w.Handle("job", succeed)
			r.ok(q.Close())
			for name, err := range everyCall(r.ctx, q, w, ref) {
				if !errors.Is(err, dueq.ErrClosed) {
					r.t.Errorf("%s after %s and Close: got %v", name, maker, err)
				}
			}
			r.is(w.Run(r.ctx), dueq.ErrClosed)
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), 1)
		expect.Equal(r.t, "cause", r.get(ref).Cause, dueq.CauseDue)
	})
}

func TestEveryCallWithAnEndedContextChangesNothing(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job"})
		ctx, cancel := context.WithCancel(r.ctx)
		cancel()
		for name, err := range everyCall(ctx, r.Queue, r.worker(dueq.WorkerConfig{}, succeed, "job"), ref) {
			if !errors.Is(err, context.Canceled) {
				r.t.Errorf("%s: got %v", name, err)
			}
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), 1)
		expect.Equal(r.t, "cause", r.get(ref).Cause, dueq.CauseDue)
	})
}

// everyCall makes each call that needs Redis, and returns the errors by name.
func everyCall(ctx context.Context, q *dueq.Queue, w *dueq.Worker, ref dueq.Ref) map[string]error {
	all := dueq.Filter{}
	ran := func(context.Context) error { return errors.New("fn ran") }
	errs := callsOnARef(ctx, q, w, ref)
	maps.Copy(errs, map[string]error{
		"Enqueue":     errOf(q.Enqueue(ctx, dueq.Task{Type: "job"})),
		"EnqueueMany": errOf(q.EnqueueMany(ctx, []dueq.Task{{Type: "job"}})),
		"Stats":       errOf(q.Stats(ctx)),
		"Workers":     errOf(q.Workers(ctx)),
		"Compensate":  errOf(q.Compensate(ctx)),
		"Check":       errOf(q.Check(ctx)),
		"Resume":      q.Resume(ctx, dueq.Scope{}),
		"Pause":       q.Pause(ctx, dueq.Scope{}),
		"WithLock":    q.WithLock(ctx, "lock", ran),
		"TryWithLock": q.TryWithLock(ctx, "lock", ran),
	})
	maps.Copy(errs, callsOnAFilter(ctx, q, all))
	return errs
}

func TestCloseEndsRunAndWait(t *testing.T) {
	each(t, func(r *rig) {
		other := r.replica(r.server.URL(), dueq.Config{})
		ref := r.enqueue(dueq.Task{Type: "job"})
		started, errs := make(chan bool), make(chan error, 2)
		w := other.worker(dueq.WorkerConfig{}, func(ctx context.Context, _ *dueq.Attempt) error {
			close(started)
			<-ctx.Done()
			return ctx.Err()
		}, "job")
		go func() { errs <- errOf(other.Wait(r.ctx, ref)) }()
		go func() { errs <- w.Run(r.ctx) }()
		receive(r.t, started)
		r.ok(other.Close())
		r.is(receive(r.t, errs), dueq.ErrClosed)
		r.is(receive(r.t, errs), dueq.ErrClosed)
	})
}

func TestCloseDuringASweepLogsNoFailure(t *testing.T) {
	each(t, func(r *rig) {
		isSweep := redistest.CallsScript("sweep")
		// The failed call races with the worker's stop, so one try would not do.
		for range 20 {
			var log logBuffer
			proxy := r.server.Proxy(r.t)
			closing := r.replica(proxy.URL(), dueq.Config{Logger: log.logger()})
			proxy.Watch(func(args []string) {
				if isSweep(args) {
					_ = closing.Close()
				}
			})
			r.enqueue(dueq.Task{Type: "job", Retention: time.Millisecond})
			r.is(closing.worker(dueq.WorkerConfig{}, succeed, "job").Run(r.ctx), dueq.ErrClosed)
			if strings.Contains(log.String(), "again") {
				r.t.Fatalf("the log promises another try:\n%s", &log)
			}
		}
	})
}

func TestStatesAndOutcomesRoundTripThroughText(t *testing.T) {
	t.Parallel()
	type pair struct {
		State   dueq.State
		Outcome dueq.Outcome
	}
	for text, want := range map[string]pair{
		`{"State":"waiting","Outcome":"created"}`:    {dueq.Waiting, dueq.Created},
		`{"State":"running","Outcome":"duplicate"}`:  {dueq.Running, dueq.Duplicate},
		`{"State":"failed","Outcome":"unconfirmed"}`: {State: dueq.Failed},
	} {
		var got pair
		expect.Equal(t, "error", json.Unmarshal([]byte(strings.ToUpper(text)), &got), nil)
		expect.Equal(t, "decoded", got, want)
		encoded, err := json.Marshal(want)
		expect.Equal(t, "error", err, nil)
		expect.Equal(t, "encoded", string(encoded), text)
	}
	if err := new(dueq.State).UnmarshalText([]byte("asleep")); !errors.Is(err, dueq.ErrInvalid) {
		t.Errorf("an unknown state: got %v", err)
	}
}
