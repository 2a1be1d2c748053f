package suite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/sqltest"
	"github.com/dueq/dueq/sqloutbox"
)

var errCrashed = errors.New("crashed")

// An interceptor is a go-redis hook that runs a function in place of each call of one script. The
// function calls send to make the real call.
type interceptor struct {
	source, sha string
	intercept   atomic.Pointer[func(send func() error) error]
}

func (i *interceptor) set(intercept func(send func() error) error) { i.intercept.Store(&intercept) }

func (i *interceptor) DialHook(next redis.DialHook) redis.DialHook { return next }

func (i *interceptor) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (i *interceptor) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		intercept, args := i.intercept.Load(), cmd.Args()
		if intercept == nil || len(args) < 2 || args[1] != i.sha && args[1] != i.source {
			return next(ctx, cmd)
		}
		// A frozen process sends its call however late that is, so the context's end is ignored.
		return (*intercept)(func() error { return next(context.WithoutCancel(ctx), cmd) })
	}
}

// intercepted returns another replica, whose calls of a script go through an interceptor. The replica
// has relayed a row, and so knows the epoch for the type "a".
func (r *rig) intercepted(script string) (*rig, *interceptor) {
	r.t.Helper()
	source := redistest.ScriptSource(script)
	hook := &interceptor{source: source, sha: redis.NewScript(source).Hash()}
	client := r.server.Universal(r.t)
	client.AddHook(hook)
	other := *r
	other.queue = must(dueq.New(r.ctx, client, dueq.Config{Logger: slog.New(slog.DiscardHandler)}))
	r.t.Cleanup(func() { _ = other.queue.Close() })
	replica := other.with(r.database.Open(r.t), sqloutbox.Config{Dialect: r.dialect})
	replica.commit(dueq.Task{Type: "a", Payload: 0, Retention: dueq.Discard})
	replica.flush()
	r.drain("a")
	return replica, hook
}

// commitTraceless commits tasks that leave nothing behind in Redis once they have run, so that only
// the outbox can prevent a second registration.
func (r *rig) commitTraceless() {
	r.t.Helper()
	for i, mode := range []dueq.Mode{{}, dueq.Merge(0), dueq.MergeBy("k", 0), dueq.Update("k")} {
		r.commit(dueq.Task{Type: "a", Payload: i, Mode: mode, Retention: dueq.Discard})
	}
}

func (r *rig) runs(want string) {
	r.t.Helper()
	expect.Equal(r.t, "the payloads that ran", fmt.Sprint(r.drain("a")), want)
}

// endEpochs deletes the epochs, as if they had expired.
func (r *rig) endEpochs() {
	client := r.server.Universal(r.t)
	for _, key := range r.keys("*:epoch:*") {
		r.ok(client.Del(r.ctx, key).Err())
	}
}

// freeze starts a Flush, and holds it just before or just after its intercepted script call. thaw lets
// the Flush go on, and returns its error.
func (r *rig) freeze(hook *interceptor, beforeCall bool) (thaw func() error) {
	frozen, thawed := make(chan struct{}, 10), make(chan struct{})
	var calls sync.WaitGroup
	hook.set(func(send func() error) (err error) {
		calls.Add(1)
		defer calls.Done()
		if !beforeCall {
			err = send()
		}
		frozen <- struct{}{}
		<-thawed
		if beforeCall {
			err = send()
		}
		return err
	})
	wait := r.start(r.Flush)
	// Flush gives up the first call after a moment, and then waits for the second.
	receive(r.t, frozen)
	receive(r.t, frozen)
	return func() error {
		hook.intercept.Store(nil)
		close(thawed)
		calls.Wait()
		return wait()
	}
}

func TestARelayThatThawsAfterItsReadRepeatsNothing(t *testing.T) {
	each(t, func(r *rig) {
		for _, epochEnds := range []bool{false, true} {
			frozen, hook := r.intercepted("register_rows")
			r.commitTraceless()
			thaw := frozen.freeze(hook, true)
			r.flush()
			r.runs("[0 1 2 3]")
			if epochEnds {
				r.endEpochs()
			}
			r.ok(thaw())
			r.wantCounts(0, 0)
		}
	})
}

