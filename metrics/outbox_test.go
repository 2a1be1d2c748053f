package metrics_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/metrics"
)

func TestEachOutboxHasItsOwnGauges(t *testing.T) {
	each(t, func(t *testing.T, r *rig, s *redistest.Server) {
		r.watchOutbox("orders", counting(7, 2, 90500*time.Millisecond))
		r.watchOutbox("", counting(0, 1, 0))
		r.watchOutbox("\xff", counting(3, 0, time.Second))
		open(t, r.collector, s.URL(), "mail").watchOutbox("orders", counting(4, 0, time.Second))
		r.has(page{
			"dueq_up{shop}": 1, "dueq_outbox_up{shop,orders}": 1, "dueq_outbox_waiting_rows{shop,orders}": 7,
			"dueq_outbox_oldest_age_seconds{shop,orders}": 90.5, "dueq_outbox_parked_rows{shop,orders}": 2,
			"dueq_outbox_waiting_rows{shop,}": 0, "dueq_outbox_oldest_age_seconds{shop,}": 0, "dueq_outbox_parked_rows{shop,}": 1,
			"dueq_outbox_waiting_rows{shop,\uFFFD}": 3, "dueq_outbox_waiting_rows{mail,orders}": 4,
		})
	})
}

func TestTheLatestOutboxOfANameIsWatchedUntilItsQueueCloses(t *testing.T) {
	each(t, func(t *testing.T, first *rig, s *redistest.Server) {
		first.watchOutbox("orders", counting(1, 0, 0))
		second := open(t, first.collector, s.URL(), "shop")
		second.watchOutbox("orders", counting(2, 0, 0))
		first.ok(first.Close())
		second.has(page{"dueq_outbox_waiting_rows{shop,orders}": 2})
		second.ok(second.Close())
		expect.Equal(t, "the series left", len(scrape(t, first.collector)), 0)
	})
}

func TestAnOutboxIsWatchedWhileRedisIsSilent(t *testing.T) {
	t.Parallel()
	proxy := redistest.Real(t).Proxy(t)
	r := open(t, metrics.New(), proxy.URL()+"?read_timeout=1h", "shop")
	r.watchOutbox("orders", counting(7, 0, time.Minute))

	proxy.Swallow()
	r.has(page{"dueq_up{shop}": 0, "dueq_outbox_up{shop,orders}": 1, "dueq_outbox_waiting_rows{shop,orders}": 7})
	r.ok(r.Close())
	expect.Equal(t, "the series of the closed Queue", len(scrape(t, r.collector)), 0)
}

func TestADatabaseThatIsAwayCostsNoOtherMetric(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(ctx context.Context, over <-chan struct{}) error{
		"down": func(context.Context, <-chan struct{}) error { return errors.New("connection refused") },
		"slow": func(ctx context.Context, _ <-chan struct{}) error { <-ctx.Done(); return ctx.Err() },
		"slow, with a driver that ignores its context": func(_ context.Context, over <-chan struct{}) error {
			<-over
			return errors.New("connection reset")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := open(t, metrics.New(), redistest.Real(t).URL(), "shop")
			r.execute(dueq.Task{Type: "job"}, returning(nil))
			r.watchOutbox("reachable", counting(1, 0, 0))
			away, restore := context.WithCancel(t.Context())
			defer restore()
			r.watchOutbox("orders", func(ctx context.Context) ([]driver.Value, error) {
				if away.Err() == nil {
					return nil, outage(ctx, away.Done())
				}
				return counting(7, 0, 0)(ctx)
			})

			p := r.has(page{
				"dueq_outbox_up{shop,orders}": 0, "dueq_outbox_waiting_rows{shop,reachable}": 1,
				"dueq_up{shop}": 1, "dueq_tasks{shop,complete,job}": 1, "dueq_attempts_total{shop,completed,job}": 1,
			})
			expect.Equal(t, "the series of the outbox that is away", p.count("orders"), 1)
			restore()
			r.has(page{"dueq_outbox_up{shop,orders}": 1, "dueq_outbox_waiting_rows{shop,orders}": 7})
		})
	}
}

func TestScrapesOfAHungDatabaseTakeOneConnection(t *testing.T) {
	t.Parallel()
	r := open(t, metrics.New(), redistest.Real(t).URL(), "shop")
	var queries atomic.Int32
	r.watchOutbox("orders", func(context.Context) ([]driver.Value, error) {
		queries.Add(1)
		<-t.Context().Done()
		return nil, errors.New("connection reset")
	})
	var scrapes sync.WaitGroup
	for range 3 {
		scrapes.Go(func() { testutil.CollectAndCount(r.collector) })
	}
	scrapes.Wait()
	expect.Equal(t, "the queries", queries.Load(), 1)
}
