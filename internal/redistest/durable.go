package redistest

import (
	"cmp"
	"os"
	"slices"
	"testing"
)

// Durable is a real server that syncs every write to disk before it answers.
type Durable struct {
	*Server
	args []string
}

// NewDurable starts the server as Real does, but with appendfsync always.
func NewDurable(t testing.TB) *Durable {
	t.Helper()
	d := new(Durable)
	d.Server = start(t, "Ready to accept connections", func(listen []string) []string {
		d.args = slices.Concat(listen, []string{"--save", "", "--appendonly", "yes", "--appendfsync", "always"})
		return d.args
	})
	return d
}

// Restart kills the server, and returns once another has loaded its data at the same address.
func (d *Durable) Restart(t testing.TB) {
	t.Helper()
	d.Kill()
	// An outgoing connection may hold the port for a moment.
	await(t, "the server has restarted", func() bool {
		next, err := launch(t, cmp.Or(os.Getenv("DUEQ_TEST_SERVER"), "redis-server"), d.args, "Ready to accept connections")
		if err != nil {
			t.Log(err)
			return false
		}
		d.process, d.kill = next.process, next.kill
		return true
	})
}
