package redistest

import (
	"slices"
	"testing"
)

// Durable is a real server that syncs every write to disk before it answers.
type Durable struct {
	*Server
	launches
}

// NewDurable starts the server as Real does, but with appendfsync always.
func NewDurable(t testing.TB) *Durable {
	t.Helper()
	d := &Durable{launches: launches{}}
	d.Server = d.start(t, func(listen []string) []string {
		return slices.Concat(listen, []string{"--save", "", "--appendonly", "yes", "--appendfsync", "always"})
	})
	return d
}

// Restart kills the server, and returns once another has loaded its data at the same address.
func (d *Durable) Restart(t testing.TB) {
	t.Helper()
	d.Kill()
	d.relaunch(t, d.Server)
}
