package acceptance

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

func TestLargeOutcomesAreStoredInTurn(t *testing.T) {
	t.Parallel()
	// The scheduler may delay a few handlers between their last statement and their return.
	const n, farBehind, unlucky = 150, 60, 3
	var (
		storedAtReturn    sync.Map
		stored, overtaken atomic.Int64
	)
	r := newRig(t, redistest.Real(t), dueq.Config{Observe: func(e dueq.Event) {
		if before, _ := storedAtReturn.Load(e.ID); stored.Add(1)-before.(int64) > farBehind {
			overtaken.Add(1)
		}
	}})
	r.enqueueN(n, dueq.Task{Type: "job", Retention: dueq.Discard})
	result := make([]byte, 600<<10)
	r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
		defer func() { storedAtReturn.Store(a.ID, stored.Load()) }()
		return a.SetResult(result)
	}, "job")
	r.until("all are stored", func() bool { return stored.Load() == n })
	if overtaken.Load() > unlucky {
		t.Errorf("%d outcomes waited behind more than %d others", overtaken.Load(), farBehind)
	}
}

func TestAClaimThatFailsStoresNoHalfOfAnOutcome(t *testing.T) {
	t.Parallel()
	events := make(chan dueq.Event, 2)
	r := newRig(t, redistest.Real(t), dueq.Config{Observe: func(e dueq.Event) { events <- e }})
	started, release := make(chan struct{}, 2), make(chan struct{})
	first := r.enqueue(dueq.Task{Type: "first"})
	r.work(dueq.WorkerConfig{Concurrency: 1}, func(context.Context, *dueq.Attempt) error {
		started <- struct{}{}
		<-release
		return nil
	}, "first", "job")
	receive(t, started)
	second, raw := r.enqueue(dueq.Task{Type: "job"}), r.rawData()
	raw.do("rename", "index:"+jobReadyQueue, "aside")
	raw.do("set", "index:"+jobReadyQueue, "garbage")
	close(release)
	r.until("a call has failed", func() bool { return strings.Contains(raw.rdb.Info(r.ctx, "errorstats").Val(), "WRONGTYPE") })
	r.ok(raw.rdb.Rename(r.ctx, "aside", raw.prefix+"index:"+jobReadyQueue).Err())

	expect.Equal(t, "the first outcome", receive(t, events).Ref, first)
	expect.Equal(t, "the second outcome", receive(t, events).Ref, second)
	expect.Equal(t, "running tasks", r.count(dueq.Filter{State: dueq.Running}), 0)
}

// panicOnce is a hook of go-redis that panics in the next command after it is armed.
type panicOnce struct{ armed atomic.Bool }

func (*panicOnce) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*panicOnce) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h *panicOnce) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if h.armed.Swap(false) {
			panic("in a hook")
		}
		return next(ctx, cmd)
	}
}

func TestEnqueueGoesOnAfterAPanicInTheClient(t *testing.T) {
	t.Parallel()
	client, hook := redistest.Real(t).Client(t), &panicOnce{}
	client.AddHook(hook)
	q, err := dueq.New(t.Context(), client, dueq.Config{})
	expect.Equal(t, "New's error", err, nil)
	defer q.Close()
	hook.armed.Store(true)
	func() {
		defer func() { expect.Equal(t, "the panic", recover(), "in a hook") }()
		_, _ = q.Enqueue(context.WithoutCancel(t.Context()), dueq.Task{Type: "job"})
	}()

	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	_, err = q.Enqueue(ctx, dueq.Task{Type: "job"})
	expect.Equal(t, "the next Enqueue's error", err, nil)
}
