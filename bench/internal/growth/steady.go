package growth

import (
	"context"
	"fmt"
	"time"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
)

const steadySamples = 20

// steady registers tasks at a fixed rate while a worker runs them, and samples Redis's memory and the counts.
func (s study) steady(ctx context.Context) error {
	spec := s.plain(0)
	spec.Tasks = max(int(float64(s.Rate)*s.Duration.Seconds()), 1)
	spec.Callers, spec.Batch, spec.Gap = 50, 0, time.Second/time.Duration(s.Rate)

	return rig.Do(ctx, s.Redis, func(r *rig.Run) {
		t := r.NewTrial(rig.Dueq, r.StartServer(), spec)
		t.Open()
		q := t.Inspect()
		t.Worker.Do(agent.Work)
		awaitProducer, began := t.Producer.Begin(agent.Enqueue), time.Now()

		table.Head(s.out, "Time", "Redis memory, MiB", "Retained", "Waiting", "Slowest script, ms")
		for i := range steadySamples + 1 {
			at := s.Duration * time.Duration(i) / steadySamples
			slowest := t.Server.Slowest(func() { t.Sleep(time.Until(began.Add(at))) })
			stats, err := q.Stats(ctx)
			t.Check(err)
			table.Row(s.out, at.String(), table.Figure(t.Server.Usage().Bytes/table.Mebibyte), table.Count(stats.Complete),
				table.Count(stats.Waiting), table.Figure(slowest.Seconds()*1000))
		}

		enqueued := awaitProducer()
		worked := t.Worker.Do(agent.AwaitAll)
		closed := t.Worker.Do(agent.Close)
		if closed.Counts.Failed > 0 {
			t.Check(fmt.Errorf("%d tasks have failed", closed.Counts.Failed))
		}
		fmt.Fprintf(s.out, "\n%s tasks with generated IDs ran at %s a second. The worker's peak memory was %s MiB.\n",
			table.Count(spec.Tasks), table.Figure(float64(spec.Tasks)*1e6/float64(worked.Ended-enqueued.Began)),
			table.Figure(float64(closed.PeakBytes)/table.Mebibyte))
	})
}
