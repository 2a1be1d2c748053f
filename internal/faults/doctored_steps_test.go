package faults

import (
	"slices"
	"testing"
	"time"

	"github.com/dueq/dueq"
)

// madeUpTimeout is the timeout of each wait in this file, in milliseconds.
const madeUpTimeout = 100

func span(from, to int) interval { return interval{ms(from), ms(to)} }

func sagaRef(id string) dueq.Ref { return dueq.Ref{Type: saga, ID: id} }

func (h *history) finalOf(ref dueq.Ref) *final {
	return &h.Finals[slices.IndexFunc(h.Finals, func(f final) bool { return f.Ref == ref })]
}

func (h *history) wait(run string) *waitReturn {
	return &h.Steps.WaitReturns[slices.IndexFunc(h.Steps.WaitReturns, func(w waitReturn) bool { return w.Run == run })]
}

func (h *history) addStep(run, name, value string, at int) {
	if run == value {
		h.Steps.StepCalls = append(h.Steps.StepCalls, stepCall{run, name, ms(at)})
	}
	h.Steps.StepReturns = append(h.Steps.StepReturns, stepReturn{run, name, value, span(at, at+1)})
}

// addEarlierRun adds a failed run like "a/1", which is named "a/0" and comes before it.
func (h *history) addEarlierRun(id string, from, to int) string {
	first := *h.start(id + "/1")
	first.Run, first.Due, first.At = id+"/0", ms(from), ms(from)
	h.Starts, h.Returns = append(h.Starts, first), append(h.Returns, handlerEnd{first.Run, ms(to), true})
	return first.Run
}

// addWaiter adds a task whose run "a/0" opens a wait at some time, and whose run "a/1" gets the result from resumed on.
func (h *history) addWaiter(taskType, id string, j job, at, resumed int, result waitResult) dueq.Ref {
	ref := h.addTask(taskType, id, j, resumed, resumed+10)
	h.registration(id).During, h.start(id+"/1").Due = span(at-2, at-1), ms(resumed)
	h.finalOf(ref).Attempts, h.finalOf(ref).Job = 1, j
	h.Steps.WaitReturns = append(h.Steps.WaitReturns,
		waitReturn{Run: h.addEarlierRun(id, at, at+10), Result: opened, During: span(at+4, at+5)},
		waitReturn{Run: id + "/1", Result: result, During: span(resumed+4, resumed+5)})
	return ref
}

func (h *history) addSaga(id string, at, resumed int, result waitResult) dueq.Ref {
	ref := h.addWaiter(saga, id, job{Order: &order{Timeout: madeUpTimeout * time.Millisecond}}, at, resumed, result)
	h.addStep(id+"/0", reserveStep, id+"/0", at+1)
	h.addStep(id+"/1", reserveStep, id+"/0", resumed+1)
	return ref
}

func (h *history) addResolution(saga dueq.Ref, run string, outcome dueq.Outcome, at int) {
	ref := answerOf(saga)
	h.Steps.Resolutions = append(h.Steps.Resolutions, resolution{dueq.Receipt{Ref: ref, Outcome: outcome}, run, atAnyTime, span(at, at+1)})
	if outcome == dueq.Created {
		h.Finals = append(h.Finals, final{Ref: ref, State: dueq.Complete, Result: run, Lifetime: span(at, at)})
	}
}

// addShipped adds a saga that gets its answer and ships.
func (h *history) addShipped(id string, at, resumed int) {
	h.addResolution(h.addSaga(id, at, resumed, met), "bank", dueq.Created, at+20)
	h.addStep(id+"/1", shipStep, id+"/1", resumed+6)
}

// addFailed adds a saga that times out and fails.
func (h *history) addFailed(id string, at int) failedEnding {
	f := h.finalOf(h.addSaga(id, at, at+2*madeUpTimeout, timedOut))
	f.State, f.Cause, f.Deadline = dueq.Failed, dueq.CausePermanent, ms(at+4+madeUpTimeout)
	f.Values = map[string]string{reserveStep: id + "/0"}
	h.Events = h.Events[:len(h.Events)-1]
	return f.ending()
}

