package fleet

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
)

func (s study) waits(ctx context.Context) error {
	const delay = 50 * time.Millisecond
	count := s.scaled(10_000)
	defer fmt.Fprintf(s.out, "\n%s calls in one process, %v from Redis. Their tasks are due after %v, and the same process calls Enqueue all along.\n",
		table.Count(count), delay, settle)
	titles := []string{"Waits that failed", "Seconds from due until all have returned", "The slowest Enqueue, ms"}
	return s.eachSize(ctx, titles, func(r *rig.Run, workers int) []string {
		server := r.StartServer()
		n := newNamespace(r, server.URL(), 1)
		n.startWorkers(workers, defaultSlots, succeed, "job")
		n.url = server.StartProxy(delay)
		remote, due := n.open(dueq.Config{}), time.Now().Add(settle)
		enqueue := func() time.Duration {
			began := time.Now()
			_, err := remote.Enqueue(ctx, dueq.Task{Type: "other"})
			r.Check(err)
			return time.Since(began)
		}
		enqueue()
		n.fill(count, 0, dueq.Task{Type: "job", RunAt: due})

		var (
			waiting          sync.WaitGroup
			returned, failed atomic.Int64
			slowest          time.Duration
		)
		for task, err := range n.queue.List(ctx, dueq.Filter{Type: "job"}) {
			r.Check(err)
			waiting.Go(func() {
				if status, err := remote.Wait(r.Context(), task.Ref); err != nil || status.State != dueq.Complete {
					failed.Add(1)
				}
				returned.Add(1)
			})
		}
		for returned.Load() < int64(count) {
			slowest = max(slowest, enqueue())
		}
		waiting.Wait()
		return []string{table.Count(int(failed.Load())), seconds(time.Since(due)), milliseconds(slowest)}
	})
}

// check does not depend on the number of workers.
func (s study) check(ctx context.Context) error {
	half, foreign := s.scaled(1_000_000), s.scaled(200_000)
	defer fmt.Fprintf(s.out, "\n%s waiting and as many ended tasks, beside %s keys of other programs.\n", table.Count(half), table.Count(foreign))
	table.Head(s.out, "Partitions", "Seconds", "The slowest script, ms")
	for _, partitions := range []int{1, manyPartitions} {
		if err := s.row(ctx, table.Count(partitions), func(r *rig.Run) []string {
			server := r.StartServer()
			n := newNamespace(r, server.URL(), partitions)
			n.fill(half, 1000, dueq.Task{Type: "ended", Retention: dueq.Forever})
			n.fill(half, 1000, dueq.Task{Type: "waiting"})
			n.startWorkers(1, 200, succeed, "ended")
			n.until(func() bool { return n.count(dueq.Filter{State: dueq.Complete}) == half })
			_, err := server.Pipelined(ctx, func(pipe redis.Pipeliner) error {
				for i := range foreign {
					pipe.Set(ctx, "cache:"+strconv.Itoa(i), "", 0)
				}
				return nil
			})
			r.Check(err)

			var took time.Duration
			slowest := server.Slowest(func() {
				began := time.Now()
				problems, err := n.queue.Check(r.Context())
				if took = time.Since(began); len(problems) > 0 {
					err = fmt.Errorf("%d problems, such as %s", len(problems), problems[0])
				}
				r.Check(err)
			})
			return []string{seconds(took), milliseconds(slowest)}
		}); err != nil {
			return err
		}
	}
	return nil
}
