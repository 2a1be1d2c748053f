package relay

import (
	"time"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
)

// planTime is long enough for Postgres to cache the plan of the relay's query, which it may do after five polls.
const planTime = 4 * time.Second

// A backlogCase is one situation in which a relay finds a backlog.
type backlogCase struct {
	// name selects the case on the command line.
	name, title string
	rows        int
	// prepare returns as soon as the rows are committed and the relay runs.
	prepare func(t *rig.Trial, relay *rig.Agent)
}

var cases = []backlogCase{
	{"million", "Large", 1_000_000, waiting},
	{"plain", "Plain", 100_000, waiting},
	{"stale", "A stale plan", 100_000, afterIdling},
	{"snapshot", "An open transaction", 100_000, underSnapshot},
}

// CaseNames returns the names by which Options select cases.
func CaseNames() []string {
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	return names
}

// waiting commits the rows first, and then starts the relay.
func waiting(t *rig.Trial, relay *rig.Agent) {
	t.Fill()
	relay.Do(agent.Relay)
}

// afterIdling commits all rows at once, when the relay's statements have been planned for an empty table.
func afterIdling(t *rig.Trial, relay *rig.Agent) {
	t.Connect(t.Spec.Database).Exec("VACUUM ANALYZE")
	relay.Do(agent.Relay)
	t.Sleep(planTime)
	atOnce := t.Spec
	atOnce.Batch = atOnce.Tasks
	t.Producer.Do(agent.Close)
	t.Producer.Open(atOnce)
	t.Producer.Do(agent.Enqueue)
}

// underSnapshot keeps a transaction open elsewhere, so that Postgres can remove no deleted row.
func underSnapshot(t *rig.Trial, relay *rig.Agent) {
	session := t.Connect(t.Spec.Database)
	session.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ")
	session.Exec("SELECT 1")
	waiting(t, relay)
}
