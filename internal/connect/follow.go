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

// followInterval is how long a reserve may go on using a master that Sentinel has replaced.
const followInterval = time.Second

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// A follower closes a reserve's connections to a master that Sentinel has replaced,
// which may well go on answering. go-redis does that only for the original client,
// and shows the current master only by where that client's dialer leads.
type follower struct {
	dialMaster dialer

	mu    sync.Mutex
	conns map[*followed]struct{}
	stop  context.CancelFunc // of the watch, which runs while there are connections
}

// followMaster wraps the dialer of a client made by redis.NewFailoverClient.
func followMaster(dialMaster dialer) dialer {
	f := &follower{dialMaster: dialMaster, conns: map[*followed]struct{}{}}
	return f.dial
}

func (f *follower) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := f.dialMaster(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	c := &followed{Conn: conn, follower: f}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.conns) == 0 {
		var watching context.Context
		watching, f.stop = context.WithCancel(context.Background())
		go f.watch(watching, network, addr)
	}
	f.conns[c] = struct{}{}
	// go-redis looks at the socket, where there is one, to tell if an idle connection is alive.
	if socket, ok := conn.(syscall.Conn); ok {
		return followedSocket{c, socket}, nil
	}
	return c, nil
}

func (f *follower) watch(ctx context.Context, network, addr string) {
	tick := time.NewTicker(followInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			f.closeStale(ctx, network, addr)
		case <-ctx.Done():
			return
		}
	}
}

// closeStale leaves all connections alone while no Sentinel or no master answers.
func (f *follower) closeStale(ctx context.Context, network, addr string) {
	f.mu.Lock()
	conns := slices.Collect(maps.Keys(f.conns))
	f.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, fallbackTimeout)
	defer cancel()
	probe, err := f.dialMaster(ctx, network, addr)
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

type followed struct {
	net.Conn
	follower *follower
}

func (c *followed) Close() error {
	f := c.follower
	f.mu.Lock()
	delete(f.conns, c)
	if len(f.conns) == 0 {
		f.stop()
	}
	f.mu.Unlock()
	return c.Conn.Close()
}

type followedSocket struct {
	*followed
	syscall.Conn
}
