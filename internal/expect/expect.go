// Package expect has the assertions that the tests of several packages share.
package expect

import "testing"

// Equal ends the test unless got equals want. Like t.Fatal, it must be called from the test's goroutine.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
