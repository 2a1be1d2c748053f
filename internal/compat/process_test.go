package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/dueq/dueq/internal/compat/replica"
)

// A process is a running replica. Its methods must be called from the test's goroutine. One more
// goroutine reads the replica's responses.
type process struct {
	t       *testing.T
	version version
	cmd     *exec.Cmd
	input   *json.Encoder
	// exited is closed once the process has gone and its output is read.
	exited chan struct{}

	mu      sync.Mutex              // guards replies
	replies []chan replica.Response // by the ID of the request
}

// launch starts a replica, which is killed when the test ends. It has not opened a namespace yet.
func launch(t *testing.T, v version) *process {
	t.Helper()
	p := &process{t: t, version: v, cmd: v.command(t), exited: make(chan struct{})}
	var log bytes.Buffer
	p.cmd.Stderr = &log
	stdin, err := p.cmd.StdinPipe()
	must(t, err)
	stdout, err := p.cmd.StdoutPipe()
	must(t, err)
	p.input = json.NewEncoder(stdin)
	must(t, p.cmd.Start())
	go p.read(stdout)

	t.Cleanup(func() {
		p.kill()
		if strings.Contains(log.String(), "DATA RACE") {
			t.Errorf("the %s replica has a data race", v)
		}
		if t.Failed() && log.Len() > 0 {
			t.Logf("the %s replica's log:\n%s", v, &log)
		}
	})
	return p
}

func (p *process) read(stdout io.Reader) {
	defer close(p.exited)
	for output := json.NewDecoder(stdout); ; {
		var response replica.Response
		if output.Decode(&response) != nil {
			_ = p.cmd.Wait()
			return
		}
		p.mu.Lock()
		p.replies[response.ID] <- response
		p.mu.Unlock()
	}
}

// kill ends the process as a crash does.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// A call is a request that has been sent.
type call struct {
	process *process
	method  string
	reply   chan replica.Response
}

// send calls a method of replica.Replica or dueq.Queue, and does not wait for the answer.
func (p *process) send(method string, args ...any) call {
	p.t.Helper()
	c := call{p, method, make(chan replica.Response, 1)}
	p.mu.Lock()
	request := replica.Request{ID: len(p.replies), Method: method}
	p.replies = append(p.replies, c.reply)
	p.mu.Unlock()
	for _, arg := range args {
		request.Args = append(request.Args, json.RawMessage(toJSON(p.t, arg)))
	}
	must(p.t, p.input.Encode(request))
	return c
}

// wait returns the method's error, and decodes its result into result unless that is nil.
func (c call) wait(result any) error {
	p := c.process
	p.t.Helper()
	select {
	case response := <-c.reply:
		if result != nil {
			must(p.t, json.Unmarshal(response.Result, result))
		}
		if response.Err != nil {
			return response.Err
		}
		return nil
	case <-p.exited:
		p.t.Fatalf("the %s replica exited during %s", p.version, c.method)
	case <-timeout():
		p.t.Fatalf("the %s replica did not answer %s", p.version, c.method)
	}
	return nil
}

// succeeds is like wait, but fails the test if the method returns an error.
func (c call) succeeds(result any) {
	c.process.t.Helper()
	if err := c.wait(result); err != nil {
		c.process.t.Fatalf("%s by the %s replica: %v", c.method, c.process.version, err)
	}
}

// failsWith waits for a call, and checks that its error matches one of dueq's errors.
func (c call) failsWith(want error) {
	c.process.t.Helper()
	if err := c.wait(nil); !errors.Is(err, want) {
		c.process.t.Fatalf("%s by the %s replica: got %v, want %v", c.method, c.process.version, err, want)
	}
}

// failsSaying waits for a call, and checks that its error contains some text.
func (c call) failsSaying(text string) {
	c.process.t.Helper()
	if err := c.wait(nil); err == nil || !strings.Contains(err.Error(), text) {
		c.process.t.Fatalf("%s by the %s replica: got %v, want an error with %q", c.method, c.process.version, err, text)
	}
}

// do calls a method that must succeed.
func (p *process) do(method string, args ...any) {
	p.t.Helper()
	p.send(method, args...).succeeds(nil)
}

// ask returns the result of a method that must succeed.
func ask[T any](p *process, method string, args ...any) (result T) {
	p.t.Helper()
	p.send(method, args...).succeeds(&result)
	return result
}
