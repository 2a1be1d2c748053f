package embedded

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

const (
	// expiryStep is how precisely keys expire. Aging them scans the whole
	// keyspace, which is too slow to do for every command.
	expiryStep = 10 * time.Millisecond
	// maxExpiryStep is the limit after a scan that was slow, or that had to wait for a script.
	maxExpiryStep = 100 * time.Millisecond
)

// A clock gives miniredis a time that both runs and can be moved forward. On its own, miniredis
// offers either the real time or a frozen one, and never expires a key.
//
// A Server owns the clock, and miniredis calls it from the goroutine of every connection. Only a
// command can observe the time, so the clock catches up before each command and needs no goroutine
// of its own.
type clock struct {
	redis   *miniredis.Miniredis
	clients sync.Map // the set of *server.Peer that are network connections
	// scriptTime is when the clock last caught up. A key's life counts from then,
	// so a script that saw a later time would find its keys expired early.
	scriptTime atomic.Pointer[time.Time]

	// mu guards the fields below. It is locked before miniredis's own lock, so a command from a
	// script, which already holds that lock, must never take mu.
	mu       sync.Mutex
	offset   time.Duration // the sum of all advances
	agedTo   time.Time     // the real time up to which keys have been aged
	nextScan time.Time
}

func installClock(redis *miniredis.Miniredis) *clock {
	c := &clock{redis: redis, agedTo: time.Now()}
	redis.Server().SetPreHook(c.beforeCommand)
	return c
}

func (c *clock) advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offset += d
	c.redis.FastForward(d)
	c.catchUpLocked()
}

// beforeCommand is the hook that miniredis calls before each command. It reports whether it has
// answered the command itself.
func (c *clock) beforeCommand(peer *server.Peer, command string, args ...string) bool {
	if c.isClient(peer) {
		c.catchUp()
		return false
	}
	// A script holds miniredis's lock, so setting the time would deadlock.
	if command != "TIME" || len(args) > 0 {
		return false
	}
	now := c.scriptTime.Load()
	peer.WriteStrings([]string{strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond() / 1000)})
	return true
}

// isClient reports whether peer is a network connection, and not the peer that miniredis creates
// for each redis.call in a script. Only a connection starts without a Ctx.
func (c *clock) isClient(peer *server.Peer) bool {
	if _, known := c.clients.Load(peer); known {
		return true
	}
	if peer.Ctx != nil {
		return false
	}
	c.clients.Store(peer, struct{}{})
	peer.OnDisconnect(func() { c.clients.Delete(peer) })
	return true
}

func (c *clock) catchUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catchUpLocked()
}

func (c *clock) catchUpLocked() {
	now := time.Now()
	if now.After(c.nextScan) || now.Sub(c.agedTo) > maxExpiryStep {
		c.redis.FastForward(now.Sub(c.agedTo))
		c.agedTo = now
		c.nextScan = time.Now().Add(expiryStep)
	}
	now = now.Add(c.offset)
	c.redis.SetTime(now)
	c.scriptTime.Store(&now)
}
