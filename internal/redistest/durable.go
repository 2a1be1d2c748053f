package redistest

import (
	"os"
	"path/filepath"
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

// Snapshot is a server's data at one instant, as an RDB file. The zero value has no data.
type Snapshot []byte

// Snapshot returns the data that the server has now.
func (d *Durable) Snapshot(t testing.TB) Snapshot {
	t.Helper()
	d.do(t, "save")
	data, err := os.ReadFile(filepath.Join(d.dir(), "dump.rdb"))
	must(t, err)
	return data
}

// RestartFrom is like Restart, but the server comes back with only the data of a snapshot.
func (d *Durable) RestartFrom(t testing.TB, snapshot Snapshot) {
	t.Helper()
	d.Crash(t, d.Server)
	must(t, os.RemoveAll(filepath.Join(d.dir(), "appendonlydir")))
	must(t, os.RemoveAll(filepath.Join(d.dir(), "dump.rdb")))
	// Redis loads a file of this name as the base of its append-only log.
	if snapshot != nil {
		must(t, os.WriteFile(filepath.Join(d.dir(), "appendonly.aof"), snapshot, 0o600))
	}
	d.relaunch(t, d.Server)
}

func (d *Durable) dir() string {
	args := d.launches[d.Server].args
	return args[slices.Index(args, "--dir")+1]
}
