package rig

import (
	"fmt"

	"github.com/dueq/dueq/bench/internal/agent"
)

// An Agent is a contender's process, which lasts as long as its Run.
type Agent struct {
	child *child
	run   *Run
}

// StartAgent starts an Agent, and does not wait for it.
func (r *Run) StartAgent(c Contender) *Agent {
	child, err := startChild(r.ctx, c)
	r.Check(err)
	a := &Agent{child, r}
	r.Cleanup(a.Kill)
	return a
}

// Open connects the agent, and gives it the Spec of the steps to come.
func (a *Agent) Open(spec agent.Spec) { a.send(agent.Request{Step: agent.Open, Spec: spec})() }

// Do asks the agent for a step, and waits for its reply.
func (a *Agent) Do(step agent.Step) agent.Reply { return a.Begin(step)() }

// Begin asks the agent for a step, and returns a function that waits for the reply.
func (a *Agent) Begin(step agent.Step) (await func() agent.Reply) {
	return a.send(agent.Request{Step: step})
}

func (a *Agent) send(request agent.Request) (await func() agent.Reply) {
	a.run.Check(a.child.requests.Encode(request))
	return func() agent.Reply {
		reply, err := a.child.reply()
		if err != nil {
			a.run.Check(fmt.Errorf("%s: %w", request.Step, err))
		}
		return reply
	}
}

// Finish closes the agent, and ends the Run unless the queue's counts are as expected.
func (a *Agent) Finish(want agent.Counts) agent.Reply {
	reply := a.Do(agent.Close)
	if reply.Counts != want {
		a.run.Check(fmt.Errorf("the queue counts %+v, and should count %+v", reply.Counts, want))
	}
	return reply
}

// Kill ends the agent's process with SIGKILL.
func (a *Agent) Kill() { kill(a.child.cmd) }
