package acceptance

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
)

// A bench is a queue on a fresh real Redis. Each operation is one task with a
// payload of 100 bytes.
type bench struct {
	*testing.B
	q      *dueq.Queue
	client *redis.Client
	ended  atomic.Int64
	goal   atomic.Int64
	done   chan struct{}
}

func newBench(b *testing.B, cfg dueq.Config) *bench {
	server := redistest.Real(b, "--slowlog-log-slower-than", "5000", "--slowlog-max-len", "100000")
	bn := &bench{B: b, client: server.Client(b), done: make(chan struct{}, 1)}
	cfg.Observe = func(dueq.Event) {
		if bn.ended.Add(1) == bn.goal.Load() {
			bn.done <- struct{}{}
		}
	}
	q, err := dueq.Open(b.Context(), server.URL(), cfg)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = q.Close() })
	bn.q = q
	return bn
}

var benchTask = dueq.Task{Type: "bench", Payload: make([]byte, 100)}

func plainTask(int) dueq.Task { return benchTask }

func (b *bench) fill(n int, task func(i int) dueq.Task) {
	tasks := make([]dueq.Task, 0, 1000)
	for i := range n {
		if tasks = append(tasks, task(i)); len(tasks) == cap(tasks) || i == n-1 {
			if _, err := b.q.EnqueueMany(b.Context(), tasks); err != nil {
				b.Fatal(err)
			}
			tasks = tasks[:0]
		}
	}
}

// produce registers b.N tasks from several goroutines, with one call of Enqueue for each task.
func (b *bench) produce(callers int, task func(i int) dueq.Task) {
	var (
		wg   sync.WaitGroup
		next atomic.Int64
	)
	for range callers {
		wg.Go(func() {
			for i := int(next.Add(1)); i <= b.N; i = int(next.Add(1)) {
				if _, err := b.q.Enqueue(context.Background(), task(i)); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

// drain runs a worker until Redis has stored n more outcomes.
func (b *bench) drain(n, slots int) { b.work(n, slots, succeed) }

// snoozeNext snoozes the only task that can start, so that the task holds its lane for an hour.
func (b *bench) snoozeNext() {
	b.work(1, 1, func(context.Context, *dueq.Attempt) error { return dueq.Snooze(time.Hour) })
}

func (b *bench) work(n, slots int, h dueq.Handler) {
	w, err := dueq.NewWorker(b.q, dueq.WorkerConfig{Concurrency: slots})
	if err != nil {
		b.Fatal(err)
	}
	w.Handle(benchTask.Type, h)
	b.goal.Store(b.ended.Load() + int64(n))
	ctx, stop := context.WithCancel(b.Context())
	go func() {
		<-b.done
		stop()
	}()
	if err := w.Run(ctx); err != nil {
		b.Fatal(err)
	}
}

// measure times work, and reports tasks per second and Redis's CPU time per task.
func (b *bench) measure(work func()) {
	before := b.redisCPU()
	b.ReportAllocs()
	b.ResetTimer()
	work()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
	b.ReportMetric((b.redisCPU()-before)*1e6/float64(b.N), "redis-µs/op")
}

// info returns a number from a section of Redis's INFO.
func (b *bench) info(section, name string) float64 {
	n, err := strconv.ParseFloat(b.client.InfoMap(b.Context(), section).Val()[section][name], 64)
	if err != nil {
		b.Fatal(err)
	}
	return n
}

func (b *bench) redisCPU() (seconds float64) {
	return b.info("CPU", "used_cpu_sys") + b.info("CPU", "used_cpu_user")
}

// slowest returns the duration of the slowest command, or zero if none took 5 ms.
func (b *bench) slowest() (longest time.Duration) {
	for _, entry := range b.client.SlowLogGet(b.Context(), -1).Val() {
		longest = max(longest, entry.Duration)
	}
	return longest
}

func (b *bench) commands() float64 { return b.info("Stats", "total_commands_processed") }

func BenchmarkEnqueue(b *testing.B) {
	for _, callers := range []int{1, 50} {
		b.Run("callers="+strconv.Itoa(callers), func(b *testing.B) {
			bn := newBench(b, dueq.Config{})
			bn.measure(func() { bn.produce(callers, plainTask) })
		})
	}
	b.Run("bulk", func(b *testing.B) {
		bn := newBench(b, dueq.Config{})
		before := bn.info("Memory", "used_memory")
		bn.measure(func() { bn.fill(b.N, plainTask) })
		b.ReportMetric((bn.info("Memory", "used_memory")-before)/float64(b.N), "redis-B/op")
	})
}

func BenchmarkDrain(b *testing.B) {
	discarded := benchTask
	discarded.Retention = dueq.Discard
	for _, c := range []struct {
		name  string
		slots int
		task  dueq.Task
	}{
		{"slots=200/kept", 200, benchTask},
		{"slots=200/dropped", 200, discarded},
		{"slots=20/kept", 20, benchTask},
	} {
		b.Run(c.name, func(b *testing.B) {
			bn := newBench(b, dueq.Config{})
			bn.fill(b.N, func(int) dueq.Task { return c.task })
			bn.measure(func() { bn.drain(b.N, c.slots) })
		})
	}
}
