package growth

import (
	"context"
	"fmt"
	"time"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
)

// A shape is a load that differs from the plain one in one way.
type shape struct {
	name  string
	spec  agent.Spec
	delay time.Duration
}

// shapes runs the plain load first and last, which shows how far the machine has drifted.
func (s study) shapes(ctx context.Context) error {
	plain := s.plain(100_000)
	large, fewTypes, types, lanes := s.plain(20_000), plain, plain, plain
	large.PayloadBytes, fewTypes.Types, types.Types, lanes.Lanes = 10<<10, 10, 1000, plain.Tasks
	lanes.Features = []agent.Feature{agent.Queue}

	table.Head(s.out, "", "EnqueueMany, tasks/s", "Drain, tasks/s", "Redis CPU for both, µs", "Redis memory, B", "End to end, tasks/s",
		"Slowest script")
	for _, sh := range []shape{
		{name: "Plain", spec: plain},
		{name: "10 KiB payloads", spec: large},
		{name: "10 types", spec: fewTypes},
		{name: "1,000 types", spec: types},
		{name: table.Count(lanes.Lanes) + " lanes", spec: lanes},
		{name: "A longer round trip", spec: plain, delay: time.Millisecond},
		{name: "Plain, again", spec: plain},
	} {
		if err := s.measureShape(ctx, sh); err != nil {
			return fmt.Errorf("%s: %w", sh.name, err)
		}
	}
	fmt.Fprintln(s.out, "\nThe worker has 200 slots, and end to end there are 50 callers. Memory is per waiting task.")
	return nil
}

func (s study) measureShape(ctx context.Context, sh shape) error {
	return rig.Do(ctx, s.Redis, func(r *rig.Run) {
		server := r.StartServer()
		if sh.delay > 0 {
			sh.spec.URL = server.StartProxy(sh.delay)
			added := r.RoundTrip(sh.spec.URL) - r.RoundTrip(server.URL())
			sh.name += fmt.Sprintf(", by %s ms as measured", milliseconds(added))
		}
		t := r.NewTrial(rig.Dueq, server, sh.spec)
		t.WarmUp()
		t.Open()
		var enqueued, drained rig.Phase
		slowest := server.Slowest(func() { enqueued, drained = t.Enqueue(), t.Drain() })
		t.Finish()

		t.Check(server.FlushAll(ctx).Err())
		t.Spec.Callers, t.Spec.Batch = 50, 0
		t.Open()
		endToEnd := t.EndToEnd()
		t.Finish()
		table.Row(s.out, sh.name, table.Figure(enqueued.Rate), table.Figure(drained.Rate),
			table.Figure(enqueued.CPU+drained.CPU), table.Figure(enqueued.Bytes), table.Figure(endToEnd.Rate), slowText(slowest))
	})
}
