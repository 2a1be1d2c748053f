package growth

import (
	"context"
	"fmt"
	"slices"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
)

// cluster shows how the Redis CPU of one type with ShardKeys divides among three masters.
func (s study) cluster(ctx context.Context) error {
	spec := s.plain(200_000)
	spec.ShardKeys = 1000

	var alone float64
	if err := rig.Do(ctx, s.Redis, func(r *rig.Run) {
		alone = cpuOfEach(r, []*rig.Server{r.StartServer()}, spec)[0]
	}); err != nil {
		return err
	}
	var each []float64
	if err := rig.Do(ctx, s.Redis, func(r *rig.Run) {
		var masters []*rig.Server
		masters, spec.URL = r.StartCluster(3)
		each = cpuOfEach(r, masters, spec)
	}); err != nil {
		return err
	}

	var total float64
	for _, cpu := range each {
		total += cpu
	}
	table.Head(s.out, "", "Redis CPU per task, µs", "Share")
	for i, cpu := range each {
		table.Row(s.out, fmt.Sprint("Master ", i+1), table.Figure(cpu), fmt.Sprintf("%.0f%%", 100*cpu/total))
	}
	table.Row(s.out, "All three", table.Figure(total), "100%")
	table.Row(s.out, "A single server", table.Figure(alone), "")
	fmt.Fprintf(s.out, "\nMeasured: EnqueueMany and a drain of %s tasks with %s ShardKeys. Each master's CPU is divided by all tasks.\n",
		table.Count(spec.Tasks), table.Count(spec.ShardKeys))
	fmt.Fprintf(s.out, "Projected: with a core for each master, the busiest would allow %sx a single server's throughput.\n",
		table.Figure(alone/slices.Max(each)))
	return nil
}

// cpuOfEach registers and drains the tasks, and returns each server's microseconds per task.
func cpuOfEach(r *rig.Run, servers []*rig.Server, spec agent.Spec) []float64 {
	t := r.NewTrial(rig.Dueq, servers[0], spec)
	t.Open()
	before := make([]rig.Usage, len(servers))
	for i, server := range servers {
		before[i] = server.Usage()
	}
	t.Enqueue()
	t.Drain()
	cpu := make([]float64, len(servers))
	for i, server := range servers {
		cpu[i] = float64(server.Usage().Since(before[i]).CPU.Microseconds()) / float64(spec.Tasks)
	}
	t.Finish()
	return cpu
}
