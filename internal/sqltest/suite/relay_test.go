package suite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/metrics"
	"github.com/dueq/dueq/policy"
	"github.com/dueq/dueq/sqloutbox"
)

// withRealRedis is like each, but leaves out miniredis. It is for a test with many tasks.
func withRealRedis(t *testing.T, test func(r *rig)) {
	t.Helper()
	t.Parallel()
	for _, k := range []kind{postgres, mariaDB, sqlite} {
		t.Run(k.dialect.String(), func(t *testing.T) {
			t.Parallel()
			test(newRig(t, k, redistest.Target(t), dueq.Config{Partitions: 4}))
		})
	}
}

func TestRacingRelaysKeepTheOrderOfCommits(t *testing.T) {
	withRealRedis(t, func(r *rig) {
		tasks := numbered(1300, dueq.Task{Type: "a", Policy: policy.Queue(), Retention: dueq.Discard})
		r.commit(tasks[:1200]...)
		var relays []*rig
		for range 3 {
			relay := r.replica(r.server.URL(), dueq.Config{})
			relay.background(relay.Run)
			relays = append(relays, relay)
		}
		var flushes []func() error
		for i, task := range tasks[1200:] {
			r.commit(task)
			flushes = append(flushes, r.start(relays[i%len(relays)].Flush))
		}
		for _, wait := range flushes {
			r.ok(wait())
		}
		expect.Equal(r.t, "the payloads", fmt.Sprint(r.drain("a")), upTo(len(tasks)))
	})
}

func TestEachFlushCoversItsOwnCommit(t *testing.T) {
	withRealRedis(t, func(r *rig) {
		request := func(ctx context.Context, shardKey string) error {
			tx, err := r.db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			refs, err := r.Enqueue(ctx, tx, dueq.Task{Type: "a", ShardKey: shardKey})
			if err = errors.Join(finish(tx, err), r.Flush(ctx)); err != nil {
				return err
			}
			return errOf(r.queue.Get(ctx, refs[0]))
		}
		var waits []func() error
		for caller := range 10 {
			waits = append(waits, r.start(func(ctx context.Context) (err error) {
				for i := 0; i < 20 && err == nil; i++ {
					err = request(ctx, fmt.Sprint(caller))
				}
				return err
			}))
		}
		for _, wait := range waits {
			r.ok(wait())
		}
		r.wantCounts(0, 200)
	})
}

func TestAnOpenTransactionIsNeitherSkippedNorInTheWay(t *testing.T) {
	eachServer(t, func(r *rig) {
		r.commit(dueq.Task{Type: "a"})
		open := r.begin()
		r.enqueue(open, dueq.Task{Type: "late"})
		for _, n := range []int{1, 3, 40, 1200} {
			r.commit(numbered(n, dueq.Task{Type: "a"})...)
			r.flush()
			expect.Equal(r.t, "the rows", r.rows(), 0)
		}
		r.background(r.Run)
		r.ok(open.Commit())
		r.untilRelayed()
		expect.Equal(r.t, "the late tasks", r.count("late"), 1)
	})
}

func TestOneFlushTakesABacklogWithGapsInItsNumbers(t *testing.T) {
	withRealRedis(t, func(r *rig) {
		r.commit(numbered(3000, dueq.Task{Type: "a"})...)
		r.exec("UPDATE dueq_outbox SET id = id * 1000000 WHERE id > 2400")
		r.exec("UPDATE dueq_outbox SET id = id * 7 WHERE id BETWEEN 1200 AND 2400")
		r.flush()
		r.wantCounts(0, 3000)
		var payloads []int
		for s, err := range r.queue.List(r.ctx, dueq.Filter{Type: "a"}) {
			r.ok(err)
			payloads = append(payloads, 0)
			r.ok(s.DecodePayload(&payloads[len(payloads)-1]))
		}
		expect.Equal(r.t, "the payloads", fmt.Sprint(payloads), upTo(3000))
	})
}

func TestLargeRowsArriveInOrder(t *testing.T) {
	withRealRedis(t, func(r *rig) {
		tasks := numbered(30, dueq.Task{Type: "a"})
		for i := 0; i < len(tasks); i += 2 {
			tasks[i].Payload = fmt.Sprintf("%-1000000d", i)
		}
		refs := r.commit(tasks...)
		r.flush()
		i := 0
		for s, err := range r.queue.List(r.ctx, dueq.Filter{Type: "a"}) {
			r.ok(err)
			expect.Equal(r.t, "the next task", s.Ref, refs[i])
			expect.Equal(r.t, "its payload", strings.Trim(string(must(s.PayloadJSON())), `" `), fmt.Sprint(i))
			i++
		}
		r.wantCounts(0, len(tasks))
	})
}

func TestARefusedRowIsParkedAndHoldsUpNoOther(t *testing.T) {
	each(t, func(r *rig) {
		large := r.commit(dueq.Task{Type: "large", Payload: make([]byte, 2000)})
		r.commit(dueq.Task{Type: "a"})
		strict := r.replica(r.server.URL(), dueq.Config{MaxValueBytes: 1000})
		r.refuses(strict.Flush(r.ctx), dueq.ErrTooLarge, "row 1 of dueq_outbox is parked", `"large"`, "Payload")
		expect.Equal(r.t, "whether it is logged", strict.log.has("parked"), true)
		expect.Equal(r.t, "the rows with that error", r.number("SELECT count(*) FROM dueq_outbox WHERE error LIKE '%too large%'"), 1)
		r.wantCounts(1, 1)
		strict.flush()

		r.commit(dueq.Task{Type: "damaged"}, dueq.Task{Type: "empty"}, dueq.Task{Type: "a"})
		r.exec("UPDATE dueq_outbox SET task = 'nonsense' WHERE task_type = 'damaged'")
		r.exec("UPDATE dueq_outbox SET task = '' WHERE task_type = 'empty'")
		r.refuses(r.Flush(r.ctx), dueq.ErrInvalid, "unreadable")
		expect.Equal(r.t, "the stats", must(r.Stats(r.ctx)), sqloutbox.Stats{Parked: 3})

		r.exec("UPDATE dueq_outbox SET error = NULL WHERE task_type = 'large'")
		r.flush()
		r.get(large[0])
		r.wantCounts(2, 3)
	})
}

