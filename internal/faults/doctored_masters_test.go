package faults

import (
	"testing"
	"time"

	"github.com/dueq/dueq"
)

// A masterRun is a run of a task's first attempt that one master has handed out. Its times are in milliseconds.
type masterRun struct {
	from, to int
	// completed has each time at which the worker observed that the run had completed the task.
	completed []int
}

// twoRuns are one worker's runs of the same attempt, for the new master and for the replaced one.
type twoRuns struct{ promoted, replaced masterRun }

// history returns a history in which the promoted master's run has waited for no time, and the other for replacedWait.
func (r twoRuns) history(taskType string, replacedWait time.Duration) *history {
	h := withRollback()
	ref := h.addTask(taskType, "both", job{}, r.promoted.from, r.promoted.to)
	replaced := *h.start("both/1")
	replaced.Run, replaced.At, replaced.Waited = "replaced", ms(r.replaced.from), replacedWait
	h.Starts, h.Returns = append(h.Starts, replaced), append(h.Returns, handlerEnd{replaced.Run, ms(r.replaced.to), false})
	h.Events = h.Events[:len(h.Events)-1]
	observe := func(run masterRun, waited time.Duration) {
		for _, at := range run.completed {
			h.Events = append(h.Events, event{Ref: ref, Worker: "w", Attempt: 1, State: dueq.Complete, Counted: true, At: ms(at), Waited: waited})
		}
	}
	observe(r.promoted, 0)
	observe(r.replaced, replacedWait)
	if taskType == fleeting {
		h.Finals = h.Finals[:len(h.Finals)-1]
	}
	return h
}

func ran(from, to int, completed ...int) masterRun { return masterRun{from, to, completed} }

func TestAWorkerMayRunAnAttemptForTwoMasters(t *testing.T) {
	for name, runs := range map[string]twoRuns{
		"the replaced one first, and both complete":     {ran(20_510, 20_520, 21_500), ran(20_500, 20_520, 20_530)},
		"the replaced one first, and the new completes": {ran(20_510, 21_100, 21_500), ran(20_500, 21_200)},
		"the new one first, and both complete":          {ran(19_990, 20_510, 20_530), ran(20_500, 20_520, 20_540)},
		"the new one first, and it alone completes":     {ran(19_990, 21_100, 21_500), ran(20_500, 21_200)},
		"both in the rollback, and the new completes":   {ran(20_400, 21_100, 21_500), ran(20_500, 21_200)},
		"the replaced one completes while the new runs": {ran(19_990, 21_100, 21_500), ran(20_500, 20_520, 20_530)},
	} {
		t.Run(name, func(t *testing.T) {
			for _, wait := range []time.Duration{0, time.Millisecond} {
				found, losses := check(*runs.history(plain, wait))
				if want := len(runs.replaced.completed); len(found) > 0 || losses[undoneCompletions] != want {
					t.Errorf("with a wait of %v, found %v and lost %v; want only %d undone completions", wait, found, losses, want)
				}
				if found, _ := check(*runs.history(fleeting, wait)); len(found) > 0 {
					t.Errorf("with a wait of %v and no record, found %v", wait, found)
				}
			}
		})
	}
}

func TestAFleetingTaskMayRunAgainIfOnlyTheReplacedMasterCompletedIt(t *testing.T) {
	h := twoRuns{ran(19_990, 21_100), ran(20_500, 20_520, 21_200)}.history(fleeting, time.Millisecond)
	h.addRun(h.start("both/1").Ref, 2, job{}, 23_000, 23_010)
	h.Faults = append(h.Faults, fault{"SIGSTOP", "w", []int{0}, span(21_200, 22_900)})
	if found, _ := check(*h); len(found) > 0 {
		t.Error(found)
	}
}

func TestTwoMastersLeaveNoExcuseFor(t *testing.T) {
	for name, c := range map[string]struct {
		broken promise
		runs   twoRuns
	}{
		"more completions than runs":             {oneOwner, twoRuns{ran(19_990, 20_510, 20_530), ran(20_500, 20_520, 20_540, 20_550)}},
		"two completions before the rollback":    {oneOwner, twoRuns{ran(19_000, 19_020, 19_040), ran(19_010, 19_030, 19_050)}},
		"two completions after the rollback":     {oneOwner, twoRuns{ran(19_990, 21_100, 21_500), ran(20_500, 21_200, 21_600)}},
		"two completions by the later run":       {oneOwner, twoRuns{ran(30_000, 30_010, 30_020, 30_030), ran(20_500, 20_520)}},
		"a second claim long after the rollback": {rerunExplained, twoRuns{ran(30_000, 30_020, 30_040), ran(30_010, 30_030)}},
	} {
		for _, taskType := range []string{plain, fleeting} {
			t.Run(name+"/"+taskType, func(t *testing.T) { wantBroken(t, c.runs.history(taskType, time.Millisecond), c.broken) })
		}
	}
}
