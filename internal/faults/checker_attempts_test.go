package faults

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dueq/dueq"
)

// checkReruns checks that each attempt ran once, and that a failure is recorded for every attempt but the last.
func (c *checker) checkReruns() {
	uncounted := map[dueq.Ref]int{}
	for _, e := range c.Events {
		// A killed worker reports no event, so the repeat after a wait is allowed for below.
		if endsInWait := e.State == dueq.Blocked || strings.Contains(e.Error, plannedFailure) && mayWait(e.Type); !e.Counted && !endsInWait {
			uncounted[e.Ref]++
		}
	}
	for ref, runs := range c.runsOf {
		repeats, winner := 0, c.winner(ref)
		for i, r := range runs {
			if slices.ContainsFunc(runs[:i], func(o *run) bool { return o.IdempotencyKey == r.IdempotencyKey && o.Attempt == r.Attempt }) {
				repeats++
			}
			if winner != nil && r.IdempotencyKey == winner.IdempotencyKey && r.Attempt > winner.Attempt {
				c.report(rerunExplained, "%v had attempt %d, though %d completed it", ref, r.Attempt, winner.Attempt)
			}
		}
		if mayWait(ref.Type) {
			repeats -= 1 + c.undoneOpenings(ref)
		}
		if repeats > uncounted[ref] {
			c.report(rerunExplained, "%v ran one attempt twice", ref)
		}
		if winner == nil {
			continue
		}
		for n := max(winner.Attempt-keptFailures, 1); n < winner.Attempt; n++ {
			if f := c.finals[ref]; f.failureOf(n) == nil && !c.droppedForMemory(f, n) {
				c.report(rerunExplained, "%v ran after attempt %d, which did not fail", ref, n)
			}
		}
	}
}

// failureOf returns the failure of an attempt, or nil.
func (f *final) failureOf(attempt int) *failure {
	if i := slices.IndexFunc(f.Failures, func(failed failure) bool { return failed.Attempt == attempt }); i >= 0 {
		return &f.Failures[i]
	}
	return nil
}

// droppedForMemory reports whether an attempt's failure may have made room for a later one
// while Redis was short of memory. The oldest failures go first.
func (c *checker) droppedForMemory(f *final, attempt int) bool {
	return len(f.Failures) > 0 && f.Failures[0].Attempt > attempt && slices.ContainsFunc(c.Faults, func(t fault) bool {
		return t.Kind == fullMemory && slices.ContainsFunc(f.Failures, func(later failure) bool {
			return t.overlaps(interval{later.To, later.To.add(rounding)})
		})
	})
}

// checkFailures checks that each failure either came from the handler, or is a whole lease that was
// lost to a fault or a stall.
func (c *checker) checkFailures(disruptions []fault) {
	for _, f := range c.Finals {
		for _, failed := range f.Failures {
			switch {
			case c.failedRun(failed.Error) != nil:
			case failed.To.add(rounding) < failed.From.add(lease):
				c.report(rerunExplained, "%v was taken back within its lease: %+v", f.Ref, failed)
			case !slices.ContainsFunc(disruptions, func(t fault) bool { return t.overlaps(failed.interval) && c.mayHaveHit(t, f.Ref, failed.Attempt) }):
				c.report(rerunExplained, "%v lost its lease with no fault or stall: %+v", f.Ref, failed)
			}
		}
	}
}

// checkFleetingReruns checks the reruns of fleeting tasks. It uses only the journals, since such a
// task leaves no Status.
func (c *checker) checkFleetingReruns(disruptions []fault) {
	for ref, runs := range c.runsOf {
		for _, r := range runs {
			i := slices.IndexFunc(runs, func(next *run) bool { return next.Attempt == r.Attempt+1 })
			if ref.Type != fleeting || i < 0 || r.end.Failed {
				continue
			}
			between := interval{min(r.At, runs[i].At), runs[i].At}
			switch {
			case r.stored != 0 && !c.inDoubt(ref, interval{r.end.At, r.stored}):
				c.report(rerunExplained, "%v ran again, though run %s completed it", ref, r.Run)
			case !slices.ContainsFunc(disruptions, func(t fault) bool { return t.overlaps(between) && c.mayHaveHit(t, ref, r.Attempt) }):
				c.report(rerunExplained, "%v ran again after run %s, with no fault or stall", ref, r.Run)
			}
		}
	}
}

// A path is the way from one worker to one partition.
type path struct {
	worker    string
	partition int
}

func (p ping) path() path { return path{p.Worker, p.Partition} }

// stalls returns the gaps between the pings of each path that are too long.
func (h *history) stalls() (stalls []fault) {
	last := map[path]instant{}
	for _, b := range slices.SortedFunc(slices.Values(h.Pings), func(a, b ping) int { return cmp.Compare(a.At, b.At) }) {
		p := b.path()
		if before, ok := last[p]; ok && b.At > before.add(stall) {
			stalls = append(stalls, fault{"stall", b.Worker, []int{b.Partition}, interval{before, b.At}})
		}
		last[p] = b.At
	}
	return stalls
}

// disruptions returns the faults and the stalls, each extended by its aftermath.
func (c *checker) disruptions() []fault {
	disruptions := slices.Concat(c.Faults, c.stalls())
	for i := range disruptions {
		disruptions[i].To = disruptions[i].To.add(aftermath)
	}
	return disruptions
}

// mayHaveHit reports whether a disruption was in a task's partition, and its victim may have owned an attempt.
// The owner is unknown for an attempt that never started, and for an Update or a task with a wait, whose
// attempts can share a number.
func (c *checker) mayHaveHit(disruption fault, ref dueq.Ref, attempt int) bool {
	if !slices.Contains(disruption.Partitions, c.PartitionOf(ref)) {
		return false
	}
	i := slices.IndexFunc(c.runsOf[ref], func(r *run) bool { return r.Attempt == attempt })
	return disruption.Victim == "" || i < 0 || ref.Type == updated || mayWait(ref.Type) || c.runsOf[ref][i].Worker == disruption.Victim
}

func (c *checker) checkOwners() {
	for ref, runs := range c.runsOf {
		for _, old := range runs {
			for _, next := range runs {
				if old.IdempotencyKey == next.IdempotencyKey && old.Attempt < next.Attempt && old.ownedUntil > next.At {
					c.report(oneOwner, "%v accepted a write of run %s after %s had started", ref, old.Run, next.Run)
				}
			}
		}
	}
	completed := map[dueq.Ref]bool{}
	for _, e := range c.Events {
		if e.State != dueq.Complete {
			continue
		}
		if w := c.winner(e.Ref); completed[e.Ref] || w != nil && (w.Worker != e.Worker || w.Attempt != e.Attempt) {
			c.report(oneOwner, "%v was completed by %s in attempt %d, and by another", e.Ref, e.Worker, e.Attempt)
		}
		completed[e.Ref] = true
	}
}
