// Package testproc runs the server processes that tests and benchmarks need.
package testproc

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

const startTimeout = 30 * time.Second

// Process is a server that Start has started.
type Process struct {
	*os.Process
	stopSignal syscall.Signal
	exited     chan struct{}
}

// Start runs cmd, and returns once its output contains ready. It watches the output instead of sending
// a request, since another process that took the port might answer. The process gets stopSignal from
// Stop, and on Linux also when its parent dies.
func Start(cmd *exec.Cmd, ready string, stopSignal syscall.Signal) (*Process, error) {
	log := &startupLog{awaited: ready, ready: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.WaitDelay = time.Second // a forked child may hold the log open
	dieWithParent(cmd, stopSignal)

	p := &Process{stopSignal: stopSignal, exited: make(chan struct{})}
	started := make(chan error)
	var exitErr error
	go func() {
		// The kernel treats the thread that started a process as its parent, so that thread must live
		// as long as the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		started <- cmd.Start()
		exitErr = cmd.Wait()
	}()
	if err := <-started; err != nil {
		<-p.exited
		return nil, err
	}
	p.Process = cmd.Process

	select {
	case <-log.ready:
		return p, nil
	case <-p.exited:
		return nil, fmt.Errorf("ended before it was ready: %w\n%s", exitErr, log.text)
	case <-time.After(startTimeout):
		p.Stop()
		return nil, fmt.Errorf("not ready after %v:\n%s", startTimeout, log.text)
	}
}

// Stop sends the stop signal and waits until the process has ended. It may be called again.
func (p *Process) Stop() {
	if p.Signal(p.stopSignal) != nil {
		_ = p.Kill() // Windows has no other signal, and an ended process needs none.
	}
	<-p.exited
}

// A startupLog keeps a server's output until the awaited text appears in it.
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
