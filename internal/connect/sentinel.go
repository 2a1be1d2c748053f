package connect

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// masterCheckInterval is how long a reserved client may go on using a master that Sentinel has
// replaced.
const masterCheckInterval = time.Second

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// A masterWatcher closes a reserved client's connections to a master that Sentinel has replaced, since
// the old master may well go on answering. go-redis does that only for the original client. It also
// does not expose the current master, so the watcher dials through the original client's dialer and
// compares addresses.
//
// The reserved client owns the watcher, through its dialer. The watcher's goroutine runs only while
// there are connections, and mu guards conns and stop.
type masterWatcher struct {
	dialMaster dialer

	mu    sync.Mutex
	conns map[*watchedConn]struct{}
	stop  context.CancelFunc // ends the goroutine
}

// watchMaster wraps the dialer of a client made by redis.NewFailoverClient.
func watchMaster(dialMaster dialer) dialer {
	w := &masterWatcher{dialMaster: dialMaster, conns: map[*watchedConn]struct{}{}}
	return w.dial
}

func (w *masterWatcher) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := w.dialMaster(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	c := &watchedConn{Conn: conn, watcher: w}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.conns) == 0 {
		var watching context.Context
		watching, w.stop = context.WithCancel(context.Background())
		go w.watch(watching, network, addr)
	}
	w.conns[c] = struct{}{}
	// go-redis inspects the socket, where there is one, to tell whether an idle connection is alive.
	if socket, ok := conn.(syscall.Conn); ok {
		return watchedSocket{c, socket}, nil
	}
	return c, nil
}

func (w *masterWatcher) watch(ctx context.Context, network, addr string) {
	tick := time.NewTicker(masterCheckInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			w.closeStale(ctx, network, addr)
		case <-ctx.Done():
			return
		}
	}
}

// closeStale closes the connections that do not lead to the current master. It closes none while no
// Sentinel or no master answers.
func (w *masterWatcher) closeStale(ctx context.Context, network, addr string) {
	w.mu.Lock()
	conns := slices.Collect(maps.Keys(w.conns))
	w.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, fallbackTimeout)
	defer cancel()
	probe, err := w.dialMaster(ctx, network, addr)
	if err != nil {
		return
	}
	defer probe.Close()
	for _, c := range conns {
		if c.RemoteAddr().String() != probe.RemoteAddr().String() {
			_ = c.Close()
		}
	}
}

// A watchedConn is a connection that unregisters from its masterWatcher when it is closed.
type watchedConn struct {
	net.Conn
	watcher *masterWatcher
}

func (c *watchedConn) Close() error {
	w := c.watcher
	w.mu.Lock()
	delete(w.conns, c)
	if len(w.conns) == 0 {
		w.stop()
	}
	w.mu.Unlock()
	return c.Conn.Close()
}

// A watchedSocket is a watchedConn that also exposes its socket.
type watchedSocket struct {
	*watchedConn
	syscall.Conn
}
