package faults

import (
	"slices"

	"github.com/dueq/dueq"
)

// This file adds what a rollback excuses in sagas and fan-outs. WaitReplicas protects steps, the opening
// of a wait, Resolve, a fan-out's registrations and the message that carries a follow-up.

const (
	repeatedSteps      loss = "stored steps that ran again under a claim in doubt"
	lostAnswers        loss = "confirmed answers that were undone"
	lostFollowUps      loss = "follow-ups that were lost"
	prematureFollowUps loss = "follow-ups of a failure that was undone"
	damagedFanOuts     loss = "fan-outs that lost their list"
	undoneEdits        loss = "confirmed edits that were undone"
)

// strandedInWait reports whether a Blocked task has lost something that it awaits. As in stranded, a lost message is no excuse.
func (c *checker) strandedInWait(f *final) bool {
	if ref := answerOf(f.Ref); f.Type == saga {
		// A bank task that is gone without an excuse is reported itself.
		return c.WaitReplicas == 0 && f.Deadline == 0 && c.finals[ref] == nil && (c.finals[bankOf(f.Ref)] == nil ||
			slices.ContainsFunc(c.resolutionsOf[ref], func(r resolution) bool { return r.Outcome != 0 && c.inDoubt(ref, r.During) }))
	}
	return c.anyFanningOut(f, func(r *run, during interval) bool {
		return slices.ContainsFunc(r.children(), func(ref dueq.Ref) bool { return c.finals[ref] == nil && c.unprotected(ref, during) })
	})
}

// undoneOpenings counts the runs whose claim has survived a rollback, and whose opening of a wait may not
// have. The outcome of such a run is a snooze, and the next run of the same attempt opens the wait again.
func (c *checker) undoneOpenings(ref dueq.Ref) (n int) {
	for _, w := range c.waitsOf[ref] {
		if w.Result == opened && !c.waitIsFirm(w) && c.survives(c.allRuns[w.Run]) {
			n++
		}
	}
	return n
}

// listLost reports whether a fan-out has failed because the list of its children was undone before its wait was opened.
func (c *checker) listLost(f *final) bool {
	return f.State == dueq.Failed && f.Cause == dueq.CauseDamaged &&
		c.anyFanningOut(f, func(_ *run, during interval) bool { return c.excuse(damagedFanOuts, f.Ref, during) })
}

// anyFanningOut reports whether a condition holds for one of the calls of AwaitTasks in which a task listed its children.
func (c *checker) anyFanningOut(f *final, holds func(*run, interval) bool) bool {
	return slices.ContainsFunc(c.listingsOf[f.Ref], func(call stepCall) bool {
		r := c.allRuns[call.Run]
		// A run that was killed has no end.
		if r.end.At == 0 {
			return holds(r, interval{call.At, call.At.add(relayLag)})
		}
		return holds(r, interval{call.At, r.end.At})
	})
}

// readInDoubt reports whether a reading of a run's result may have missed it: either a replaced master answered, or the
// reader was released by an earlier completion that was undone, and this one was not stored yet.
func (c *checker) readInDoubt(winner *run, read interval) bool {
	return c.inDoubt(winner.Ref, read) || (winner.stored == 0 || winner.stored > read.From) &&
		slices.ContainsFunc(c.everyRun(winner.Ref), func(r *run) bool {
			return r != winner && r.succeeded() && c.inDoubt(r.Ref, interval{r.end.At, read.From})
		})
}

// failureUndone reports whether a Failed ending may have been undone while its follow-up stayed.
// A follow-up travels as a message even within one partition, and a relay can carry that from one master to the other.
func (c *checker) failureUndone(e failedEnding) bool {
	return c.unprotected(e.Ref, interval{e.At, e.At.add(rounding)})
}

// followUpLost reports whether a follow-up may have been undone after its message was dropped.
func (c *checker) followUpLost(e failedEnding) bool {
	return c.excuse(lostFollowUps, undoOf(e.Ref), interval{e.At, e.At.add(relayLag)})
}
