package growth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
)

// An operation goes over a whole backlog. It returns how many tasks it has listed,
// counted or changed.
type operation struct {
	name string
	run  func(context.Context, *dueq.Queue) (int, error)
}

// reads run while half the tasks wait and half are retained.
var reads = []operation{
	{"Stats", func(ctx context.Context, q *dueq.Queue) (int, error) {
		stats, err := q.Stats(ctx)
		if err != nil {
			return 0, err
		}
		return stats.Waiting + stats.Complete, nil
	}},
	{"Count", func(ctx context.Context, q *dueq.Queue) (int, error) {
		return q.Count(ctx, dueq.Filter{})
	}},
	{"Count, reading each task", func(ctx context.Context, q *dueq.Queue) (int, error) {
		return q.Count(ctx, dueq.Filter{ErrorContains: "matches none"})
	}},
	{"List", func(ctx context.Context, q *dueq.Queue) (n int, _ error) {
		for _, err := range q.List(ctx, dueq.Filter{}) {
			if err != nil {
				return n, err
			}
			n++
		}
		return n, nil
	}},
	{"Check", func(ctx context.Context, q *dueq.Queue) (int, error) {
		problems, err := q.Check(ctx)
		if len(problems) > 0 {
			return 0, fmt.Errorf("%d problems, such as %s", len(problems), problems[0])
		}
		return 0, err
	}},
}

// changes run in this order, once all tasks are retained.
var changes = []operation{
	{"RerunMany", func(ctx context.Context, q *dueq.Queue) (int, error) {
		return q.RerunMany(ctx, dueq.Filter{State: dueq.Complete}, dueq.RerunOptions{EvenIfComplete: true})
	}},
	{"CancelMany", func(ctx context.Context, q *dueq.Queue) (int, error) {
		return q.CancelMany(ctx, dueq.Filter{State: dueq.Waiting})
	}},
	{"DeleteMany", func(ctx context.Context, q *dueq.Queue) (int, error) {
		return q.DeleteMany(ctx, dueq.Filter{})
	}},
}

// measureOperation runs an operation and returns its table cell: the slowest script, the
// number of tasks and the time taken.
func (s study) measureOperation(t *rig.Trial, q *dueq.Queue, op operation) string {
	var extent string
	slowest := t.Server.Slowest(func() {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		limit, began := time.AfterFunc(s.Limit, cancel), time.Now()
		tasks, err := op.run(ctx, q)
		extent = fmt.Sprintf("%.1f s", time.Since(began).Seconds())
		if tasks > 0 {
			extent = table.Count(tasks) + " tasks in " + extent
		}
		if !limit.Stop() && errors.Is(err, context.Canceled) {
			extent += ", cut short"
		} else if err != nil {
			t.Check(fmt.Errorf("%s: %w", op.name, err))
		}
	})
	return fmt.Sprintf("%s (%s)", slowText(slowest), extent)
}
