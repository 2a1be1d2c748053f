package faults

import (
	"cmp"
	"slices"
	"time"

	"github.com/dueq/dueq"
)

// This file defines what a failover, or a restart with older data, excuses. The checker removes from a
// history whatever a rollback may have undone, and the rest must keep every promise.

// A loss is something that a failover has cost.
type loss string

const (
	vanishedTasks       loss = "confirmed tasks that vanished"
	lostPayloads        loss = "confirmed merges and updates that were undone"
	recreatedRefs       loss = "Refs that were created again"
	undoneCompletions   loss = "completions that were undone"
	strandedDependants  loss = "dependants that stayed Blocked on a vanished task"
	prematureDependants loss = "dependants that ran on an undone completion"
	lostTicks           loss = "ticks that were lost"
	repeatedTicks       loss = "ticks that fired again"
	lostRows            loss = "committed rows whose task vanished"
	repeatedRows        loss = "rows that were registered again and kept their IdempotencyKey"
	overtakenRows       loss = "rows whose registration was undone, and that came back behind a later row"
	rekeyedRows         loss = "rows with a Mode that ran under a second IdempotencyKey"
	startsBeyondQuota   loss = "starts beyond a quota that had lost shares"
)

const (
	// startLag is how long after its claim a handler may start. A worker drops a claim that has used
	// up half its lease, but may be suspended just after that check.
	startLag = lease + longestFault
	// relayLag is how long a message may take while faults hit the processes that relay it.
	relayLag = 8 * time.Second
)

// inDoubt reports whether a write to a task's partition, made within an interval, may have been undone.
func (c *checker) inDoubt(ref dueq.Ref, written interval) bool {
	return c.inDoubtIn(c.PartitionOf(ref), written)
}

func (c *checker) inDoubtIn(partition int, written interval) bool {
	return slices.ContainsFunc(c.Rollbacks, func(r rollback) bool {
		return r.overlaps(written) && slices.Contains(r.Partitions, partition)
	})
}

// unprotected is like inDoubt, for the writes that WaitReplicas protects: registrations, messages and changes to quotas.
func (c *checker) unprotected(ref dueq.Ref, written interval) bool {
	return c.unprotectedIn(c.PartitionOf(ref), written)
}

func (c *checker) unprotectedIn(partition int, written interval) bool {
	return c.WaitReplicas == 0 && c.inDoubtIn(partition, written)
}

// onRecord reports whether a run's outcome is in its task's final Status, and so was not undone.
func (c *checker) onRecord(r *run) bool {
	f := c.finals[r.Ref]
	return f != nil && (f.Result == r.Run || slices.ContainsFunc(f.Failures, func(failed failure) bool { return c.failedRun(failed.Error) == r }))
}

// claimInDoubt reports whether the claim of a run may have been undone.
func (c *checker) claimInDoubt(r *run) bool {
	return c.inDoubt(r.Ref, interval{max(r.Due, r.At.add(-startLag)), r.At})
}

// mayHaveCaused reports whether a Complete event can be that of this run.
func (r *run) mayHaveCaused(e event) bool {
	return r.Worker == e.Worker && r.Attempt == e.Attempt && r.Waited == e.Waited && r.succeeded() && r.end.At <= e.At
}

// runOf returns the run whose outcome an event reports, or nil if the outcome came from dueq or no run fits.
// It must be given the events in the order of time.
//
// After a failover one worker can run an attempt twice at once. For a moment its connections may lead to both masters, so
// either run can be the new master's, and both can complete. Each run is matched with one Complete event at most. If
// several runs have waited equally long, the one on record comes first, then one whose claim is beyond doubt, and then the latest.
func (c *checker) runOf(e event) *run {
	if e.State != dueq.Complete {
		return c.failedRun(e.Error)
	}
	fitting := slices.DeleteFunc(slices.Clone(c.runsOf[e.Ref]), func(r *run) bool { return r.stored != 0 || !r.mayHaveCaused(e) })
	if len(fitting) == 0 {
		return nil
	}
	slices.SortFunc(fitting, func(a, b *run) int { return cmp.Compare(b.At, a.At) })
	if i := slices.IndexFunc(fitting, c.onRecord); i >= 0 {
		return fitting[i]
	}
	if i := slices.IndexFunc(fitting, func(r *run) bool { return !c.claimInDoubt(r) }); i >= 0 {
		return fitting[i]
	}
	return fitting[0]
}

