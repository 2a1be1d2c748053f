package faults

import (
	"slices"
	"time"

	"github.com/dueq/dueq"
)

// This file has all that a failover, or a restart with older data, excuses. The checker takes out of a history what
// a rollback may have undone, and the rest must keep every promise.

// A loss is something that a failover has cost.
type loss string

const (
	vanishedTasks      loss = "confirmed tasks that vanished"
	lostPayloads       loss = "confirmed merges and updates that were undone"
	recreatedRefs      loss = "Refs that were created again"
	undoneCompletions  loss = "completions that were undone"
	strandedDependants loss = "dependants that stayed Blocked on a vanished task"
	hastyDependants    loss = "dependants that ran on an undone completion"
	lostTicks          loss = "ticks that were lost"
	repeatedTicks      loss = "ticks that fired again"
	lostRows           loss = "committed rows whose task vanished"
	repeatedRows       loss = "rows that were registered again and kept their IdempotencyKey"
	rekeyedRows        loss = "rows with a Mode that ran under a second IdempotencyKey"
)

const (
	// startLag is how long after its claim a handler may start: a worker drops a claim
	// that has used up half its lease, but may be suspended just after it has looked.
	startLag = lease + longestFault
	// relayLag is how long a message may stay on its way between partitions while faults hit those who relay it.
	relayLag = 8 * time.Second
)

// inDoubt says whether a write to a task's partition, made within a span, may have been undone.
func (c *checker) inDoubt(ref dueq.Ref, written span) bool {
	return slices.ContainsFunc(c.Rollbacks, func(r rollback) bool {
		return r.overlaps(written) && slices.Contains(r.Partitions, c.PartitionOf(ref))
	})
}

// unprotected is inDoubt for the writes that WaitReplicas protects: registrations and messages.
func (c *checker) unprotected(ref dueq.Ref, written span) bool {
	return c.WaitReplicas == 0 && c.inDoubt(ref, written)
}

// onRecord says whether a run's outcome is in its task's final Status, and so was not undone.
func (c *checker) onRecord(r *run) bool {
	f := c.finals[r.Ref]
	return f != nil && (f.Result == r.Run || slices.ContainsFunc(f.Failures, func(failed failure) bool { return c.failedRun(failed.Error) == r }))
}

// runOf returns the run whose outcome an event reports, or nil if dueq made that.
func (c *checker) runOf(e event) (last *run) {
	if e.State != dueq.Complete {
		return c.failedRun(e.Error)
	}
	for _, r := range c.runsOf[e.Ref] {
		if r.Worker == e.Worker && r.Attempt == e.Attempt && r.succeeded() && r.end.At <= e.At && (last == nil || r.end.At > last.end.At) {
			last = r
		}
	}
	return last
}

// undoRuns takes out the outcomes and the claims that are in doubt and not on record.
func (c *checker) undoRuns() {
	c.Events = slices.DeleteFunc(slices.Clone(c.Events), func(e event) bool {
		r := c.runOf(e)
		if r == nil {
			return false
		}
		r.stored = e.At
		undone := !c.onRecord(r) && c.inDoubt(r.Ref, span{r.end.At, e.At})
		// A fleeting task is never on record, so only another run shows that it was undone.
		if undone && e.State == dueq.Complete && (r.Type != fleeting || slices.ContainsFunc(c.runsOf[r.Ref], func(o *run) bool { return o.At > r.At })) {
			c.losses[undoneCompletions]++
		}
		return undone
	})
	for name, r := range c.runs {
		// An outcome that was stored beyond doubt shows that its claim survived.
		survived := c.onRecord(r) || r.stored != 0 && !c.inDoubt(r.Ref, span{r.end.At, r.stored})
		if !survived && c.inDoubt(r.Ref, span{max(r.Due, r.At.add(-startLag)), r.At}) {
			delete(c.runs, name)
			c.runsOf[r.Ref] = slices.DeleteFunc(c.runsOf[r.Ref], func(o *run) bool { return o == r })
			c.undone[r.Ref] = append(c.undone[r.Ref], r)
		}
	}
}

