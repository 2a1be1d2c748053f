package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/metrics"
	"strconv"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/move"
	"github.com/dueq/dueq/policy"
)

const moveShardKeys = 5000

func plainTask(i int, task *dueq.Task) {
	task.Type, task.ShardKey = "job", strconv.Itoa(i%moveShardKeys)
}

// mixedTask gives a fifth of the tasks each a lane, a group, a mode key or a dependency.
func mixedTask(i int, task *dueq.Task) {
	plainTask(i, task)
	switch own := strconv.Itoa(i); i % 5 {
	case 1:
		task.Type, task.Policy = "queued", policy.Queue()
	case 2:
		task.Group = task.ShardKey
	case 3:
		task.Type, task.Mode = "updated", dueq.Update(own)
	case 4:
		task.Type, task.DependsOn = "blocked", []dueq.Dependency{{Type: "answer", ID: own, ShardKey: task.ShardKey}}
	}
}

// move moves a namespace from one server to a Cluster.
func (s study) move(ctx context.Context) error {
	defer fmt.Fprintf(s.out, "\nFrom one partition to 16 on three masters, with %s ShardKeys.\n", table.Count(moveShardKeys))
	table.Head(s.out, "Tasks", "Kind", "Survey, s", "Closed, s", "Slowest script, ms", "Peak heap, MiB", "Redis memory a task, B", "In the target")
	for _, c := range []struct {
		tasks    int
		kind     string
		describe func(int, *dueq.Task)
	}{{s.scaled(100_000), "Plain", plainTask}, {s.scaled(1_000_000), "Plain", plainTask}, {s.scaled(1_000_000), "Mixed", mixedTask}} {
		err := s.row(ctx, table.Count(c.tasks), func(r *rig.Run) []string {
			return append([]string{c.kind}, measureMove(r, c.tasks, c.describe)...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func measureMove(r *rig.Run, tasks int, describe func(int, *dueq.Task)) []string {
	source := r.StartServer()
	masters, url := r.StartCluster(3)
	n := newNamespace(r, source.URL(), 1)
	n.fillWith(tasks, describe)
	emptyTarget := bytesIn(masters)

	heap, peakHeap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
	m, err := move.Open(r.Context(), move.Config{
		Source: bridge.Open(n.queue).Store, To: move.Side{URL: url, Namespace: n.queue.Namespace()},
		Log: slog.Default(), Progress: func(move.Step, int, int) {
			metrics.Read(heap)
			peakHeap = max(peakHeap, heap[0].Value.Uint64())
		},
	})
	r.Check(err)
	defer m.Close()
	var surveyed, closed time.Duration
	slowest := slowestOf(append(masters, source), func() {
		began := time.Now()
		_, err := m.Survey(r.Context())
		r.Check(err)
		surveyed = time.Since(began)
		r.Check(m.Run(r.Context()))
		closed = time.Since(began) - surveyed
	})
	return []string{
		seconds(surveyed), seconds(closed), milliseconds(slowest), table.Figure(float64(peakHeap) / (1 << 20)),
		table.Figure(source.Usage().Bytes / float64(tasks)), table.Figure((bytesIn(masters) - emptyTarget) / float64(tasks)),
	}
}

func bytesIn(servers []*rig.Server) (bytes float64) {
	for _, server := range servers {
		bytes += server.Usage().Bytes
	}
	return bytes
}

// slowestOf is Slowest for several servers.
func slowestOf(servers []*rig.Server, action func()) (longest time.Duration) {
	if len(servers) == 0 {
		action()
		return 0
	}
	first := servers[0].Slowest(func() { longest = slowestOf(servers[1:], action) })
	return max(first, longest)
}
