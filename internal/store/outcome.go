package store

import (
	"context"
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

// Outcome is how an attempt ended.
type Outcome struct {
	Task    *Task
	Verdict Verdict
	Cause   string        // why it fails
	Delay   time.Duration // until it runs again
	Error   string
	Result  []byte
}

// outcomeArgs sends like outcomes, such as a claim's successes of one page, as one.
func outcomeArgs(outcomes []Outcome, room int) []any {
	args := make([]any, 1, 16+len(outcomes)+room)
	count := 0
	for ; len(outcomes) > 0; count++ {
		o, n := &outcomes[0], 1
		for n < len(outcomes) && o.like(&outcomes[n]) {
			n++
		}
		args = append(args, o.Task.Token, string(o.Verdict), o.Cause, millis(o.Delay), historyText(o.Error), flag(o.hasResult()), n)
		for i := range n {
			args = append(args, &outcomes[i].Task.Seq)
		}
		for i := 0; i < n && o.hasResult(); i++ {
			args = append(args, outcomes[i].Result)
		}
		outcomes = outcomes[n:]
	}
	args[0] = count
	return args
}

func (o *Outcome) hasResult() bool { return len(o.Result) > 0 }

func (o *Outcome) like(other *Outcome) bool {
	return o.Task.Token == other.Task.Token && o.Verdict == other.Verdict && o.Delay == other.Delay &&
		o.Error == "" && other.Error == "" && o.hasResult() == other.hasResult() &&
		page(o.Task.Seq) == page(other.Task.Seq) && (o.Task.Record == other.Task.Record || o.Task.Settings == other.Task.Settings)
}

// Finish stores one batch of outcomes of one partition, and returns the tasks' new states.
func (s *Store) Finish(ctx context.Context, outcomes []Outcome) ([]State, error) {
	reply, err := s.send(ctx, finishCall(outcomes, false))
	if err != nil {
		return nil, err
	}
	return []State(reply.text()), nil
}

// FinishOne stores an outcome, resending it after any error but bad data. It returns the new
// state, and the task as the outcome left it, or nil if that is no longer known.
func (s *Store) FinishOne(ctx context.Context, outcome Outcome) (State, *Task, error) {
	c := finishCall([]Outcome{outcome}, true)
	c.wait, c.resend = waitDetachedNoTimeout, resendUnlessBadData
	reply, err := s.send(ctx, c)
	if err != nil {
		return 0, nil, err
	}
	state := State(reply.text()[0])
	if tasks := reply.list().shown(c.partition); len(tasks) > 0 {
		return state, tasks[0], nil
	}
	return state, nil, nil
}

func finishCall(outcomes []Outcome, shown bool) call {
	args := append(outcomeArgs(outcomes, 1), flag(shown))
	return call{script: finishScript, partition: outcomes[0].Task.Partition, args: args, reserved: true}
}
