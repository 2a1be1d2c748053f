package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/sqltest"
	"github.com/dueq/dueq/sqloutbox"
)

// openShop returns a shop on SQLite, in which neither the relay nor the worker runs.
func openShop(t *testing.T, redisURL string) *shop {
	q := must(dueq.Open(t.Context(), redisURL, dueq.Config{}))
	t.Cleanup(func() { q.Close() })
	return must(newShop(t.Context(), q, &servers{db: sqltest.SQLite(t).Open(t), dialect: sqloutbox.SQLite}, log.New(t.Output(), "", 0)))
}

// settleAll runs the worker until no task is left, and returns the account of order A.
func settleAll(t *testing.T, s *shop) string {
	ctx, stop := context.WithCancel(t.Context())
	var worker sync.WaitGroup
	defer worker.Wait()
	defer stop()
	worker.Go(func() { _ = s.worker.Run(ctx) })
	return fmt.Sprintf("%+v", must(finalBooks(ctx, s))["A"])
}

const settledOnce = "&{ordered:[250] charged:[250] booked:[250]}"

func TestTheRequestMakesTheFirstAttempt(t *testing.T) {
	t.Parallel()
	s := openShop(t, redistest.Real(t).URL())
	s.settleTimeout = time.Minute // A busy machine must not cut the attempt short.
	expect.Equal(t, "the request's error", s.placeOrder(t.Context(), order{"A", inStock, 250}), nil)
	status := must(s.outbox.Queue().Get(t.Context(), settlement.Ref("A")))
	expect.Equal(t, "the task has started", !status.StartedAt.IsZero(), true)
}

func TestAnOrderIsTakenWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	proxy := redistest.Real(t).Proxy(t)
	s := openShop(t, proxy.URL())
	s.settleTimeout = 100 * time.Millisecond
	proxy.Cut()
	expect.Equal(t, "the request's error", s.placeOrder(t.Context(), order{"A", inStock, 250}), nil)
	expect.Equal(t, "the rows in the outbox", must(s.outbox.Stats(t.Context())).Waiting, 1)
	proxy.Restore()
	expect.Equal(t, "the account", settleAll(t, s), settledOnce)
}

func TestNeitherASecondRequestNorARerunMovesMoney(t *testing.T) {
	t.Parallel()
	s := openShop(t, redistest.Real(t).URL())
	expect.Equal(t, "the first request's error", s.placeOrder(t.Context(), order{"A", inStock, 250}), nil)
	expect.Equal(t, "the second request is refused", s.placeOrder(t.Context(), order{"A", inStock, 100}) != nil, true)
	expect.Equal(t, "the account", settleAll(t, s), settledOnce)

	expect.Equal(t, "the error of Rerun", s.outbox.Queue().Rerun(t.Context(), settlement.Ref("A"), dueq.RerunOptions{EvenIfComplete: true}), nil)
	expect.Equal(t, "the account after the rerun", settleAll(t, s), settledOnce)
}
