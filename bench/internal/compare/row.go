package compare

import (
	"fmt"
	"slices"

	"github.com/dueq/dueq/bench/internal/rig"
)

// A row is one metric of a scenario. The table has a line for each of its variants.
type row struct {
	// name selects it on the command line. Rows that belong together share one.
	name, title string
	scenario    *scenario
	metric      metric
	unit        string
	// rival is whom the ratio is to. The default is the better peer.
	rival  rig.Contender
	target Target
}

// A Suite is rows that are measured for the same contenders.
type Suite struct {
	Contenders []rig.Contender
	rows       []row
	// sql has the tasks registered in transactions on Postgres.
	sql bool
}

// Queues has dueq beside asynq and BullMQ.
var Queues = Suite{Contenders: []rig.Contender{rig.Dueq, rig.Asynq, rig.BullMQ}, rows: queueRows}

var queueRows = []row{
	{"drain200", "Drain, 200 slots", drain200, rate, "tasks/s", "", ratio(AtLeast, 5)},
	{"drain20", "Drain, 20 slots", drain20, rate, "tasks/s", "", ratio(AtLeast, 2.5)},
	{"e2e", "End to end", endToEnd, rate, "tasks/s", "", ratio(AtLeast, 4)},
	{"enqueue50", "Enqueue, 50 callers", enqueue50, rate, "tasks/s", "", ratio(AtLeast, 2)},
	{"bulk", "Enqueue, bulk", enqueueBulk, rate, "tasks/s", rig.BullMQ, ratio(AtLeast, 6)},
	{"enqueue1", "Enqueue, one caller", enqueue1, rate, "tasks/s", "", ratio(AtLeast, 0.9)},
	{"cpu", "Redis CPU per task, end to end", endToEnd, cpu, "µs", "", ratio(AtMost, 1.0/3)},
	{"cpu", "Redis CPU per task, enqueue + drain", drain200, cpu, "µs", "", ratio(AtMost, 1.0/3)},
	{"memory", "Redis memory per waiting task", memory, size, "B", "", ratio(AtMost, 0.8)},
	{"latency", "Enqueue to start, p50", latency, p50, "ms", rig.BullMQ, ratio(Below, 1)},
	{"latency", "Enqueue to start, p99", latency, p99, "ms", rig.BullMQ, ratio(Below, 1)},
	{"lateness", "Lateness of delayed tasks, p99", lateness, p99, "ms", rig.BullMQ, ratio(AtMost, 0.1)},
	{"lateness", "Delayed tasks that started early", lateness, early, "tasks", "", ceiling(0)},
	{"kill", "kill -9 to rerun, defaults", crash, seconds, "s", "", ratio(AtMost, 1.0/3)},
	{"idle", "Idle worker, 1 type", idle1, scripts, "script calls/s", "", ceiling(1)},
	{"idle", "Idle worker, 1,000 types", idle1000, scripts, "script calls/s", "", ceiling(1)},
	{"idle", "Idle worker, 1 type", idle1, commands, "commands/s", "", Target{}},
	{"idle", "Idle worker, 1,000 types", idle1000, commands, "commands/s", "", Target{}},
}

// RowNames returns the names by which Options select rows.
func (s Suite) RowNames() []string {
	var names []string
	for _, r := range s.rows {
		names = append(names, r.name)
	}
	return slices.Compact(names)
}

// A Bound says on which side of its limit a Target is met.
type Bound string

// The bounds.
const (
	AtLeast Bound = "≥"
	AtMost  Bound = "≤"
	Below   Bound = "<"
)

// A Target is what dueq aims at in a row. The zero value is none.
type Target struct {
	Bound Bound   `json:"bound"`
	Limit float64 `json:"limit"`
	// Absolute limits dueq's own figure in every round, and not the median ratio.
	Absolute bool `json:"absolute,omitempty"`
}

func ratio(bound Bound, limit float64) Target { return Target{Bound: bound, Limit: limit} }

func ceiling(limit float64) Target { return Target{Bound: AtMost, Limit: limit, Absolute: true} }

func (t Target) admits(x float64) bool {
	switch t.Bound {
	case AtLeast:
		return x >= t.Limit
	case AtMost:
		return x <= t.Limit
	default:
		return x < t.Limit
	}
}

func (t Target) String() string {
	switch {
	case t == Target{}:
		return ""
	case t.Absolute:
		return fmt.Sprintf("%s %.3g", t.Bound, t.Limit)
	default:
		return fmt.Sprintf("%s %.3gx", t.Bound, t.Limit)
	}
}
