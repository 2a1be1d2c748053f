package redistest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// NewSentinel starts a Sentinel, as Real does a server, for the master at a loopback port.
func NewSentinel(t testing.TB, masterPort string, args ...string) *Server {
	t.Helper()
	return start(t, "+monitor", func(listen []string) []string {
		file := filepath.Join(t.TempDir(), "sentinel.conf")
		must(t, os.WriteFile(file, fmt.Appendf(nil, sentinelConfig, MasterName, loopback, masterPort, nodeTimeout), 0o600))
		return slices.Concat([]string{file, "--sentinel"}, listen, args)
	})
}
