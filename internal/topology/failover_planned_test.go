package topology_test

import (
	"testing"
	"time"

	"github.com/dueq/dueq/internal/redistest"
)

// The fault suite relies on Monitored.Promote to finish every failover. This is the hard case: a server
// is promoted just before the Sentinels' next INFO, and their last INFO also showed it as a master.
func TestAPlannedFailoverCanPromoteARecentMaster(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a Sentinel's INFO period of 10 seconds")
	}
	t.Parallel()
	m := redistest.NewMonitored(t)
	m.Steady(t)
	first := m.Master
	must(t, first.Client(t).ConfigSet(t.Context(), "replica-priority", "1").Err())

	first.Freeze(t)
	m.Promote(t, &m.Shard)
	// Promote takes over a second, so the next promotion comes just before the INFO period ends.
	nextFailure := time.After(8300 * time.Millisecond)
	first.Thaw(t)
	time.Sleep(400 * time.Millisecond) // The Sentinels see it as a master meanwhile.
	m.Demote(t, &m.Shard, first)
	m.Steady(t)

	<-nextFailure
	second := m.Master
	m.Crash(t, second)
	m.Promote(t, &m.Shard)
	m.Revive(t, &m.Shard, second)
	m.Steady(t)
}