func TestARelayThatThawsBeforeItsDeleteSparesARowWithTheSameNumber(t *testing.T) {
	each(t, func(r *rig) {
		frozen, hook := r.intercepted("register_rows")
		r.commit(dueq.Task{Type: "a", Payload: 1})
		number := r.number("SELECT id FROM dueq_outbox")
		thaw := frozen.freeze(hook, false)
		r.flush()
		r.commit(dueq.Task{Type: "a", Payload: 2})
		r.exec(fmt.Sprint("UPDATE dueq_outbox SET id = ", number))
		r.ok(thaw())
		r.flush()
		r.runs("[1 2]")
	})
}

// Here a relay of the same process reads the older Update last, and registers it first.
func TestTheNewerUpdateWinsWhicheverRelayReadsFirst(t *testing.T) {
	each(t, func(r *rig) {
		frozen, hook := r.intercepted("register_rows")
		r.commit(numbered(2, dueq.Task{Type: "a", Mode: dueq.Update("k")})...)
		newer := r.number("SELECT max(id) FROM dueq_outbox")
		thaw := frozen.freeze(hook, true)
		r.exec(fmt.Sprint("UPDATE dueq_outbox SET error = 'held back' WHERE id = ", newer))
		r.flush()
		r.ok(thaw())
		r.wantCounts(0, 1)
		r.runs("[1]")
	})
}

// crashBeforeDelete registers the committed rows, and leaves them in the table.
func (r *rig) crashBeforeDelete(hook *interceptor) {
	r.t.Helper()
	hook.set(func(send func() error) error { return errors.Join(send(), r.db.Close()) })
	if r.Flush(r.ctx) == nil {
		r.t.Fatal("Flush has succeeded without its database")
	}
}

func TestRowsThatACrashLeftInTheTableAreNotRepeated(t *testing.T) {
	each(t, func(r *rig) {
		crashing, hook := r.intercepted("register_rows")
		r.commitTraceless()
		crashing.crashBeforeDelete(hook)
		r.wantCounts(4, 4)
		r.runs("[0 1 2 3]")
		r.endEpochs()

		// Run's cleanup must keep the tokens of rows that are still in the table, even if that Run
		// relays another database.
		r.exec("UPDATE dueq_outbox SET error = 'held back'")
		elsewhere := r.with(r.create(r.t).Open(r.t), sqloutbox.Config{Dialect: r.dialect})
		r.ok(elsewhere.CreateTables(r.ctx))
		elsewhere.runUntilOrphansAreGone()
		r.runUntilOrphansAreGone()

		r.exec("UPDATE dueq_outbox SET error = NULL")
		r.flush()
		r.wantCounts(0, 0)
		expect.Equal(r.t, "the keys with tokens", len(r.keys("*:tokens:*")), 0)
	})
}

// runUntilOrphansAreGone crashes a relay after it has deleted a row, and checks that Run removes that
// row's token.
func (r *rig) runUntilOrphansAreGone() {
	r.t.Helper()
	tokens := func() (n int64) {
		client := r.server.Universal(r.t)
		defer client.Close()
		for _, key := range r.keys("*:tokens:*") {
			n += client.SCard(r.ctx, key).Val()
		}
		return n
	}
	before := tokens()
	crashing, hook := r.intercepted("retire")
	crashing = crashing.with(r.db, sqloutbox.Config{Dialect: r.dialect})
	hook.set(func(func() error) error { return errCrashed })
	crashing.commit(dueq.Task{Type: "a", Payload: 9, Retention: dueq.Discard})
	crashing.flush()
	r.runs("[9]")
	expect.Equal(r.t, "the tokens", tokens(), before+1)
	stop := r.background(r.Run)
	r.until("that token is gone", func() bool { return tokens() <= before })
	r.ok(stop())
	expect.Equal(r.t, "the tokens", tokens(), before)
}

