package store

import "fmt"

// explainFull adds what to do to the error with which Redis refuses a write at maxmemory.
func explainFull(err error) error {
	if err == nil || !hasPrefix(err, "OOM ") {
		return err
	}
	return fmt.Errorf("no memory is left in Redis: raise its maxmemory, let workers run the backlog, or delete ended tasks "+
		"with DeleteMany or `dueq delete --state failed`; a shorter Retention and FailedRetention keep fewer: %w", err)
}
