package growth

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
)

// A column has the measurements of one size of backlog.
type column struct {
	size  string
	cells []cell
}

type cell struct{ label, text string }

func (c *column) add(label, text string) {
	log.Printf("%s tasks: %s: %s", c.size, label, text)
	c.cells = append(c.cells, cell{label, text})
}

// backlog runs the small size before and after the large one, which shows how far
// the machine has drifted meanwhile.
func (s study) backlog(ctx context.Context) error {
	var columns []*column
	titles := []string{"Tasks waiting, and as many retained"}
	for _, tasks := range []int{100_000, 1_000_000, 100_000} {
		spec := s.plain(tasks)
		spec.Retention = 24 * time.Hour // The default would trim most of them.
		c := &column{size: table.Count(spec.Tasks)}
		if err := rig.Do(ctx, s.Redis, func(r *rig.Run) {
			s.measureBacklog(r.NewTrial(rig.Dueq, r.StartServer(), spec), c)
		}); err != nil {
			return err
		}
		columns, titles = append(columns, c), append(titles, c.size)
	}
	table.Head(s.out, titles...)
	for i, first := range columns[0].cells {
		row := []string{first.label}
		for _, c := range columns {
			row = append(row, c.cells[i].text)
		}
		table.Row(s.out, row...)
	}
	return nil
}

func (s study) measureBacklog(t *rig.Trial, c *column) {
	t.WarmUp()
	tasks := float64(t.Spec.Tasks)
	empty := t.Server.Usage()
	t.Open()
	t.Enqueue()
	t.Drain()
	t.Finish()
	retained := t.Server.Usage()
	c.add("Redis memory per retained task, B", table.Figure(retained.Since(empty).Bytes/tasks))

	phase := func(name string, run func() rig.Phase) {
		var p rig.Phase
		slowest := t.Server.Slowest(func() { p = run() })
		c.add(name+", tasks/s", table.Figure(p.Rate))
		c.add(name+", Redis CPU per task, µs", table.Figure(p.CPU))
		c.add(name+", slowest script", slowText(slowest))
	}
	t.Open()
	phase("EnqueueMany", t.Enqueue)
	c.add("Redis memory per waiting task, B", table.Figure(t.Server.Usage().Since(retained).Bytes/tasks))
	q := t.Inspect()
	for _, op := range reads {
		c.add(op.name+", slowest script", s.measureOperation(t, q, op))
	}
	phase("Drain", t.Drain)
	closed := t.Worker.Finish(agent.Counts{Complete: 2 * t.Spec.Tasks})
	c.add("The worker's peak memory, MiB", table.Figure(float64(closed.PeakBytes)/table.Mebibyte))
	for _, op := range changes {
		c.add(op.name+", slowest script", s.measureOperation(t, q, op))
	}
}

func slowText(d time.Duration) string {
	if d == 0 {
		return fmt.Sprintf("< %s ms", milliseconds(rig.SlowThreshold))
	}
	return milliseconds(d) + " ms"
}

func milliseconds(d time.Duration) string { return table.Figure(d.Seconds() * 1000) }
