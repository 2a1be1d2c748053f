//go:build unix

package faults

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
)

const roleVariable = "DUEQ_FAULTS_ROLE"

// A role tells the test binary to be a producer or a worker in place of running tests.
type role struct {
	Name, URL, Dir string
	Producer       bool
	Index          int
	Seed           uint64
}

func TestMain(m *testing.M) {
	logging.Disable()
	text := os.Getenv(roleVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	exit(play(text))
}

func play(text string) error {
	var r role
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return err
	}
	j, err := createJournal(r.Dir, r.Name)
	if err != nil {
		return err
	}
	if r.Producer {
		return produce(r, j)
	}
	return work(r, j)
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func childConfig() dueq.Config {
	return dueq.Config{MustExist: true, Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))}
}

// sayReady tells the test that this process has started, or has done what it was asked.
func sayReady() { fmt.Println("ready") }

// A process is a child with its own way to Redis. It ends when its standard input does.
type process struct {
	role
	proxy  *redistest.Proxy
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Scanner
}

func spawn(t *testing.T, r role, proxy *redistest.Proxy) *process {
	t.Helper()
	r.URL = proxy.URL()
	text, err := json.Marshal(r)
	must(t, err)
	program, err := os.Executable()
	must(t, err)
	p := &process{role: r, proxy: proxy, cmd: exec.Command(program, "-test.run=^$")}
	p.cmd.Env = append(os.Environ(), roleVariable+"="+string(text), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	p.cmd.Stderr = t.Output()
	p.stdin, err = p.cmd.StdinPipe()
	must(t, err)
	stdout, err := p.cmd.StdoutPipe()
	must(t, err)
	p.stdout = bufio.NewScanner(stdout)
	must(t, p.cmd.Start())
	t.Cleanup(func() { p.kill() })
	p.awaitReady(t)
	return p
}

func (p *process) awaitReady(t *testing.T) {
	t.Helper()
	defer p.killIfHung().Stop()
	if !p.stdout.Scan() {
		t.Fatalf("%s has died or hung: %v", p.Name, p.cmd.Wait())
	}
}

func (p *process) killIfHung() *time.Timer {
	return time.AfterFunc(patience, func() { _ = p.cmd.Process.Kill() })
}

// kill returns once the process is gone, and says whether it had been alive.
func (p *process) kill() bool {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	return !p.cmd.ProcessState.Exited()
}

func (p *process) stop(t *testing.T) {
	t.Helper()
	defer p.killIfHung().Stop()
	must(t, p.stdin.Close())
	if err := p.cmd.Wait(); err != nil {
		t.Errorf("%s did not stop cleanly: %v", p.Name, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
