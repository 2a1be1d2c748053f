// Package embedded runs a stand-in for Redis inside the process, so that demos
// and tests need no set-up.
//
// The server is miniredis, with a clock that runs and can be moved forward. It keeps nothing on
// disk, asks for no password and slows down beyond a few thousand tasks, so it is not for
// production. For unit tests, package dueqtest has a queue whose clock is stopped.
package embedded

import (
	"fmt"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// Server is an in-memory Redis on a loopback port. It runs until the caller of [Start] closes it,
// and is safe for concurrent use.
type Server struct {
	redis *miniredis.Miniredis
	clock *clock
	url   string
	stop  sync.Once
}

// Start starts an empty server on a free loopback port. The caller must Close it.
func Start() (*Server, error) {
	redis, err := miniredis.Run()
	if err != nil {
		return nil, fmt.Errorf("embedded: start the server: %w", err)
	}
	return &Server{redis: redis, clock: installClock(redis), url: "redis://" + redis.Addr()}, nil
}

// URL returns the server's address in the form redis://127.0.0.1:port.
func (s *Server) URL() string { return s.url }

// Advance moves the server's clock forward by d, and the clock keeps running from there. Keys
// expire as if that much time had passed. Timers in the process, such as a context's deadline, are
// not affected.
func (s *Server) Advance(d time.Duration) { s.clock.advance(d) }

// Close disconnects all clients and stops the server. Further calls do nothing.
func (s *Server) Close() error {
	s.stop.Do(func() {
		// Miniredis.Close drops state that a script in flight still needs,
		// so first wake the blocked commands and let every connection end.
		s.redis.CtxCancel()
		s.redis.Server().Close()
		s.redis.Close()
	})
	return nil
}
