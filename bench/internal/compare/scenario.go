package compare

import (
	"time"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
)

// A scenario is a kind of run. It gives the figures of one or more rows.
type scenario struct {
	name string
	spec agent.Spec
	// entries has each contender's settings. A contender without an entry does not take part.
	entries entries
	// byIDs and byRecords are set if the scenario has a variant for each kind of ID, or of record keeping.
	byIDs, byRecords bool
	// once is set if the scenario does not depend on the machine's speed, and so needs only one run.
	once bool
	// postgres has further settings for Postgres, in a suite that uses it.
	postgres []string
	measure  func(*rig.Trial) figures
}

type entries map[rig.Contender]entry

// An entry is one contender's load and settings in a scenario: enough tasks to keep it busy
// for a second or two, and its best tuning. README.md says what else was tried.
type entry struct {
	tasks int
	// callers and batch replace those of the scenario's spec, if they are set.
	callers, batch int
	tuning         agent.Tuning
}

// An idle worker gets idleSettle to start up, and is then measured for idleWindow.
const (
	idleWindow = 20 * time.Second
	idleSettle = idleWindow / 8
)

var (
	drain200 = &scenario{
		name: "drain, 200 slots", byIDs: true, byRecords: true, measure: backlog,
		spec: agent.Spec{Slots: 200},
		entries: entries{
			rig.Dueq:   {tasks: 70_000, callers: 2, batch: 1000},
			rig.Asynq:  {tasks: 12_000, callers: 50, tuning: servers(50)},
			rig.BullMQ: {tasks: 8000, callers: 2, batch: 100, tuning: fourWorkers},
		},
	}
	drain20 = &scenario{
		name: "drain, 20 slots", byIDs: true, byRecords: true, measure: backlog,
		spec: agent.Spec{Slots: 20},
		entries: entries{
			rig.Dueq:   {tasks: 30_000, callers: 2, batch: 1000},
			rig.Asynq:  {tasks: 12_000, callers: 50, tuning: servers(20)},
			rig.BullMQ: {tasks: 8000, callers: 2, batch: 100, tuning: fourWorkers},
		},
	}
	endToEnd = &scenario{
		name: "end to end", byIDs: true, byRecords: true, measure: registerAndRun,
		spec: agent.Spec{Callers: 50, Slots: 200},
		entries: entries{
			rig.Dueq:   {tasks: 40_000},
			rig.Asynq:  {tasks: 10_000, tuning: servers(50)},
			rig.BullMQ: {tasks: 5000, tuning: fourWorkers},
		},
	}
	enqueue50 = &scenario{
		name: "enqueue, 50 callers", byIDs: true, measure: enqueue,
		spec: agent.Spec{Callers: 50},
		entries: entries{
			rig.Dueq:   {tasks: 60_000},
			rig.Asynq:  {tasks: 40_000, tuning: agent.Tuning{Pipeline: true}},
			rig.BullMQ: {tasks: 14_000},
		},
	}
	enqueueBulk = &scenario{
		name: "enqueue, bulk", byIDs: true, measure: enqueue,
		entries: entries{
			rig.Dueq:   {tasks: 130_000, callers: 2, batch: 1000},
			rig.BullMQ: {tasks: 15_000, callers: 2, batch: 100},
		},
	}
	enqueue1 = &scenario{
		name: "enqueue, one caller", byIDs: true, measure: enqueue,
		spec:    agent.Spec{Callers: 1},
		entries: entries{rig.Dueq: {tasks: 8000}, rig.Asynq: {tasks: 10_000}, rig.BullMQ: {tasks: 5000}},
	}
	latency = &scenario{
		name: "enqueue to start", measure: waits,
		spec:    agent.Spec{Callers: 10, Slots: 20, Gap: 5 * time.Millisecond, Timed: true},
		entries: entries{rig.Dueq: {tasks: 500}, rig.Asynq: {tasks: 500, tuning: quickPoll}, rig.BullMQ: {tasks: 500}},
	}
	lateness = &scenario{
		name: "delayed tasks", measure: waits,
		spec:    agent.Spec{Callers: 10, Slots: 20, Gap: 5 * time.Millisecond, Delay: 500 * time.Millisecond, Timed: true},
		entries: latency.entries,
	}
	memory = &scenario{
		name: "memory", byIDs: true, byRecords: true, once: true, measure: enqueue,
		entries: entries{
			rig.Dueq:   {tasks: 50_000, callers: 1, batch: 1000},
			rig.Asynq:  {tasks: 50_000, callers: 10},
			rig.BullMQ: {tasks: 50_000, callers: 1, batch: 1000},
		},
	}
	crash    = &scenario{name: "kill -9", once: true, measure: rerun, spec: agent.Spec{Callers: 1}, entries: defaults}
	idle1    = &scenario{name: "idle, 1 type", once: true, measure: idle, spec: agent.Spec{Types: 1}, entries: defaults}
	idle1000 = &scenario{name: "idle, 1,000 types", once: true, measure: idle, spec: agent.Spec{Types: 1000}, entries: defaults}

	fourWorkers = agent.Tuning{Instances: 4, Pipeline: true}
	quickPoll   = agent.Tuning{Poll: time.Millisecond}
	defaults    = entries{rig.Dueq: {}, rig.Asynq: {}, rig.BullMQ: {}}
)

// servers is asynq's tuning for throughput.
func servers(n int) agent.Tuning {
	return agent.Tuning{Instances: n, Poll: 10 * time.Millisecond, Pipeline: true}
}
