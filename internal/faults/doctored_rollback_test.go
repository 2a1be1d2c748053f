package faults

import (
	"slices"
	"testing"

	"github.com/dueq/dueq"
)

// The histories in this file take place after the sound history, with a rollback from 20 s to 21 s.
const before, inside, after = 19_990, 20_500, 30_000

// withRollback returns a sound history in which every partition but the dependants' is rolled back.
func withRollback() *history {
	h := withOutbox(soundHistory())
	h.Rollbacks = []rollback{{[]int{0}, interval{ms(20_000), ms(21_000)}}}
	h.PartitionOf = func(ref dueq.Ref) int {
		if ref.Type == dependent {
			return 1
		}
		return 0
	}
	return h
}

// vanish removes all traces of a task but its registration.
func (h *history) vanish(ref dueq.Ref) {
	h.Finals = slices.DeleteFunc(h.Finals, func(f final) bool { return f.Ref == ref })
	h.Events = slices.DeleteFunc(h.Events, func(e event) bool { return e.Ref == ref })
	h.Starts = slices.DeleteFunc(h.Starts, func(s start) bool { return s.Ref == ref })
	h.Returns = slices.DeleteFunc(h.Returns, func(e handlerEnd) bool { return e.Run == ref.ID+"/1" })
}

// addBlocked adds a dependant that is never released.
func (h *history) addBlocked(need dueq.Ref, at int) {
	ref := h.addTask(dependent, "blocked", job{Needs: []dueq.Ref{need}}, at, at+1)
	h.vanish(ref)
	h.Finals = append(h.Finals, final{Ref: ref, State: dueq.Blocked})
}

// addCompletedTwice adds a task whose first attempt completes it twice: once inside the rollback, and
// again after it.
func (h *history) addCompletedTwice() dueq.Ref {
	ref := h.addTask(plain, "twice", job{}, after, after+10)
	first := *h.start("twice/1")
	first.Run, first.At = "undone", ms(inside)
	h.Starts, h.Returns = append(h.Starts, first), append(h.Returns, handlerEnd{first.Run, ms(inside + 10), false})
	h.Events = append(h.Events, event{Ref: ref, Worker: "w", Attempt: 1, State: dueq.Complete, Counted: true, At: ms(inside + 11)})
	return ref
}

// addJoined adds a registration that joined a task, and left no trace in it.
func (h *history) addJoined(taskType string, outcome dueq.Outcome) {
	ref := h.addTask(taskType, "joined", job{Key: "joined"}, after, after+10)
	h.Registrations = append(h.Registrations, registration{dueq.Receipt{Ref: ref, Outcome: outcome}, "p.1", "joined", 999, nil, interval{ms(inside), ms(inside)}})
}

// An excuseCase is a history that breaks a promise, unless the rollback excuses it.
type excuseCase struct {
	broken promise
	// lost is empty if there is nothing to count.
	lost loss
	// protected is set if the loss is not excused under WaitReplicas.
	protected bool
	doctor    func(*history)
}

func TestARollbackExcusesOnlyWhatItCanUndo(t *testing.T) {
	testExcuses(t, map[string]excuseCase{
		"a task vanishes": {ends, vanishedTasks, true, func(h *history) {
			h.vanish(h.addTask(plain, "gone", job{}, inside, inside+10))
		}},
		"a merge is undone":   {ends, lostPayloads, true, func(h *history) { h.addJoined(merged, dueq.Merged) }},
		"an update is undone": {newestWins, lostPayloads, true, func(h *history) { h.addJoined(updated, dueq.Updated) }},
		"a Ref is created again": {createdOnce, recreatedRefs, true, func(h *history) {
			h.addTask(plain, "again", job{}, after, after+10)
			first := *h.registration("again")
			first.During = interval{ms(inside), ms(inside)}
			h.Registrations = append(h.Registrations, first)
		}},
		"a claim is undone": {rerunExplained, undoneCompletions, false, func(h *history) { h.addCompletedTwice() }},
		"a replaced master takes a checkpoint": {oneOwner, "", false, func(h *history) {
			h.Checkpoints[0].During = interval{ms(inside), ms(inside)}
		}},
		"a dependant's need vanishes": {ends, strandedDependants, true, func(h *history) {
			need := h.addTask(plain, "gone", job{}, inside, inside+10)
			h.vanish(need)
			h.addBlocked(need, inside+20)
		}},
		"a dependant runs on an undone completion": {afterNeeds, prematureDependants, true, func(h *history) {
			h.addTask(dependent, "hasty", job{Needs: []dueq.Ref{h.addCompletedTwice()}}, inside+20, inside+30)
		}},
		"a dependant outlives a completion in its own partition": {afterNeeds, prematureDependants, true, func(h *history) {
			h.addTask(plain, "hasty", job{Needs: []dueq.Ref{h.addCompletedTwice()}}, inside+20, inside+30)
		}},
		"a row's task vanishes": {oneEffect, lostRows, true, func(h *history) {
			h.addRow(plain, "gone", inside, inside+10)
			h.Outbox.Flushes = append(h.Outbox.Flushes, interval{ms(inside), ms(inside + 10)})
			h.vanish(h.final("gone").Ref)
		}},
		"a row runs before its registration is undone": {oneEffect, repeatedRows, false, func(h *history) {
			h.addRow(plain, "repeated", inside, after)
			h.addSecondEffect("repeated", "repeated", inside+10)
		}},
		"a row with a Mode runs under a second IdempotencyKey": {oneEffect, rekeyedRows, false, func(h *history) {
			h.addRow(merged, "rekeyed", inside, after)
			h.addSecondEffect("rekeyed", "other", inside+10)
		}},
		"a row comes back behind a later one": {commitOrder, overtakenRows, true, func(h *history) {
			h.addRow(queued, "overtaken", inside, inside+100)
			h.addRow(queued, "overtaker", inside+10, inside+50)
			h.start("overtaken/1").Created, h.start("overtaker/1").Created = ms(inside+90), ms(inside+40)
		}},
		"an undone claim's run ends after that of the next": {rerunExplained, "", false, func(h *history) {
			h.addCompletedTwice()
			h.Events, h.Returns[len(h.Returns)-1].At = h.Events[:len(h.Events)-1], ms(after+10)+1
		}},
		"a tick is lost": {ticksOnce, lostTicks, true, func(h *history) { h.Ticking = interval{ms(20_000), ms(20_001)} }},
		"a tick fires again": {ticksOnce, repeatedTicks, true, func(h *history) {
			for _, id := range []string{"once", "again"} {
				h.addTask(echoed, id, job{}, after, after+10)
				h.start(id + "/1").Tick = ms(20_000)
			}
		}},
	})
}

