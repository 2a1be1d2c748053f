package content

import "fmt"

const progressLayout = "%d %d"

// EncodeProgress returns the stored form of a task's progress.
func EncodeProgress(done, total int64) []byte { return fmt.Appendf(nil, progressLayout, done, total) }

// ParseProgress reads what EncodeProgress has written. A number that is absent or unreadable is zero.
func ParseProgress(stored string) (done, total int64) {
	if stored != "" {
		_, _ = fmt.Sscanf(stored, progressLayout, &done, &total)
	}
	return done, total
}