// stands reports whether a run is beyond doubt, so that undoRuns has left it in.
func (c *checker) stands(r *run) bool { return c.runs[r.Run] != nil }

func (c *checker) everyRun(ref dueq.Ref) []*run { return slices.Concat(c.runsOf[ref], c.undone[ref]) }

func (c *checker) everSucceeded(ref dueq.Ref) bool {
	return slices.ContainsFunc(c.everyRun(ref), (*run).succeeded)
}

// undoRegistrations takes those for unconfirmed that were unprotected and have left no trace.
func (c *checker) undoRegistrations() {
	c.Registrations = slices.Clone(c.Registrations)
	lastCreated, vanished := map[dueq.Ref]instant{}, map[dueq.Ref]bool{}
	for _, r := range c.Registrations {
		if r.Outcome == dueq.Created {
			lastCreated[r.Ref] = max(lastCreated[r.Ref], r.During.To)
		}
	}
	for i, r := range c.Registrations {
		if r.Outcome == 0 || !c.unprotected(r.Ref, r.During) {
			continue
		}
		switch w := c.winner(r.Ref); {
		case r.Type == fleeting && c.everSucceeded(r.Ref):
			continue
		case c.finals[r.Ref] == nil:
			vanished[r.Ref] = true
		case r.Outcome == dueq.Created && (r.During.To < lastCreated[r.Ref] || w != nil && r.Type != updated && !w.carries(r.Serial)):
			c.losses[recreatedRefs]++
		case r.Outcome == dueq.Merged && w != nil && !w.carries(r.Serial),
			r.Outcome == dueq.Updated && w != nil && w.Jobs[0].Serial < r.Serial:
			c.losses[lostPayloads]++
		default:
			continue
		}
		c.Registrations[i].Outcome = 0
	}
	c.losses[vanishedTasks] = len(vanished)
}

// stranded reports whether a Blocked task has lost one of its dependencies. A lost message is no
// excuse, since workers must find and mend that.
func (c *checker) stranded(ref dueq.Ref) bool {
	return c.WaitReplicas == 0 && slices.ContainsFunc(c.dependants[ref], func(r registration) bool {
		// A dependency that is gone or Blocked without an excuse is reported itself.
		return slices.ContainsFunc(r.Needs, func(need dueq.Ref) bool { return c.finals[need] == nil || c.finals[need].State == dueq.Blocked })
	})
}

// releasedByUndoneRun says whether a dependant started after its need had a completion
// that is in doubt. Within a partition the start is then undone too. Between
// partitions it stands, and WaitReplicas must prevent it.
func (c *checker) releasedByUndoneRun(s start, need dueq.Ref) bool {
	together := c.PartitionOf(need) == c.PartitionOf(s.Ref)
	if together && c.runs[s.Run] != nil || !together && c.WaitReplicas > 0 {
		return false
	}
	for _, r := range c.everyRun(need) {
		completed := span{r.end.At, s.At}
		if r.stored != 0 {
			completed.To = min(s.At, r.stored)
		}
		if r.succeeded() && r.end.At <= s.At && c.inDoubt(need, completed) {
			if !together {
				c.losses[hastyDependants]++
			}
			return true
		}
	}
	return false
}

// rowLost reports whether a row's registration may have been undone after the row was deleted.
func (c *checker) rowLost(r *committedRow) bool { return c.excuse(lostRows, r.Ref, r.relayed) }

// firedAgain says whether the schedule's partition may have forgotten a tick that it had sent on.
func (c *checker) firedAgain(tick instant) bool {
	return c.excuse(repeatedTicks, dueq.Ref{Type: scheduleName}, span{tick, tick.add(relayLag)})
}

// tickLost says whether a tick's task may have been undone after its message was dropped.
func (c *checker) tickLost(tick instant) bool {
	return c.excuse(lostTicks, dueq.Ref{Type: ticked}, span{tick, tick.add(relayLag)})
}

func (c *checker) excuse(l loss, ref dueq.Ref, written span) bool {
	excused := c.unprotected(ref, written)
	if excused {
		c.losses[l]++
	}
	return excused
}