func TestALostReplyRepeatsNothing(t *testing.T) {
	each(t, func(r *rig) {
		unlucky, hook := r.intercepted("register_rows")
		r.commitTraceless()
		hook.set(func(send func() error) error { return errors.Join(send(), errCrashed) })
		r.refuses(unlucky.Flush(r.ctx), errCrashed)
		r.runs("[0 1 2 3]")
		hook.intercept.Store(nil)
		unlucky.flush()
		r.wantCounts(0, 0)
	})
}

func TestAnotherReplicaPollsOnceTheFirstCannot(t *testing.T) {
	faults := map[string]func(first *rig, proxy *redistest.Proxy){
		"without Redis":        func(_ *rig, proxy *redistest.Proxy) { proxy.Swallow() },
		"without its database": func(first *rig, _ *redistest.Proxy) { first.ok(first.db.Close()) },
	}
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, sqlite, redistest.Target(t), dueq.Config{})
			proxy := r.server.Proxy(t)
			first := r.replica(proxy.URL(), dueq.Config{}).with(r.database.Open(t), sqloutbox.Config{Dialect: r.dialect})
			first.background(first.Run)
			r.commit(dueq.Task{Type: "a"})
			r.untilRelayed()

			r.background(r.Run)
			fault(first, proxy)
			r.commit(dueq.Task{Type: "a"})
			r.untilRelayed()
			r.wantCounts(0, 2)
			proxy.Cut()
		})
	}
}

func TestRunOutlastsARestartOfTheDatabase(t *testing.T) {
	t.Parallel()
	server, database := sqltest.OwnPostgres(t, "fsync=off")
	r := newRig(t, kind{sqloutbox.Postgres, func(testing.TB) sqltest.Database { return database }}, redistest.Target(t), dueq.Config{})
	r.background(r.Run)
	r.commit(dueq.Task{Type: "a"})
	r.untilRelayed()
	r.ok(server.Restart())
	fresh := r.with(database.Open(t), sqloutbox.Config{Dialect: r.dialect})
	fresh.commit(dueq.Task{Type: "a"})
	fresh.untilRelayed()
	fresh.wantCounts(0, 2)
}

// A failover can lose a registration whose task has run, while its row is still in the table.
func TestARowThatIsRegisteredAgainIsTheSamePieceOfWork(t *testing.T) {
	each(t, func(r *rig) {
		w := must(dueq.NewWorker(r.queue, dueq.WorkerConfig{}))
		var keys []string
		w.Handle("job", func(_ context.Context, a *dueq.Attempt) error {
			keys = append(keys, a.IdempotencyKey)
			return nil
		})
		runAll := func() {
			for range 3 {
				r.ok(errOf(w.ExecuteNext(r.ctx)))
			}
		}
		crashing, hook := r.intercepted("register_rows")
		for _, mode := range []dueq.Mode{{}, dueq.Update("k"), dueq.MergeBy("k", 0)} {
			r.commit(dueq.Task{Type: "job", Mode: mode})
		}
		// The first call may only learn the epoch.
		hook.set(func(send func() error) error {
			if err := send(); err != nil || len(r.keys("*:tokens:*")) == 0 {
				return err
			}
			return errCrashed
		})
		r.refuses(crashing.Flush(r.ctx), errCrashed)
		runAll()

		r.ok(errOf(r.queue.DeleteMany(r.ctx, dueq.Filter{})))
		r.ok(r.server.Universal(r.t).Del(r.ctx, r.keys("*:tokens:*")...).Err())
		r.flush()
		runAll()
		r.ok(errOf(r.queue.RerunMany(r.ctx, dueq.Filter{}, dueq.RerunOptions{EvenIfComplete: true})))
		runAll()

		var firstSeen []int
		for _, key := range keys {
			firstSeen = append(firstSeen, slices.Index(keys, key))
		}
		expect.Equal(r.t, "where each key was first seen", fmt.Sprint(firstSeen), "[0 1 2 0 4 5 6 7 8]")
	})
}
