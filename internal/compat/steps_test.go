package compat

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/expect"
)

// This file has the steps that scenarios are made of.

type (
	payload = replica.Payload
	outcome = replica.Outcome
)

var (
	success   = outcome{}
	failure   = outcome{Error: "try again"}
	permanent = outcome{Error: "give up", Permanent: true}
)

// large is a payload that is too large to be stored in its task's body.
var large = payload{Text: strings.Repeat("large ", 2000)}

// yearly is a cron expression whose next tick is in 2090. pastTick is one of its earlier ticks.
const yearly = "0 0 0 1 1 * 2020,2090"

var pastTick = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// job returns a task of the type that every worker handles, with the changes applied.
func job(id string, changes ...func(*dueq.Task)) dueq.Task {
	return with(dueq.Task{Type: replica.Type, ID: id}, changes...)
}

func with(t dueq.Task, changes ...func(*dueq.Task)) dueq.Task {
	for _, change := range changes {
		change(&t)
	}
	return t
}

func later(t *dueq.Task) { t.Delay = time.Hour }

func carrying(p payload) func(*dueq.Task) { return func(t *dueq.Task) { t.Payload = p } }

func after(targets ...dueq.Ref) func(*dueq.Task) {
	return func(t *dueq.Task) { t.DependsOn = dueq.Needs(targets...) }
}

func afterAnyEndOf(target dueq.Ref) func(*dueq.Task) {
	return func(t *dueq.Task) {
		t.DependsOn = dueq.Needs(target)
		t.DependsOn[0].AnyOutcome = true
	}
}

func refOf(t dueq.Task) dueq.Ref { return dueq.Ref{Type: t.Type, ID: t.ID, ShardKey: t.ShardKey} }

// enqueue registers a task that must be new.
func (p *process) enqueue(t dueq.Task, changes ...func(*dueq.Task)) dueq.Ref {
	p.t.Helper()
	receipt := ask[dueq.Receipt](p, "Enqueue", with(t, changes...))
	expect.Equal(p.t, "the registration's outcome", receipt.Outcome, dueq.Created)
	return receipt.Ref
}

// start runs a worker.
func (p *process) start(cfg dueq.WorkerConfig) {
	p.t.Helper()
	p.do("NewWorker", replica.WorkerConfig{WorkerConfig: cfg})
	p.do("Start")
}

func (p *process) get(ref dueq.Ref) replica.Status {
	p.t.Helper()
	return ask[replica.Status](p, "Get", ref)
}

// await returns a task's status once it has a state and a cause.
func (p *process) await(ref dueq.Ref, state dueq.State, cause dueq.Cause) (s replica.Status) {
	p.t.Helper()
	eventually(p.t, func() error {
		if s = p.get(ref); s.State != state || s.Cause != cause {
			return fmt.Errorf("%v is %v (%s), want %v (%s)", ref, s.State, s.Cause, state, cause)
		}
		return nil
	})
	return s
}

func (p *process) exists(ref dueq.Ref) bool {
	p.t.Helper()
	err := p.send("Get", ref).wait(nil)
	if errors.Is(err, dueq.ErrNotFound) {
		return false
	}
	must(p.t, err)
	return true
}

func (p *process) count(state dueq.State) int {
	p.t.Helper()
	return ask[int](p, "Count", dueq.Filter{State: state})
}

// expectSound fails the test if the replica's Check finds a problem.
func (p *process) expectSound() {
	p.t.Helper()
	if problems := ask[[]dueq.Problem](p, "Check"); len(problems) > 0 {
		p.t.Fatalf("Check by the %s replica: %v", p.version, problems)
	}
}

// An attempt is a handler that waits to be told what to do.
type attempt struct {
	replica.Attempt
	process *process
	// execution is the call of Execute or ExecuteNext that runs it, if any.
	execution call
}

// next waits for one of the replica's handlers to be called.
func (p *process) next() *attempt {
	p.t.Helper()
	return &attempt{Attempt: ask[replica.Attempt](p, "NextAttempt"), process: p}
}

// nextIs is like next, and checks that the attempt belongs to the task ref.
func (p *process) nextIs(ref dueq.Ref) *attempt {
	p.t.Helper()
	a := p.next()
	expect.Equal(p.t, "the task that started", a.Ref, ref)
	return a
}

// execute starts an attempt with Execute.
func (p *process) execute(ref dueq.Ref) *attempt {
	p.t.Helper()
	execution := p.send("Execute", ref)
	a := p.nextIs(ref)
	a.execution = execution
	return a
}

// end lets the handler return. After execute, it also waits until the outcome is stored.
func (a *attempt) end(o outcome) {
	t := a.process.t
	t.Helper()
	a.process.do("End", a.Handle, o)
	if a.execution.process == nil {
		return
	}
	var status *replica.Status
	if err := a.execution.wait(&status); status == nil || errors.Is(err, dueq.ErrLeaseLost) {
		t.Fatalf("Execute by the %s replica did not store its outcome: %v", a.process.version, err)
	}
}

// expectStopped waits for the handler's context to end, and checks the cause.
func (a *attempt) expectStopped(cause error) {
	a.process.t.Helper()
	a.process.send("Cause", a.Handle).failsWith(cause)
}
