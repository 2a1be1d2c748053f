package acceptance

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

const (
	childKindVariable = "DUEQ_TEST_CHILD"
	childURLVariable  = "DUEQ_TEST_CHILD_URL"
)

// A childKind names a program that the test binary can run in place of its tests.
type childKind string

// A childMain is the main function of a child process. Its context ends when the test closes the
// child's standard input. The test reads each line that the child prints as an event.
type childMain func(ctx context.Context, q *dueq.Queue) error

var childMains = map[childKind]childMain{}

// defineChild adds a kind of child. Call it to initialize a package-level variable.
func defineChild(kind childKind, main childMain) childKind {
	if childMains[kind] != nil {
		panic("two kinds of child are named " + kind)
	}
	childMains[kind] = main
	return kind
}

// defineWorkerChild adds a kind of child that runs a worker with one handler. On a busy machine even a live
// child can lose a short lease, so where possible a test passes a lease of an hour and calls expireLeases.
func defineWorkerChild(kind childKind, lease time.Duration, h dueq.Handler, types ...string) childKind {
	return defineChild(kind, func(ctx context.Context, q *dueq.Queue) error {
		w, err := dueq.NewWorker(q, dueq.WorkerConfig{Lease: lease, ShutdownGrace: time.Millisecond})
		if err != nil {
			return err
		}
		for _, taskType := range types {
			w.Handle(taskType, h)
		}
		return w.Run(ctx)
	})
}

// runChildIfAsked runs a child's main function and exits, if this process was started as a child.
func runChildIfAsked() {
	kind := childKind(os.Getenv(childKindVariable))
	if kind == "" {
		return
	}
	if err := runChild(kind, os.Getenv(childURLVariable)); err != nil {
		fmt.Fprintf(os.Stderr, "child %s: %v\n", kind, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runChild(kind childKind, url string) error {
	// Standard input also closes when the test process dies, so the child never outlives the test.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()

	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	q, err := dueq.Open(ctx, url, dueq.Config{MustExist: true, Logger: log})
	if err != nil {
		return err
	}
	defer q.Close()
	return childMains[kind](ctx, q)
}

// A childProcess is a running child. It is killed at the test's end.
type childProcess struct {
	rig   *rig
	cmd   *exec.Cmd
	stdin io.Closer
	// lines receives what the child prints, and is closed when the child has exited.
	lines  chan string
	exited chan struct{}
}

// spawn starts a child in the default namespace of the rig's server.
func (r *rig) spawn(kind childKind) *childProcess {
	r.t.Helper()
	return r.spawnAt(r.server.URL(), kind)
}

func (r *rig) spawnAt(url string, kind childKind) *childProcess {
	r.t.Helper()
	program, err := os.Executable()
	r.ok(err)
	// The pattern matches no test, in case TestMain ever fails to call runChildIfAsked.
	cmd := exec.Command(program, "-test.run=^$")
	cmd.Env = append(os.Environ(), childKindVariable+"="+string(kind), childURLVariable+"="+url, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.Stderr = r.t.Output()
	stdin, err := cmd.StdinPipe()
	r.ok(err)
	stdout, err := cmd.StdoutPipe()
	r.ok(err)
	r.ok(cmd.Start())

	c := &childProcess{rig: r, cmd: cmd, stdin: stdin, lines: make(chan string, 4096), exited: make(chan struct{})}
	testOver := make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		defer close(c.lines)
		defer close(c.exited)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			select {
			case c.lines <- lines.Text():
			case <-testOver:
			}
		}
		_ = cmd.Wait() // exitCode tells how it ended.
	})
	r.t.Cleanup(func() {
		close(testOver)
		_ = cmd.Process.Kill()
		reader.Wait()
	})
	return c
}

// expect waits for the child's next line, which must be want.
func (c *childProcess) expect(want string) {
	c.rig.t.Helper()
	expect.Equal(c.rig.t, "the child's next line", receive(c.rig.t, c.lines), want)
}

// kill ends the child with SIGKILL, and returns once it is gone.
func (c *childProcess) kill() {
	c.rig.t.Helper()
	c.rig.ok(c.cmd.Process.Kill())
	receive(c.rig.t, c.exited)
}

// stop ends the child's context, and waits for a clean exit.
func (c *childProcess) stop() {
	c.rig.t.Helper()
	c.rig.ok(c.stdin.Close())
	expect.Equal(c.rig.t, "the child's exit code", c.exitCode(), 0)
}

// exitCode waits for the child to exit.
func (c *childProcess) exitCode() int {
	c.rig.t.Helper()
	receive(c.rig.t, c.exited)
	return c.cmd.ProcessState.ExitCode()
}