func testExcuses(t *testing.T, cases map[string]excuseCase) {
	for name, c := range cases {
		doctored := func() *history {
			h := withRollback()
			c.doctor(h)
			return h
		}
		t.Run(name, func(t *testing.T) {
			if found, losses := check(*doctored()); len(found) > 0 || c.lost != "" && losses[c.lost] != 1 {
				t.Errorf("found %v and lost %v; want only one loss of %q", found, losses, c.lost)
			}
		})
		outside := map[string]func(*history){
			"in another partition": func(h *history) { h.Rollbacks[0].Partitions = []int{2} },
			"after the rollback":   func(h *history) { h.Rollbacks[0].interval = interval{ms(14_000), ms(15_000)} },
			"before the rollback":  func(h *history) { h.Rollbacks[0].interval = interval{ms(29_000), ms(29_500)} },
		}
		if c.protected {
			outside["with WaitReplicas"] = func(h *history) { h.WaitReplicas = 1 }
		}
		for where, move := range outside {
			t.Run(name+" "+where, func(t *testing.T) {
				h := doctored()
				move(h)
				wantBroken(t, h, c.broken)
			})
		}
	}
}

func TestARollbackLeavesNoExcuseFor(t *testing.T) {
	for name, c := range map[string]struct {
		broken promise
		doctor func(*history)
	}{
		"a task that is kept but stuck": {ends, func(h *history) {
			h.addTask(plain, "stuck", job{}, inside, inside+10)
			h.final("stuck").State = dueq.Waiting
		}},
		"a second IdempotencyKey of a row without a Mode": {oneEffect, func(h *history) {
			h.addRow(plain, "rekeyed", inside, after)
			h.addSecondEffect("rekeyed", "rekeyed", inside+10)
			h.start("again").IdempotencyKey = "new"
		}},
		"a row that was registered first and runs second": {commitOrder, func(h *history) {
			h.addRow(queued, "older row", inside, inside+100)
			h.addRow(queued, "newer row", inside+10, inside+50)
			h.start("older row/1").Created, h.start("newer row/1").Created = ms(inside+30), ms(inside+40)
		}},
		"runs that are on record and overlap": {laneBound, func(h *history) {
			h.addTask(queued, "one", job{}, inside, inside+20)
			h.addTask(queued, "other", job{}, inside+10, inside+30)
		}},
		"a dependant that starts before any completion": {afterNeeds, func(h *history) {
			h.addTask(dependent, "hasty", job{Needs: []dueq.Ref{h.addCompletedTwice()}}, inside+5, inside+30)
		}},
		"a dependant whose question is lost": {ends, func(h *history) { h.addBlocked(h.final("delayed").Ref, before) }},
		"a dependant whose answer is lost": {ends, func(h *history) {
			h.Rollbacks[0].Partitions = []int{1}
			h.addBlocked(h.addTask(plain, "needed", job{}, inside, inside+10), 100)
		}},
		"a task that is confirmed afterwards and vanishes": {ends, func(h *history) {
			h.Rollbacks[0].From = 0
			h.vanish(h.addTask(plain, "gone", job{}, after, after+10))
		}},
		"a dependant that stays Blocked in its need's partition": {ends, func(h *history) {
			h.Rollbacks[0].Partitions = []int{1}
			h.addBlocked(h.final("dependant").Ref, inside)
		}},
		"a dependant whose need vanished at another time": {ends, func(h *history) {
			need := h.addTask(plain, "gone", job{}, 100, 110)
			h.vanish(need)
			h.addBlocked(need, inside)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := withRollback()
			c.doctor(h)
			wantBroken(t, h, c.broken)
		})
	}
}
