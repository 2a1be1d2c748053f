package compare

import (
	"time"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
)

// Outbox is the suite that compares dueq's SQL outbox with River.
var Outbox = Suite{
	Contenders: []rig.Contender{rig.Dueq, rig.River},
	sql:        true,
	rows: []row{
		{"transactions", "50 callers to completion, Run alone", transactions, rate, "tasks/s", "", WithRatio},
		{"transactions", "50 callers to completion, with Flush", flushedTransactions, rate, "tasks/s", "", WithRatio},
		{"backlog", "A committed backlog to completion", committed, rate, "tasks/s", "", WithRatio},
		{"latency", "Commit to start, with Flush, p50", flushedCommits, p50, "ms", "", WithRatio},
		{"latency", "Commit to start, with Flush, p99", flushedCommits, p99, "ms", "", WithRatio},
		{"latency", "Commit to start, Run alone, p50", commits, p50, "ms", "", WithRatio},
		{"latency", "Commit to start, Run alone, p99", commits, p99, "ms", "", WithRatio},
		{"rare", "Rare commit to start, with Flush, p50", flushedRareCommits, p50, "ms", "", WithRatio},
		{"rare", "Rare commit to start, Run alone, p50", rareCommits, p50, "ms", "", WithRatio},
		{"idle", "Idle fleet of 5, defaults", idleFleet, statements, "SQL statements/s", "", WithRatio},
	},
}

const (
	fleetSize = 5
	// outboxSlots is the number of slots that River uses in its own benchmark.
	outboxSlots = 2000
)

var (
	transactions = &scenario{
		name: "transactions", measure: registerAndRun,
		spec:    agent.Spec{Callers: 50, Slots: outboxSlots},
		entries: entries{rig.Dueq: {tasks: 15_000}, rig.River: {tasks: 15_000, tuning: riverThroughput}},
	}
	committed = &scenario{
		name: "committed backlog", measure: backlog,
		spec: agent.Spec{Callers: 2, Slots: outboxSlots},
		entries: entries{
			rig.Dueq:  {tasks: 100_000, batch: 1000},
			rig.River: {tasks: 100_000, batch: 1000, tuning: riverThroughput},
		},
	}
	commits = &scenario{
		name: "commit to start", measure: waits,
		spec:    latency.spec,
		entries: entries{rig.Dueq: {tasks: 500}, rig.River: {tasks: 500, tuning: riverLatency}},
	}
	// The gap lets the relay slow down to its longest poll, and is not a multiple of that interval.
	rareCommits = &scenario{
		name: "rare commits", once: true, measure: waits,
		spec:    agent.Spec{Callers: 1, Slots: 20, Gap: 470 * time.Millisecond, Timed: true},
		entries: entries{rig.Dueq: {tasks: 30}, rig.River: {tasks: 30, tuning: riverLatency}},
	}
	idleFleet = &scenario{
		name: "idle fleet", once: true, measure: fleet, postgres: []string{rig.CountStatements},
		entries: entries{rig.Dueq: {}, rig.River: {}},
	}

	flushedTransactions, flushedCommits, flushedRareCommits = flushed(transactions), flushed(commits), flushed(rareCommits)

	riverThroughput = agent.Tuning{Cooldown: 2 * time.Millisecond, Poll: 20 * time.Millisecond}
	riverLatency    = agent.Tuning{Cooldown: time.Millisecond, Poll: time.Millisecond, NotifyCooldown: time.Millisecond}
)

// flushed returns a scenario in which dueq calls Flush after each commit. River runs
// again unchanged, so that each ratio compares two consecutive runs.
func flushed(s *scenario) *scenario {
	variant := *s
	variant.name, variant.spec.Flush = s.name+", with Flush", true
	return &variant
}
