package acceptance

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// probeLock returns nil if the lock is free, and ErrLocked if it is held.
func (r *rig) probeLock(name string) error {
	return r.TryWithLock(r.ctx, name, func(context.Context) error { return nil })
}

func TestWithLockExcludesOtherHoldersOnEveryReplica(t *testing.T) {
	each(t, func(r *rig) {
		replicas := []*rig{r, r.replica(r.server.URL(), dueq.Config{})}
		client := r.server.Universal(r.t)
		r.ok(client.Set(r.ctx, "balance", 0, 0).Err())
		var wg sync.WaitGroup
		for i := range 20 {
			wg.Go(func() {
				err := replicas[i%2].WithLock(r.ctx, "account", func(ctx context.Context) error {
					n, err := client.Get(ctx, "balance").Int()
					return errors.Join(err, client.Set(ctx, "balance", n+1, 0).Err())
				})
				if err != nil {
					r.t.Error(err)
				}
			})
		}
		wg.Wait()
		expect.Equal(r.t, "balance", client.Get(r.ctx, "balance").Val(), "20")
	})
}

func TestAHeldLockRefusesOthersAndNoOtherName(t *testing.T) {
	each(t, func(r *rig) {
		r.is(r.WithLock(r.ctx, "a:b", func(context.Context) error {
			r.refuses(r.probeLock("a:b"), dueq.ErrLocked, "a:b")
			ctx, cancel := context.WithTimeout(r.ctx, 30*time.Millisecond)
			defer cancel()
			r.is(r.WithLock(ctx, "a:b", func(context.Context) error { return errors.New("fn ran") }), context.DeadlineExceeded)
			for _, name := range []string{"a", "a:b:", "a%3Ab", "A:B", "a:*", "{a:b}"} {
				r.ok(r.probeLock(name))
			}
			return errOnPurpose
		}), errOnPurpose)
		r.until("the lock is free", func() bool { return r.probeLock("a:b") == nil })
	})
}

func TestALockIsReentrantThroughItsContext(t *testing.T) {
	each(t, func(r *rig) {
		var stale context.Context
		r.is(r.WithLock(r.ctx, "a", func(ctx context.Context) error {
			stale = context.WithoutCancel(ctx)
			err := r.WithLock(ctx, "b", func(ctx context.Context) error {
				return r.WithLock(ctx, "a", func(ctx context.Context) error {
					return r.TryWithLock(ctx, "a", func(context.Context) error { return errOnPurpose })
				})
			})
			r.ok(ctx.Err())
			r.is(r.probeLock("a"), dueq.ErrLocked)
			r.ok(r.probeLock("b"))
			return err
		}), errOnPurpose)

		// A context that has outlived its lock does not let its owner reenter the lock.
		r.ok(r.WithLock(r.ctx, "a", func(context.Context) error {
			r.is(r.TryWithLock(stale, "a", func(context.Context) error { return nil }), dueq.ErrLocked)
			return nil
		}))
	})
}

func TestALockIsHeldUntilFnReturnsHoweverItDoes(t *testing.T) {
	each(t, func(r *rig) {
		expect.Equal(r.t, "panic", panicOf(func() {
			_ = r.WithLock(r.ctx, "lock", func(context.Context) error { panic("boom") })
		}), "boom")
		r.ok(r.probeLock("lock"))

		var wg sync.WaitGroup
		wg.Go(func() { _ = r.WithLock(r.ctx, "lock", func(context.Context) error { runtime.Goexit(); return nil }) })
		wg.Wait()
		r.ok(r.probeLock("lock"))

		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		r.is(r.WithLock(ctx, "lock", func(ctx context.Context) error {
			cancel()
			r.is(r.probeLock("lock"), dueq.ErrLocked)
			return ctx.Err()
		}), context.Canceled)
		r.ok(r.probeLock("lock"))
	})
}

func TestALockIsRenewedWhileFnRuns(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Mini(t), dueq.Config{})
	client := r.server.Client(t)
	r.ok(r.WithLock(r.ctx, "lock", func(ctx context.Context) error {
		for range 3 {
			r.server.Advance(4 * time.Second)
			r.until("the lock is renewed", func() bool { return client.PTTL(r.ctx, "dueq:lock:lock").Val() > 8*time.Second })
		}
		r.is(r.probeLock("lock"), dueq.ErrLocked)
		return ctx.Err()
	}))
}

func TestALostLockCancelsFnAndStaysWithItsNewHolder(t *testing.T) {
	each(t, func(r *rig) {
		holding, lost := make(chan context.Context), make(chan error, 1)
		go func() {
			lost <- r.WithLock(r.ctx, "lock", func(ctx context.Context) error {
				holding <- ctx
				<-ctx.Done()
				return errOnPurpose
			})
		}()
		old := receive(r.t, holding)
		r.ok(r.server.Universal(r.t).Del(r.ctx, "dueq:lock:lock").Err())
		r.ok(r.WithLock(r.ctx, "lock", func(context.Context) error {
			err := receive(r.t, lost)
			r.is(err, dueq.ErrLeaseLost)
			r.is(err, errOnPurpose)
			r.is(context.Cause(old), dueq.ErrLeaseLost)
			r.is(r.probeLock("lock"), dueq.ErrLocked)
			return nil
		}))
	})
}

func TestLocksRefuseBadArguments(t *testing.T) {
	each(t, func(r *rig) {
		before := r.keyNames()
		r.refuses(r.probeLock(""), dueq.ErrInvalid, "name")
		r.refuses(r.probeLock("a\n"), dueq.ErrInvalid, "name")
		r.refuses(r.probeLock(strings.Repeat("n", 513)), dueq.ErrTooLarge, "name")
		r.refuses(r.WithLock(r.ctx, "lock", nil), dueq.ErrInvalid, "fn")
		r.ok(r.probeLock(strings.Repeat("n", 512)))
		wantList(r.t, "keys", r.keyNames(), before...)
	})
}

func TestCloseDuringWithLockIsErrClosed(t *testing.T) {
	each(t, func(r *rig) {
		holder := r.replica(r.server.URL(), dueq.Config{})
		err := holder.WithLock(r.ctx, "held", func(ctx context.Context) error {
			r.ok(holder.Close())
			<-ctx.Done()
			return context.Cause(ctx)
		})
		r.is(err, dueq.ErrLeaseLost)
		r.is(err, dueq.ErrClosed)

		// This Queue is closed while it asks for the lock.
		proxy := r.server.Proxy(r.t)
		asker := r.replica(proxy.URL(), dueq.Config{})
		proxy.Watch(func(args []string) {
			if slices.Contains(args, "dueq:lock:asked") {
				_ = asker.Close()
			}
		})
		r.is(asker.WithLock(r.ctx, "asked", func(context.Context) error { return nil }), dueq.ErrClosed)
	})
}