func TestAFullRedisParksNothing(t *testing.T) {
	withRealRedis(t, func(r *rig) {
		setLimit := func(limit string) {
			for _, master := range r.server.Masters() {
				r.ok(master.Client(r.t).ConfigSet(r.ctx, "maxmemory", limit).Err())
			}
		}
		r.commit(dueq.Task{Type: "a"})
		r.flush()
		r.commit(dueq.Task{Type: "a"})
		setLimit("1")
		err := r.Flush(r.ctx)
		setLimit("0")
		if err == nil || !strings.Contains(err.Error(), "maxmemory") {
			r.t.Fatalf("got error %v, want Redis's", err)
		}
		r.wantCounts(1, 1)
		r.flush()
		r.wantCounts(0, 2)
	})
}

func TestARowStaysUntilTheReplicasHaveItsTask(t *testing.T) {
	t.Parallel()
	r := newRig(t, sqlite, redistest.Real(t), dueq.Config{})
	r.commit(dueq.Task{Type: "a"})
	if err := r.replica(r.server.URL(), dueq.Config{WaitReplicas: 1}).Flush(r.ctx); err == nil || !strings.Contains(err.Error(), "WaitReplicas") {
		t.Fatalf("got error %v, want that of WaitReplicas", err)
	}
	r.wantCounts(1, 1)
	r.flush()
	r.wantCounts(0, 1)
}

func TestADeadShardHoldsUpOnlyItsOwnRows(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t)
	for _, node := range cluster.Nodes() {
		expect.Equal(t, "the setting's error", node.Client(t).ConfigSet(t.Context(), "cluster-node-timeout", "600000").Err(), nil)
	}
	var rigs []*rig
	for _, k := range []kind{postgres, mariaDB, sqlite} {
		database := k.create(t)
		// This Queue keeps its timeouts, unlike a replica's. Six is no power of two, so the sign of a row's placement matters.
		q := must(dueq.Open(t.Context(), cluster.URL(), dueq.Config{Namespace: k.dialect.String(), Partitions: 6, Logger: slog.New(slog.DiscardHandler)}))
		t.Cleanup(func() { _ = q.Close() })
		r := (&rig{kind: k, t: t, ctx: t.Context(), database: database, queue: q}).with(database.Open(t), sqloutbox.Config{Dialect: k.dialect})
		r.ok(r.CreateTables(r.ctx))
		rigs = append(rigs, r)
	}
	const keys = 30
	commitToEachKey := func(r *rig, n int) {
		var tasks []dueq.Task
		for key := range keys {
			tasks = append(tasks, numbered(n, dueq.Task{Type: "a", ShardKey: fmt.Sprint(key)})...)
		}
		r.commit(tasks...)
	}

	frozen := cluster.Shards[1].Master
	frozen.Freeze(t)
	for _, r := range rigs {
		// More than one batch of rows waits for the frozen shard, ahead of the later rows.
		commitToEachKey(r, 100)
		r.background(r.Run)
	}
	for _, r := range rigs {
		// The rows that are left must be all the rows of some keys, and only as many as one shard has.
		r.until("only that shard's rows are left", func() bool {
			return r.rows() < keys*100*2/3 && r.number("SELECT count(DISTINCT placement) * 100 - count(*) FROM dueq_outbox") == 0
		})
		held := r.rows() / 100
		expect.Equal(t, "whether more than a batch is held up", held > 5, true)
		commitToEachKey(r, 1)
		r.until("the later rows have passed them", func() bool { return r.rows() <= held*101 })
	}
	frozen.Thaw(t)
	for _, r := range rigs {
		r.flush()
		r.wantCounts(0, keys*101)
		r.check()
	}
}

func TestTheMetricsShowTheOutbox(t *testing.T) {
	each(t, func(r *rig) {
		r.commit(numbered(3, dueq.Task{Type: "a"})...)
		r.exec("UPDATE dueq_outbox SET created_ms = created_ms - 3600000 * id")
		r.exec("UPDATE dueq_outbox SET error = 'refused' WHERE id = 3")
		stats := must(r.Stats(r.ctx))
		stats.OldestAge = stats.OldestAge.Round(10 * time.Minute)
		expect.Equal(r.t, "the stats", stats, sqloutbox.Stats{Waiting: 2, OldestAge: 2 * time.Hour, Parked: 1})

		collector := metrics.New()
		collector.WatchOutbox("shop", r.Outbox)
		page := string(must(testutil.CollectAndFormat(collector, expfmt.TypeTextPlain, "dueq_outbox_waiting_rows", "dueq_outbox_parked_rows")))
		for _, line := range []string{`waiting_rows{dueq_namespace="dueq",outbox="shop"} 2`, `parked_rows{dueq_namespace="dueq",outbox="shop"} 1`} {
			expect.Equal(r.t, "whether the page has "+line, strings.Contains(page, line), true)
		}
	})
}
