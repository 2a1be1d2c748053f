package store

import "time"

// SafeTTL returns how much longer a lease or a lock can be relied on. It counts from when the
// request for it was first sent, and leaves a tenth of its TTL for the holder to stop in.
func SafeTTL(ttl time.Duration, requested time.Time) time.Duration {
	return ttl - ttl/10 - time.Since(requested)
}