// undoRuns removes the outcomes and the claims that are in doubt and not on record.
func (c *checker) undoRuns() {
	c.Events = slices.SortedFunc(slices.Values(c.Events), func(a, b event) int { return cmp.Compare(a.At, b.At) })
	c.Events = slices.DeleteFunc(c.Events, func(e event) bool {
		r := c.runOf(e)
		if r == nil {
			if e.State == dueq.Complete {
				c.report(oneOwner, "%v was completed by %s in attempt %d, but no unmatched run of that attempt had succeeded", e.Ref, e.Worker, e.Attempt)
			}
			return false
		}
		r.stored = e.At
		undone := !c.onRecord(r) && c.inDoubt(r.Ref, interval{r.end.At, e.At})
		// A fleeting task is never on record, so only a later run shows that its completion was undone.
		if undone && e.State == dueq.Complete && (r.Type != fleeting || slices.ContainsFunc(c.runsOf[r.Ref], func(o *run) bool { return o.At > r.At })) {
			c.losses[undoneCompletions]++
		}
		return undone
	})
	for name, r := range c.runs {
		// An outcome that was stored beyond doubt shows that its claim survived.
		survived := c.onRecord(r) || r.stored != 0 && !c.inDoubt(r.Ref, interval{r.end.At, r.stored})
		if !survived && c.claimInDoubt(r) {
			delete(c.runs, name)
			c.runsOf[r.Ref] = slices.DeleteFunc(c.runsOf[r.Ref], func(o *run) bool { return o == r })
			c.undone[r.Ref] = append(c.undone[r.Ref], r)
		}
	}
}

// survives reports whether a run is beyond doubt, so that undoRuns has kept it.
func (c *checker) survives(r *run) bool { return c.runs[r.Run] != nil }

func (c *checker) everyRun(ref dueq.Ref) []*run { return slices.Concat(c.runsOf[ref], c.undone[ref]) }

func (c *checker) everSucceeded(ref dueq.Ref) bool {
	return slices.ContainsFunc(c.everyRun(ref), (*run).succeeded)
}

// undoRegistrations marks as unconfirmed the registrations that were unprotected and have left no trace.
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
// excuse, since workers must find and repair that.
func (c *checker) stranded(ref dueq.Ref) bool {
	return c.WaitReplicas == 0 && slices.ContainsFunc(c.dependants[ref], func(r registration) bool {
		// A dependency that is gone or Blocked without an excuse is reported itself.
		return slices.ContainsFunc(r.Needs, func(need dueq.Ref) bool { return c.finals[need] == nil || c.finals[need].State == dueq.Blocked })
	})
}

// releasedByUndoneRun reports whether a dependant started after its need had a completion that is in
// doubt. Within one partition, the dependant's start is usually undone too. If the start survives, a message has outlived
// its cause, which WaitReplicas must prevent. That can happen even within one partition: a message which finds others in
// the mailbox is stored behind them, and a relay can read it from the replaced master and deliver it to the new one.
func (c *checker) releasedByUndoneRun(s start, need dueq.Ref) bool {
	undoneToo := c.PartitionOf(need) == c.PartitionOf(s.Ref) && c.runs[s.Run] == nil
	if !undoneToo && c.WaitReplicas > 0 {
		return false
	}
	for _, r := range c.everyRun(need) {
		completed := interval{r.end.At, s.At}
		if r.stored != 0 {
			completed.To = min(s.At, r.stored)
		}
		if r.succeeded() && r.end.At <= s.At && c.inDoubt(need, completed) {
			if !undoneToo {
				c.losses[prematureDependants]++
			}
			return true
		}
	}
	return false
}

// rowLost reports whether a row's registration may have been undone after the row was deleted.
func (c *checker) rowLost(r *committedRow) bool { return c.excuse(lostRows, r.Ref, r.relayed) }

// cameBackLate reports whether a row may have been registered, undone, and registered again only after a later row.
// A relay that read it before the rollback does that, since Redis no longer has its token.
func (c *checker) cameBackLate(r *committedRow, its, ofLaterRow *run) bool {
	beforeLaterRow := interval{r.relayed.From, min(r.relayed.To, ofLaterRow.At)}
	return its.Created >= ofLaterRow.Created && c.excuse(overtakenRows, r.Ref, beforeLaterRow)
}

// firedAgain reports whether the schedule's partition may have forgotten a tick whose messages
// were already on their way.
func (c *checker) firedAgain(tick instant) bool {
	return c.excuse(repeatedTicks, dueq.Ref{Type: scheduleName}, interval{tick, tick.add(relayLag)})
}

// tickLost reports whether a tick's task may have been undone after its message was dropped.
func (c *checker) tickLost(tick instant) bool {
	return c.excuse(lostTicks, dueq.Ref{Type: ticked}, interval{tick, tick.add(relayLag)})
}

// shareLost reports whether the ledger may have lost a share's grant. Without WaitReplicas it may also
// have lost the report of its use, or have freed it on a message that another partition then lost.
func (c *checker) shareLost(s share) bool {
	if c.PartitionOf(s.Ref) == ledger {
		// The claim took its share in one script, and is on record.
		return false
	}
	granted := s.granted()
	return c.inDoubtIn(ledger, granted) || c.unprotectedIn(ledger, interval{s.at, min(s.To, s.at.add(relayLag))}) ||
		c.unprotected(s.Ref, interval{granted.From, s.To})
}

func (c *checker) excuse(l loss, ref dueq.Ref, written interval) bool {
	excused := c.unprotected(ref, written)
	if excused {
		c.losses[l]++
	}
	return excused
}
