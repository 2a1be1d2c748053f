//go:build unix

package redistest

import (
	"syscall"
	"testing"
)

// Freeze suspends a real server. Its connections stay open, and get no answer.
func (s *Server) Freeze(t testing.TB) {
	t.Helper()
	must(t, s.process.Signal(syscall.SIGSTOP))
}

// Thaw resumes a server that Freeze has suspended.
func (s *Server) Thaw(t testing.TB) {
	t.Helper()
	must(t, s.process.Signal(syscall.SIGCONT))
}
