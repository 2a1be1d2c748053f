package store

import (
	"context"
	"time"
)

var (
	rescheduleScript = guarded("reschedule")
	rerunScript      = guarded("rerun")
	cancelScript     = guarded("cancel")
	completeScript   = guarded("complete")
	deleteScript     = guarded("delete")
	pauseScript      = guarded("pause")
)

// Answer is what a script says of one task: one of the constants, or the State
// that kept it from acting.
type Answer string

// The answers that are not a State.
const (
	OK         Answer = "ok"
	Missing    Answer = "missing"
	Changed    Answer = "changed"
	Paused     Answer = "paused"
	Foreign    Answer = "foreign" // not for this worker
	Taken      Answer = "taken"   // its lane is, or its predecessor runs
	Superseded Answer = "superseded"
)

// Action is something that an operator does to tasks.
type Action struct {
	script *script
	args   []any
}

// Reschedule makes a waiting task due at a time, or for the zero time now at the latest.
func Reschedule(at time.Time) Action { return Action{rescheduleScript, []any{timeArg(at)}} }

// Rerun makes ended tasks wait again, the first due at a time, or now for the
// zero time, and each further one a step later. If batch is not empty, those with
// dependencies stay Blocked until StartBatch, or for a minute.
func Rerun(at time.Time, step time.Duration, evenIfComplete bool, batch string) Action {
	return Action{rerunScript, []any{flag(evenIfComplete), timeArg(at), float64(step) / float64(time.Millisecond), batch}}
}

// Cancel cancels a task.
func Cancel() Action { return Action{script: cancelScript} }

// MarkComplete ends a task as Complete.
func MarkComplete() Action { return Action{script: completeScript} }

// Delete deletes a task.
func Delete() Action { return Action{script: deleteScript} }

// Act applies an action to the task that ref names.
func (s *Store) Act(ctx context.Context, a Action, ref Ref) (Answer, error) {
	answers, err := s.act(ctx, a, s.PartitionOf(ref), []any{ref.key(), ""})
	if err != nil {
		return "", err
	}
	return answers[0], nil
}

// ActOnUnchanged applies an action to a batch of one partition's tasks, but not
// to those that have changed since they were read.
func (s *Store) ActOnUnchanged(ctx context.Context, a Action, tasks []*Task) ([]Answer, error) {
	var targets []any
	for _, t := range tasks {
		targets = append(targets, t.Seq, t.text)
	}
	return s.act(ctx, a, tasks[0].Partition, targets)
}

func (s *Store) act(ctx context.Context, a Action, partition int, targets []any) ([]Answer, error) {
	answers := make([]Answer, len(targets)/2)
	args := append(append(append([]any{}, a.args...), len(answers)), targets...)
	reply, err := s.send(ctx, call{script: a.script, partition: partition, args: args})
	if err != nil {
		return nil, err
	}
	words := reply.words()
	for i := range answers {
		answers[i] = Answer(words.text())
	}
	return answers, nil
}

// Scope is the tasks that a pause covers. An empty field covers all.
type Scope struct{ Type, Executor string }

// SetPaused pauses a scope, or lifts every pause within it.
func (s *Store) SetPaused(ctx context.Context, scope Scope, paused bool) error {
	verb := "resume"
	if paused {
		verb = "pause"
	}
	for p := range s.partitions {
		if _, err := s.send(ctx, call{script: pauseScript, partition: p, args: []any{verb, scope.Type + sep + scope.Executor}}); err != nil {
			return err
		}
	}
	return nil
}
