package async

import (
	"sync"
	"sync/atomic"
)

// Each calls fn with each number below n, on at most limit goroutines, and waits for the calls.
func Each(n, limit int, fn func(i int)) {
	var (
		taken   atomic.Int64
		callers sync.WaitGroup
	)
	for range min(n, limit) {
		callers.Go(func() {
			for i := int(taken.Add(1)) - 1; i < n; i = int(taken.Add(1)) - 1 {
				fn(i)
			}
		})
	}
	callers.Wait()
}