// addUndo adds a follow-up, which finds that its saga has only reserved.
func (h *history) addUndo(id string, e failedEnding, at int) {
	h.finalOf(h.addTask(undo, id, job{}, at, at+10)).For = e
	h.Registrations = h.Registrations[:len(h.Registrations)-1]
	h.Steps.Undoings = append(h.Steps.Undoings, undoing{id + "/1", e, map[string]string{reserveStep: e.ID + "/0"}, span(at+1, at+2)})
}

// addFanOut adds the fan-out "parent" with two children, and returns their Refs.
func (h *history) addFanOut(at, resumed int) []dueq.Ref {
	const id = "parent"
	h.addWaiter(fanOut, id, job{Children: []string{"", ""}}, at, resumed, met)
	h.Steps.StepCalls = append(h.Steps.StepCalls, stepCall{id + "/0", childrenWait, ms(at + 4)})
	g, children := gathering{Run: id + "/1", During: span(resumed+6, resumed+7)}, h.start(id+"/1").children()
	for _, ref := range children {
		h.addTask(child, ref.ID, job{}, at+20, at+30)
		h.Registrations, g.Results = h.Registrations[:len(h.Registrations)-1], append(g.Results, ref.ID+"/1")
	}
	h.Steps.Gatherings = append(h.Steps.Gatherings, g)
	return children
}

// addStepped adds a task whose first attempt takes one step and fails, and whose second takes the other.
func (h *history) addStepped(id string, at int) {
	j, first, second := job{Failures: 1}, id+"/1", id+"/2"
	h.addRun(h.addTask(stepped, id, j, at+30, at+40, failure{1, plannedFailure + first, span(at, at+11)}), 1, j, at, at+10)
	h.start(second).Due = ms(at + 30)
	h.addStep(first, firstStep, first, at+1)
	h.addStep(second, firstStep, first, at+31)
	h.addStep(second, secondStep, second, at+33)
}

// addEdited adds a task that is edited at some time, and runs later.
func (h *history) addEdited(id string, at, runs int) {
	j := job{Edits: []string{"editor"}}
	ref := h.addTask(edited, id, j, runs, runs+10)
	h.finalOf(ref).Job, h.Steps.Edits = j, append(h.Steps.Edits, edit{ref, "editor", span(at, at+1)})
}

// leaveBlocked makes a task that addWaiter has added stay in its wait.
func (h *history) leaveBlocked(id string) {
	f, run := h.finalOf(h.start(id+"/1").Ref), id+"/1"
	f.State, f.Result = dueq.Blocked, ""
	h.Events = slices.DeleteFunc(h.Events, func(e event) bool { return e.Ref == f.Ref })
	s := &h.Steps
	s.StepCalls = slices.DeleteFunc(s.StepCalls, func(o stepCall) bool { return o.Run == run })
	s.StepReturns = slices.DeleteFunc(s.StepReturns, func(o stepReturn) bool { return o.Run == run })
	s.WaitReturns = slices.DeleteFunc(s.WaitReturns, func(o waitReturn) bool { return o.Run == run })
	s.Gatherings = slices.DeleteFunc(s.Gatherings, func(o gathering) bool { return o.Run == run })
}

// withSteps adds to a sound history an order that is shipped and one that is undone, a fan-out, an edit and a retry after a step.
func withSteps(h *history) *history {
	h.addShipped("paid", 7000, 7050)
	h.addUndo("undo", h.addFailed("unpaid", 7000), 7300)
	h.addResolution(sagaRef("unpaid"), "undo/1", dueq.Created, 7300)
	h.addResolution(sagaRef("unpaid"), "bank", dueq.Duplicate, 7400)
	h.addFanOut(7000, 7050)
	h.addEdited("edited", 7000, 7050)
	h.addStepped("stepped", 7000)
	return h
}

