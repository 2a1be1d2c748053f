package dashboard

import "time"

// SetRedisTimeout lets a test raise the timeout, so that a page does not depend on how busy the machine is.
func (h *Handler) SetRedisTimeout(d time.Duration) { h.redisTimeout = d }
