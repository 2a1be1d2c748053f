package fleet

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
)

const (
	// defaultSlots is a worker's default Concurrency.
	defaultSlots = 20
	// settle is the time that workers get to make their first calls, and to close the connections for those.
	settle = 5 * time.Second
)

// trickle begins with as many ended tasks as Redis keeps, so that trimming is a part of the cost.
func (s study) trickle(ctx context.Context) error {
	const gap, kept, keptFor = 50 * time.Millisecond, 10_000, time.Minute
	titles := []string{"Scripts", "Commands", "Redis CPU, ms", "AOF, B", "Enqueue to start, median ms", "99th percentile"}
	defer fmt.Fprintln(s.out, "\nCosts are for each task, and include all that idle workers do meanwhile.")
	return s.eachSize(ctx, titles, func(r *rig.Run, workers int) []string {
		server := r.StartServer()
		n := newNamespace(r, server.URL(), 1)
		started := make(chan time.Time, 1)
		n.fill(s.scaled(kept), 0, dueq.Task{Type: "job"})
		n.startWorkers(workers, defaultSlots, func(_ context.Context, a *dueq.Attempt) error {
			if a.Headers["timed"] != "" {
				started <- time.Now()
			}
			return nil
		}, "job")
		server.StartLogging()
		r.Sleep(max(settle, time.Duration(s.Scale*float64(keptFor))))

		waits, before, began := make([]time.Duration, s.scaled(600)), server.Usage(), time.Now()
		for i := range waits {
			sent := time.Now()
			_, err := n.queue.Enqueue(ctx, dueq.Task{Type: "job", Headers: map[string]string{"timed": "yes"}})
			r.Check(err)
			waits[i] = (<-started).Sub(sent)
			r.Sleep(time.Until(began.Add(time.Duration(i+1) * gap)))
		}
		used, tasks := server.Usage().Since(before), float64(len(waits))
		slices.Sort(waits)
		return []string{
			table.Figure(used.Scripts / tasks), table.Figure(used.Commands / tasks), milliseconds(used.CPU / time.Duration(tasks)),
			table.Figure(used.Logged / tasks), milliseconds(waits[len(waits)/2]), milliseconds(waits[len(waits)*99/100]),
		}
	})
}

// idle watches for as long as it takes workers to renew their class once.
func (s study) idle(ctx context.Context) error {
	period := time.Duration(s.Scale * float64(2*time.Minute))
	defer fmt.Fprintln(s.out, "\nCosts are for each worker and second. Every partition has a task that is due tomorrow.")
	titles := []string{"Scripts", "Commands", "Redis CPU, µs", "AOF, B", "Connections"}
	return s.eachSize(ctx, titles, func(r *rig.Run, workers int) []string {
		server := r.StartServer()
		n := newNamespace(r, server.URL(), manyPartitions)
		n.fill(1000, 1000, dueq.Task{Type: "job", Delay: 24 * time.Hour})
		others := server.Connections()
		server.StartLogging()
		n.startWorkers(workers, defaultSlots, succeed, "job")
		r.Sleep(settle)

		before := server.Usage()
		r.Sleep(period / 2)
		connections := server.Connections() - others
		r.Sleep(period / 2)
		used, per := server.Usage().Since(before), period.Seconds()*float64(workers)
		return []string{
			table.Figure(used.Scripts / per), table.Figure(used.Commands / per), table.Figure(float64(used.CPU.Microseconds()) / per),
			table.Figure(used.Logged / per), table.Figure(float64(connections) / float64(workers)),
		}
	})
}

func (s study) priority(ctx context.Context) error {
	urgent := s.scaled(3000)
	defer fmt.Fprintf(s.out, "\nSeconds until %s tasks of 10 ms have run. They arrive while tasks of 1 s fill all slots, %d for each worker.\n",
		table.Count(urgent), defaultSlots)
	titles := []string{"One partition", "16 partitions, urgent tasks in one", "16 partitions, urgent tasks in all"}
	return s.eachSize(ctx, titles, func(r *rig.Run, workers int) (cells []string) {
		for _, layout := range []struct{ partitions, shardKeys int }{{1, 0}, {manyPartitions, 0}, {manyPartitions, 1000}} {
			r.Check(rig.Do(r.Context(), s.Redis, func(r *rig.Run) {
				n := newNamespace(r, r.StartServer().URL(), layout.partitions)
				cells = append(cells, seconds(n.timeUrgentTasks(workers, urgent, layout.shardKeys)))
			}))
		}
		return cells
	})
}

func (n *namespace) timeUrgentTasks(workers, count, shardKeys int) time.Duration {
	var slowStarted, urgentDone atomic.Int64
	n.startWorkers(workers, defaultSlots, func(_ context.Context, a *dueq.Attempt) error {
		if a.Type == "slow" {
			slowStarted.Add(1)
			time.Sleep(time.Second)
		} else {
			time.Sleep(10 * time.Millisecond)
			urgentDone.Add(1)
		}
		return nil
	}, "slow", "urgent")
	n.Sleep(time.Second)
	slots := workers * defaultSlots
	n.fill(max(10*slots, 1000), 1000, dueq.Task{Type: "slow", Priority: -2})
	// The urgent tasks arrive half way through a round of slow ones.
	n.until(func() bool { return slowStarted.Load() >= int64(2*slots) })
	n.Sleep(time.Second / 2)

	began := time.Now()
	n.fill(count, shardKeys, dueq.Task{Type: "urgent", Priority: 2})
	n.until(func() bool { return urgentDone.Load() >= int64(count) })
	return time.Since(began)
}

func (s study) cluster(ctx context.Context) error {
	const slots, shardKeys = 200, 1000
	tasks := s.scaled(200_000)
	defer fmt.Fprintf(s.out, "\nRedis CPU in µs for each of %s tasks with %s ShardKeys, for EnqueueMany and a drain with %d slots in each worker.\n"+
		"The last column projects the throughput with a core for each master.\n", table.Count(tasks), table.Count(shardKeys), slots)
	cpuOfEach := func(r *rig.Run, url string, servers []*rig.Server, workers int) (cpu []float64) {
		n, before := newNamespace(r, url, 0), make([]rig.Usage, len(servers))
		var done atomic.Int64
		for i, server := range servers {
			before[i] = server.Usage()
		}
		n.fill(tasks, shardKeys, dueq.Task{Type: "job"})
		n.startWorkers(workers, slots, func(context.Context, *dueq.Attempt) error {
			done.Add(1)
			return nil
		}, "job")
		n.until(func() bool { return done.Load() >= int64(tasks) && n.count(dueq.Filter{State: dueq.Running}) == 0 })
		for i, server := range servers {
			cpu = append(cpu, float64(server.Usage().Since(before[i]).CPU.Microseconds())/float64(tasks))
		}
		return cpu
	}
	return s.eachSize(ctx, []string{"One server", "Three masters", "The busiest", "Times one server"}, func(r *rig.Run, workers int) []string {
		var alone float64
		r.Check(rig.Do(r.Context(), s.Redis, func(r *rig.Run) {
			server := r.StartServer()
			alone = cpuOfEach(r, server.URL(), []*rig.Server{server}, workers)[0]
		}))
		masters, url := r.StartCluster(3)
		each := cpuOfEach(r, url, masters, workers)
		busiest := slices.Max(each)
		return []string{table.Figure(alone), table.Figure(each[0] + each[1] + each[2]), table.Figure(busiest), table.Figure(alone / busiest)}
	})
}