func TestASoundHistoryOfStepsPasses(t *testing.T) {
	for name, doctor := range map[string]func(*history){
		"as it is": func(*history) {},
		"when a run that has lost its task calls a step's function": func(h *history) {
			h.Steps.StepCalls = append(h.Steps.StepCalls, stepCall{"paid/0", shipStep, ms(8000)})
		},
		"when the answer comes just after the deadline": func(h *history) {
			h.finalOf(answerOf(sagaRef("unpaid"))).Lifetime.To = ms(7105)
		},
		"when the attempt fails after its wait": func(h *history) {
			h.finalOf(sagaRef("unpaid")).Failures = []failure{{1, plannedFailure + "unpaid/1", span(7200, 7210)}}
		},
		"when a saga fails after shipping, and is not undone": func(h *history) {
			h.finalOf(sagaRef("unpaid")).Values[shipStep], h.Steps.Undoings[0].Values[shipStep] = "unpaid/1", "unpaid/1"
		},
		"when a run that has lost its task has the payload from before an edit": func(h *history) {
			run := h.addEarlierRun("edited", 6000, 8000)
			h.start(run).At, h.start(run).Jobs = ms(7990), []job{{}}
			h.Events = append(h.Events, event{Ref: h.start(run).Ref})
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := withSteps(soundHistory())
			doctor(h)
			if found, _ := check(*h); len(found) > 0 {
				t.Error(found)
			}
		})
	}
}

