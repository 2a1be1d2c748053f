package async

import (
	"sync"
	"time"
)

const logInterval = 10 * time.Second

// A LogLimiter keeps a lasting failure from flooding the log. Its zero value is ready
// to use, and it is safe for concurrent use.
type LogLimiter struct {
	mu   sync.Mutex
	last time.Time
}

// Allow reports whether to log now, which it allows once in 10 seconds.
func (l *LogLimiter) Allow() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.last) < logInterval {
		return false
	}
	l.last = time.Now()
	return true
}
