package faults

import (
	"testing"

	"github.com/dueq/dueq"
)

// twoRuns are the times, in milliseconds, at which one worker has run a task's first attempt for the new master
// and for the replaced one, and at which it has observed a completion.
type twoRuns struct {
	newFrom, newTo, replacedFrom, replacedTo int
	completions                              []int
}

func (r twoRuns) history(taskType string) *history {
	h := withRollback()
	ref := h.addTask(taskType, "both", job{}, r.newFrom, r.newTo)
	replaced := *h.start("both/1")
	replaced.Run, replaced.At = "replaced", ms(r.replacedFrom)
	h.Starts, h.Returns = append(h.Starts, replaced), append(h.Returns, handlerEnd{replaced.Run, ms(r.replacedTo), false})
	h.Events = h.Events[:len(h.Events)-1]
	for _, at := range r.completions {
		h.Events = append(h.Events, event{Ref: ref, Worker: "w", Attempt: 1, State: dueq.Complete, Counted: true, At: ms(at)})
	}
	if taskType == fleeting {
		h.Finals = h.Finals[:len(h.Finals)-1]
	}
	return h
}

func TestAWorkerMayRunAnAttemptForTwoMasters(t *testing.T) {
	for name, runs := range map[string]twoRuns{
		"the replaced one first, and both complete":      {20_510, 20_520, 20_500, 20_520, []int{20_530, 21_500}},
		"the replaced one first, and the new completes":  {20_510, 21_100, 20_500, 21_200, []int{21_500}},
		"the new one first, and both complete":           {19_990, 20_510, 20_500, 20_520, []int{20_530, 20_540}},
		"the new one first, and it alone completes":      {19_990, 21_100, 20_500, 21_200, []int{21_500}},
		"both in the rollback, and the new completes":    {20_400, 21_100, 20_500, 21_200, []int{21_500}},
		"the replaced one completes while the new runs":  {19_990, 21_100, 20_500, 20_520, []int{20_530, 21_500}},
		"the completions are read in the opposite order": {19_990, 20_510, 20_500, 20_520, []int{21_500, 20_530}},
	} {
		for _, taskType := range []string{plain, fleeting} {
			t.Run(name+"/"+taskType, func(t *testing.T) {
				found, losses := check(*runs.history(taskType))
				if len(found) > 0 {
					t.Error(found)
				}
				// A fleeting task has no record to show which of its completions was undone.
				if want := len(runs.completions) - 1; taskType == plain && losses[undoneCompletions] != want {
					t.Errorf("%d completions were undone; want %d", losses[undoneCompletions], want)
				}
			})
		}
	}
}

func TestTwoMastersLeaveNoExcuseFor(t *testing.T) {
	for name, c := range map[string]struct {
		broken promise
		runs   twoRuns
	}{
		"more completions than runs":             {oneOwner, twoRuns{19_990, 20_510, 20_500, 20_520, []int{20_530, 20_540, 20_550}}},
		"two completions before the rollback":    {oneOwner, twoRuns{19_000, 19_020, 19_010, 19_030, []int{19_040, 19_050}}},
		"two completions after the rollback":     {oneOwner, twoRuns{19_990, 21_100, 20_500, 21_200, []int{21_500, 21_600}}},
		"a second claim long after the rollback": {rerunExplained, twoRuns{after, after + 20, after + 10, after + 30, []int{after + 40}}},
	} {
		for _, taskType := range []string{plain, fleeting} {
			t.Run(name+"/"+taskType, func(t *testing.T) { wantBroken(t, c.runs.history(taskType), c.broken) })
		}
	}
}