func TestADoctoredHistoryOfStepsFails(t *testing.T) {
	paid, unpaid := sagaRef("paid"), sagaRef("unpaid")
	firstChild := func(h *history) dueq.Ref { return h.start("parent/1").children()[0] }
	callAgain := func(run, name string) func(*history) {
		return func(h *history) { h.Steps.StepCalls = append(h.Steps.StepCalls, stepCall{run, name, ms(7051)}) }
	}
	for name, c := range map[string]struct {
		broken promise
		doctor func(*history)
	}{
		"a stored step runs again":        {stepsOnce, callAgain("paid/1", reserveStep)},
		"a retry takes a step again":      {stepsOnce, callAgain("stepped/2", firstStep)},
		"a retry gets other data":         {sameValue, func(h *history) { h.addStep("stepped/2", firstStep, "other", 7032) }},
		"a fan-out lists again":           {stepsOnce, callAgain("parent/1", childrenWait)},
		"a later attempt gets other data": {sameValue, func(h *history) { h.Steps.StepReturns[1].Value = "other" }},
		"a replaced owner stores a step":  {sameValue, func(h *history) { h.addStep("paid/0", shipStep, "paid/0", 8000) }},
		"an undo misses a step":           {sameValue, func(h *history) { delete(h.Steps.Undoings[0].Values, reserveStep) }},

		"a wait is met and then times out": {sameAnswer, func(h *history) { h.wait("unpaid/0").Result = met }},
		"a wait is opened twice":           {sameAnswer, func(h *history) { h.wait("paid/1").Result = opened }},
		"a wait is opened after it has ended": {sameAnswer, func(h *history) {
			h.wait("paid/0").Result, h.wait("paid/1").Result = met, opened
		}},
		"an answer in time is missed":   {answersMeet, func(h *history) { h.finalOf(answerOf(unpaid)).Lifetime.To = ms(7103) }},
		"a wait is met without answer":  {answersMeet, func(h *history) { h.Steps.Resolutions[0].During = span(7060, 7061) }},
		"a deadline is set early":       {answersMeet, func(h *history) { h.finalOf(unpaid).Deadline = ms(7100) }},
		"a wait ends before a deadline": {answersMeet, func(h *history) { h.finalOf(unpaid).Deadline = ms(7250) }},
		"an answer wakes nobody":        {ends, func(h *history) { h.leaveBlocked("paid") }},
		"a wait counts as a failure": {waitIsFree, func(h *history) {
			h.finalOf(paid).Failures = []failure{{1, plannedFailure + "paid/0", span(7000, 7010)}}
		}},
		"a wait uses up an attempt": {waitIsFree, func(h *history) { h.finalOf(unpaid).Attempts = 2 }},
		"a wait explains two repeats": {rerunExplained, func(h *history) {
			h.start(h.addEarlierRun("paid", 7030, 7040)).Run = "repeat"
			h.Events = append(h.Events, event{Ref: paid, State: dueq.Blocked})
		}},

		"two answers come first":  {firstAnswerWins, func(h *history) { h.Steps.Resolutions[2].Outcome = dueq.Created }},
		"an answer meets itself":  {firstAnswerWins, func(h *history) { h.Steps.Resolutions[0].Outcome = dueq.Duplicate }},
		"an answer is not stored": {firstAnswerWins, func(h *history) { h.vanish(answerOf(paid)) }},

		"a saga fails with attempts left": {ends, func(h *history) { h.finalOf(unpaid).Cause = dueq.CauseLost }},
		"a saga fails for no reason":      {ends, func(h *history) { h.wait("unpaid/1").Result = met }},
		"a saga is canceled by nobody":    {ends, func(h *history) { h.finalOf(paid).State = dueq.Canceled }},
		"a failure has no follow-up":      {oneFollowUp, func(h *history) { h.addFailed("alone", 8000) }},
		"a failure has two follow-ups":    {oneFollowUp, func(h *history) { h.addUndo("second", h.finalOf(unpaid).ending(), 7400) }},
		"a follow-up is stuck":            {oneFollowUp, func(h *history) { h.final("undo").State = dueq.Waiting }},
		"a follow-up has the wrong cause": {oneFollowUp, func(h *history) { h.final("undo").For.Cause = dueq.CauseLost }},
		"a completion has a follow-up":    {oneFollowUp, func(h *history) { h.addUndo("extra", h.finalOf(paid).ending(), 7400) }},
		"a Cancel has a follow-up":        {oneFollowUp, func(h *history) { h.finalOf(unpaid).State = dueq.Canceled }},
		"a complete order is undone":      {shippedOrUndone, func(h *history) { h.addUndo("extra", h.finalOf(paid).ending(), 7400) }},
		"an order ships after its undo":   {shippedOrUndone, func(h *history) { h.addStep("unpaid/1", shipStep, "unpaid/1", 7400) }},
		"an undo overlooks the shipping":  {shippedOrUndone, func(h *history) { h.finalOf(unpaid).Values[shipStep] = "unpaid/1" }},
		"an order is left as it is":       {shippedOrUndone, func(h *history) { h.Steps.Undoings[0].Values[shipStep] = "unpaid/1" }},

		"a child has a second ID": {childrenOnce, func(h *history) { h.addTask(child, "other", job{}, 7020, 7030) }},
		"a child is registered again": {createdOnce, func(h *history) {
			h.start(h.addEarlierRun(firstChild(h).ID, 7010, 7011)).IdempotencyKey = "other"
		}},
		"a child is stuck":          {ends, func(h *history) { h.finalOf(firstChild(h)).State = dueq.Waiting }},
		"a child is missing":        {afterChildren, func(h *history) { h.vanish(firstChild(h)) }},
		"a parent goes on early":    {afterChildren, func(h *history) { h.start("parent/1").At = ms(7025) }},
		"a parent is never resumed": {ends, func(h *history) { h.leaveBlocked("parent") }},
		"a result is left out":      {afterChildren, func(h *history) { h.Steps.Gatherings[0].Results = nil }},
		"results are out of order":  {afterChildren, func(h *history) { slices.Reverse(h.Steps.Gatherings[0].Results) }},

		"an edit is lost":           {editsHold, func(h *history) { h.final("edited").Job.Edits = nil }},
		"a run has the old payload": {editsHold, func(h *history) { h.start("edited/1").Jobs[0].Edits = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			h := withSteps(soundHistory())
			c.doctor(h)
			wantBroken(t, h, c.broken)
		})
	}
}

func TestACaseIsMissingUntilItOccurs(t *testing.T) {
	if missing := missingCases(soundHistory()); !slices.Equal(missing, requiredCases) {
		t.Errorf("without steps, only %v are missing", missing)
	}
	missing := missingCases(withSteps(soundHistory()))
	if slices.Contains(missing, followUpCase(dueq.CausePermanent)) || !slices.Contains(missing, followUpCase(dueq.CauseLost)) {
		t.Errorf("with only a Permanent failure, %v are missing", missing)
	}
}
