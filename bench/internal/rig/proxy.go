package rig

import (
	"bytes"
	"io"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"
)

// StartProxy starts a proxy to the server, and returns its URL. The proxy delays each request,
// but does not limit how many are in flight.
func (s *Server) StartProxy(delay time.Duration) string {
	listener := s.run.listen()
	s.run.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, s.Options().Addr, delay)
		}
	}()
	return "redis://" + listener.Addr().String()
}

// A chunk is data from the client, with the time at which to pass it to the server.
type chunk struct {
	data    []byte
	arrives time.Time
}

// relay serves a connection until either side closes it. Errors are not reported:
// the connection is closed, and the client sees that.
func relay(client net.Conn, addr string, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	chunks := make(chan chunk, 1024)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 64<<10)
		for {
			n, err := client.Read(buffer)
			if err != nil {
				return
			}
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	go func() {
		defer server.Close()
		for p := range chunks {
			sleepUntil(p.arrives, delay < preciseBelow)
			_, _ = server.Write(p.data)
		}
	}()
	_, _ = io.Copy(client, server)
}

// Go's timers may be a millisecond late, which matters for delays below this.
const preciseBelow = 5 * time.Millisecond

// sleepUntil sleeps in a system call if it must be precise. That takes a thread, which hundreds of connections cannot each have.
func sleepUntil(t time.Time, precise bool) {
	if !precise {
		time.Sleep(time.Until(t))
	}
	for left := time.Until(t); left > 0; left = time.Until(t) {
		timeout := unix.NsecToTimeval(left.Nanoseconds())
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // A signal only cuts it short.
	}
}

// RoundTrip returns the median time of a PING to a URL.
func (r *Run) RoundTrip(url string) time.Duration {
	options, err := redis.ParseURL(url)
	r.Check(err)
	client := redis.NewClient(options)
	defer client.Close()
	return MedianTime(201, func() { r.Check(client.Ping(r.ctx).Err()) })
}
