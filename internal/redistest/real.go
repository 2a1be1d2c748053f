package redistest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"
)

const (
	loopback = "127.0.0.1"
	// Another process can take a free port before the server binds it.
	startAttempts = 5
	startTimeout  = 30 * time.Second
)

// Real starts a server process and returns once it accepts connections. It
// runs in a temporary directory without persistence. The args, such as
// "--maxmemory", "20mb", override that and any other setting, but must leave
// the port and the log alone.
//
// The program is $DUEQ_TEST_SERVER, or else redis-server on PATH. If it is
// missing the test is skipped, or fails when $CI is set.
func Real(t testing.TB, args ...string) *Server {
	t.Helper()
	server := start(t, "Ready to accept connections", func(listen []string) []string {
		return slices.Concat(listen, noPersistence, args)
	})
	if i := slices.Index(args, "--requirepass"); i >= 0 && i+1 < len(args) {
		server.password = args[i+1]
	}
	return server
}

var noPersistence = []string{"--save", "", "--appendonly", "no"}

// start runs the program until the test ends, and returns once its log says ready.
// For each attempt, args completes the arguments that set its address and directory.
func start(t testing.TB, ready string, args func(listen []string) []string) *Server {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("DUEQ_TEST_SERVER"), "redis-server"))
	if err != nil {
		if os.Getenv("CI") != "" {
			t.Fatalf("CI needs a real Redis: %v", err)
		}
		t.Skipf("no real Redis: %v", err)
	}
	for range startAttempts {
		var server *Server
		port := FreePort(t)
		listen := []string{"--bind", loopback, "--port", port, "--dir", t.TempDir()}
		if server, err = launch(t, program, args(listen), ready); err == nil {
			server.addr = net.JoinHostPort(loopback, port)
			return server
		}
	}
	t.Fatalf("start %s: %v", program, err)
	return nil
}

// launch makes one attempt to start the program.
func launch(t testing.TB, program string, args []string, ready string) (_ *Server, err error) {
	// Not the test's context: that ends before cleanups, which may need Redis.
	ctx, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, program, args...)
	log := &startupLog{awaited: ready, ready: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.WaitDelay = time.Second // a forked child may hold the log open
	dieWithParent(cmd)

	exited := make(chan error, 1)
	go func() {
		// The kernel takes the thread that started a process for its parent.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		exited <- cmd.Run()
		close(exited)
	}()
	stop := func() {
		kill()
		<-exited
	}

	// The log is the signal, since a PING might be answered by whoever took the port.
	select {
	case <-log.ready:
		t.Cleanup(stop)
		return &Server{process: cmd.Process, kill: stop}, nil
	case err = <-exited:
	case <-time.After(startTimeout):
		err = os.ErrDeadlineExceeded
	}
	stop()
	return nil, fmt.Errorf("not ready: %w\n%s", err, log.text)
}

func listenOnLoopback() (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort(loopback, "0"))
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort(t testing.TB) string {
	t.Helper()
	listener, err := listenOnLoopback()
	must(t, err)
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	must(t, err)
	return port
}

// startupLog keeps a server's output until that says the server is ready.
type startupLog struct {
	awaited string
	ready   chan struct{}
	isReady bool
	text    []byte
}

func (l *startupLog) Write(p []byte) (int, error) {
	if !l.isReady {
		l.text = append(l.text, p...)
		if l.isReady = bytes.Contains(l.text, []byte(l.awaited)); l.isReady {
			close(l.ready)
		}
	}
	return len(p), nil
}
