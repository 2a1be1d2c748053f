package faults

import (
	"testing"

	"github.com/dueq/dueq"
)

// moveAway puts the tasks of a type in the partition that withRollback spares.
func (h *history) moveAway(taskType string) {
	others := h.PartitionOf
	h.PartitionOf = func(ref dueq.Ref) int {
		if ref.Type == taskType {
			return 1
		}
		return others(ref)
	}
}

func TestARollbackExcusesOnlyWhatItCanUndoOfSteps(t *testing.T) {
	testExcuses(t, map[string]excuseCase{
		"a step is undone": {stepsOnce, "", true, func(h *history) {
			h.addShipped("again", inside, after)
			h.Steps.StepReturns = h.Steps.StepReturns[:1]
			h.addStep("again/1", reserveStep, "again/1", after+1)
		}},
		"a replaced master hands out a task without its step": {stepsOnce, repeatedSteps, false, func(h *history) {
			h.addShipped("stale", 7000, 7050)
			h.Steps.StepCalls = append(h.Steps.StepCalls, stepCall{"late", reserveStep, ms(inside)})
			late := *h.start("stale/1")
			late.Run, late.Due, late.At = "late", ms(inside), ms(inside)
			h.Starts = append(h.Starts, late)
		}},
		"a wait is opened again after a claim that has survived": {rerunExplained, "", true, func(h *history) {
			h.addShipped("again", 25_000, after)
			first := *h.start("again/0")
			first.Run, first.Due, first.At = "first", ms(before), ms(before)
			h.Starts, h.Returns = append(h.Starts, first), append(h.Returns, handlerEnd{first.Run, ms(inside + 5), true})
			h.Steps.WaitReturns = append(h.Steps.WaitReturns, waitReturn{Run: first.Run, Result: opened, During: span(inside, inside+1)})
		}},
		"the opening of a wait is undone": {sameAnswer, "", true, func(h *history) {
			h.addShipped("again", inside, after)
			h.wait("again/1").Result = opened
		}},
		"an answer is undone": {ends, lostAnswers, true, func(h *history) {
			h.addShipped("waiting", inside, after)
			h.Finals = append(h.Finals, final{Ref: bankOf(sagaRef("waiting"))})
			h.vanish(answerOf(sagaRef("waiting")))
			h.leaveBlocked("waiting")
		}},
		"a follow-up is lost": {oneFollowUp, lostFollowUps, true, func(h *history) {
			h.moveAway(saga)
			h.addFailed("alone", inside)
		}},
		"a failure is undone after its follow-up": {shippedOrUndone, prematureFollowUps, true, func(h *history) {
			h.moveAway(undo)
			h.addShipped("both", 7000, after)
			h.addUndo("hasty", failedEnding{sagaRef("both"), dueq.CauseLost, ms(inside)}, 25_000)
		}},
		"a follow-up is lost in its failure's partition": {oneFollowUp, lostFollowUps, true, func(h *history) { h.addFailed("alone", inside) }},
		"a failure is undone after its follow-up in the same partition": {oneFollowUp, prematureFollowUps, true, func(h *history) {
			h.addShipped("both", 7000, after)
			h.addUndo("hasty", failedEnding{sagaRef("both"), dueq.CauseLost, ms(inside)}, 25_000)
		}},
		"an undo reads from a replaced master": {shippedOrUndone, "", false, func(h *history) {
			h.moveAway(undo)
			h.addUndo("stale", h.addFailed("shipped", 7000), inside)
			h.finalOf(sagaRef("shipped")).Values[shipStep] = "shipped/1"
		}},
		"a child vanishes": {ends, strandedDependants, true, func(h *history) {
			h.vanish(h.addFanOut(inside, after)[0])
			h.leaveBlocked("parent")
		}},
		"a fan-out's list is undone": {ends, damagedFanOuts, true, func(h *history) {
			h.addFanOut(inside, after)
			h.leaveBlocked("parent")
			h.final("parent").State, h.final("parent").Cause = dueq.Failed, dueq.CauseDamaged
		}},
		"a parent reads from a replaced master": {afterChildren, "", false, func(h *history) {
			h.addFanOut(7000, inside)
			h.Steps.Gatherings[0].Results[0] = ""
		}},
		"an edit is undone": {editsHold, undoneEdits, false, func(h *history) {
			h.addEdited("edited", inside, after)
			h.final("edited").Job.Edits, h.start("edited/1").Jobs[0].Edits = nil, nil
		}},
	})
}

func TestARollbackLeavesNoExcuseInStepsFor(t *testing.T) {
	for name, c := range map[string]struct {
		broken promise
		doctor func(*history)
	}{
		"a follow-up that is lost when only its failure's partition is rolled back": {oneFollowUp, func(h *history) {
			h.moveAway(undo)
			h.addFailed("alone", inside)
		}},
		"a failure that is undone when only its follow-up's partition is rolled back": {oneFollowUp, func(h *history) {
			h.moveAway(saga)
			h.addShipped("both", 7000, after)
			h.addUndo("hasty", failedEnding{sagaRef("both"), dueq.CauseLost, ms(inside)}, 25_000)
		}},
		"a saga that stays Blocked though its answer is kept": {ends, func(h *history) {
			h.addShipped("waiting", inside, after)
			h.leaveBlocked("waiting")
		}},
		"a parent that stays Blocked though its children are kept": {ends, func(h *history) {
			h.addFanOut(inside, after)
			h.leaveBlocked("parent")
		}},
		"a run that misses an edit which is kept": {editsHold, func(h *history) {
			h.addEdited("edited", inside, after)
			h.start("edited/1").Jobs[0].Edits = nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := withRollback()
			c.doctor(h)
			wantBroken(t, h, c.broken)
		})
	}
}
