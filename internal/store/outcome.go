package store

import (
	"context"
	"strings"
	"time"
)

var finishScript = guarded("finish")

// Verdict is what an owner makes of its attempt.
type Verdict string

// The verdicts. Snooze and HandBack do not count the attempt.
const (
	Succeed  Verdict = "complete"
	Fail     Verdict = "fail"
	Retry    Verdict = "retry"
	Snooze   Verdict = "snooze"
	HandBack Verdict = "handback"
)

// Refused stands in for the state after an outcome whose sender no longer owned the task.
const Refused State = '-'

// maxErrorBytes is how much of an error's text a task's history keeps.
const maxErrorBytes = 1024

// Outcome is how an attempt ended.
type Outcome struct {
	Task    *Task
	Verdict Verdict
	Cause   string        // why it fails
	Delay   time.Duration // until it runs again
	Error   string
	Result  []byte
}

// OutcomeBatch returns how many of outcomes one call should take.
func OutcomeBatch(outcomes []Outcome) int {
	return batchLength(outcomes, func(o Outcome) int { return len(o.Result) })
}

func outcomeArgs(outcomes []Outcome, room int) []any {
	args := append(make([]any, 0, 1+3*len(outcomes)+room), len(outcomes))
	for i := range outcomes {
		o := &outcomes[i]
		args = append(args, &o.Task.Token, &o.Task.Seq)
		if o.Verdict == Succeed && o.Result == nil {
			args = append(args, "done")
			continue
		}
		text := o.Error
		if len(text) > maxErrorBytes {
			text = text[:maxErrorBytes] + "…"
		}
		text = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), historySep, "\uFFFD")
		args = append(args, string(o.Verdict), o.Cause, millis(o.Delay), text, o.Result)
	}
	return args
}

// Finish stores one batch of outcomes of one partition, and returns the tasks' new states.
func (s *Store) Finish(ctx context.Context, outcomes []Outcome) ([]State, error) {
	reply, err := s.send(ctx, finishCall(outcomes, false))
	if err != nil {
		return nil, err
	}
	return []State(reply.text()), nil
}

// FinishOne stores an outcome, resending it through an outage. It returns the new
// state, and the task as the outcome left it, or nil if that is no longer known.
func (s *Store) FinishOne(ctx context.Context, outcome Outcome) (State, *Task, error) {
	c := finishCall([]Outcome{outcome}, true)
	c.insist = func(error) {}
	reply, err := s.send(ctx, c)
	if err != nil {
		return 0, nil, err
	}
	state := State(reply.text()[0])
	return state, first(reply.tasks(c.partition)), nil
}

func finishCall(outcomes []Outcome, shown bool) call {
	args := append(outcomeArgs(outcomes, 1), flag(shown))
	return call{script: finishScript, partition: outcomes[0].Task.Partition, args: args, reserved: true}
}

func first(tasks []Task) *Task {
	if len(tasks) == 0 {
		return nil
	}
	return &tasks[0]
}
