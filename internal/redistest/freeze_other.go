//go:build !unix

package redistest

import "testing"

// Freeze skips the test, since only Unix can suspend a process.
func (*Server) Freeze(t testing.TB) { t.Skip("a process cannot be suspended here") }

// Thaw does nothing, since Freeze has skipped the test.
func (*Server) Thaw(testing.TB) {}
