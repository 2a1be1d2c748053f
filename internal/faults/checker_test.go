package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq"
)

// A promise is something that a history can break.
type promise string

const (
	ends           promise = "every confirmed registration ends"
	createdOnce    promise = "a Ref is created once"
	rerunExplained promise = "a task runs again only after a failure or a fault"
	oneOwner       promise = "a replaced owner writes nothing"
	notEarly       promise = "nothing starts early"
	afterNeeds     promise = "nothing starts before its dependencies"
	laneOrder      promise = "a lane keeps its order"
	laneBound      promise = "a lane keeps its limit"
	newestWins     promise = "an Update key ends on its newest payload"
	ticksOnce      promise = "each tick fires once"
	intact         promise = "Check is clean"
	keysGone       promise = "keys are gone after retention"
)

const (
	// rounding allows for dueq's times being whole milliseconds.
	rounding = time.Millisecond
	// stall is a gap between beats that shows a starved worker or Redis.
	stall = lease / 4
	// aftermath is how long clients may take to reconnect after a fault.
	aftermath = 2 * lease
	// keptFailures is how many a Status has.
	keptFailures = 10
)

type violation struct {
	promise promise
	detail  string
}

// A run is a start, with what became of it.
//
// A handler that is suspended or cut off may start late and overlap its retry, so
// its own times prove little. But it was claimed before it started, and if Redis
// accepted one of its writes, it was still the owner when it sent that.
type run struct {
	*start
	end handlerEnd
	// ownedUntil is when its last accepted write was sent, or zero.
	ownedUntil instant
}

type checker struct {
	*history
	runs   map[string]*run
	runsOf map[dueq.Ref][]*run
	finals map[dueq.Ref]*final
	found  []violation
}

// check returns the ways in which a history breaks dueq's promises.
func check(h *history) []violation {
	c := newChecker(h)
	c.checkEnds()
	c.checkCreations()
	c.checkReruns()
	c.checkFailures()
	c.checkOwners()
	c.checkStarts()
	c.checkLaneOrder()
	c.checkOverlap(queued, 1, laneBound)
	c.checkOverlap(limited, laneLimit, laneBound)
	c.checkOverlap(updated, 1, newestWins)
	c.checkUpdates()
	c.checkTicks()
	for _, problem := range h.Problems {
		c.report(intact, "%s", problem)
	}
	for _, leftover := range h.Leftovers {
		c.report(keysGone, "%s is left", leftover)
	}
	return c.found
}

func newChecker(h *history) *checker {
	c := &checker{history: h, runs: map[string]*run{}, runsOf: map[dueq.Ref][]*run{}, finals: map[dueq.Ref]*final{}}
	for i := range h.Starts {
		r := &run{start: &h.Starts[i]}
		c.runs[r.Run], c.runsOf[r.Ref] = r, append(c.runsOf[r.Ref], r)
	}
	for _, end := range h.Returns {
		c.runs[end.Run].end = end
	}
	for _, saved := range h.Checkpoints {
		c.runs[saved.Run].ownedUntil = saved.Sent
	}
	outcomeAccepted := func(r *run) {
		if r != nil {
			r.ownedUntil = max(r.ownedUntil, r.end.At)
		}
	}
	for _, e := range h.Events {
		outcomeAccepted(c.failedRun(e.Error))
	}
	for i := range h.Finals {
		f := &h.Finals[i]
		c.finals[f.Ref] = f
		outcomeAccepted(c.runs[f.Result])
		for _, failed := range f.Failures {
			outcomeAccepted(c.failedRun(failed.Error))
		}
	}
	return c
}

func (c *checker) report(p promise, format string, args ...any) {
	c.found = append(c.found, violation{p, fmt.Sprintf(format, args...)})
}

// failedRun returns the run whose handler returned an error, or nil if dueq made it.
func (c *checker) failedRun(text string) *run {
	_, name, _ := strings.Cut(text, plannedFailure)
	return c.runs[name]
}

// winner returns the run that completed a task, or nil.
func (c *checker) winner(ref dueq.Ref) *run {
	if f := c.finals[ref]; f != nil && f.State == dueq.Complete {
		if r := c.runs[f.Result]; r != nil && r.Ref == ref && r.succeeded() {
			return r
		}
	}
	return nil
}

func (r *run) succeeded() bool { return r.end.At != 0 && !r.end.Failed }

func (r *run) carries(serial int) bool {
	return slices.ContainsFunc(r.Jobs, func(j job) bool { return j.Serial == serial })
}

func (c *checker) checkEnds() {
	for _, r := range c.Registrations {
		f, winner := c.finals[r.Ref], c.winner(r.Ref)
		switch {
		case r.Outcome == 0:
		case r.Type == fleeting:
			if !slices.ContainsFunc(c.runsOf[r.Ref], (*run).succeeded) {
				c.report(ends, "%v never succeeded", r.Ref)
			}
		case r.Type == updated && f != nil && f.State == dueq.Canceled && f.Cause == dueq.CauseSuperseded:
		case winner == nil:
			c.report(ends, "no run completed %v: %+v", r.Ref, f)
		case r.Type != updated && r.Outcome != dueq.Duplicate && !winner.carries(r.Serial):
			c.report(ends, "%v completed without job %d", r.Ref, r.Serial)
		}
	}
}

func (c *checker) checkCreations() {
	created, unconfirmed := map[dueq.Ref]int{}, map[dueq.Ref]bool{}
	for _, r := range c.Registrations {
		switch r.Outcome {
		case 0:
			unconfirmed[r.Ref] = true
		case dueq.Created:
			if created[r.Ref]++; created[r.Ref] > 1 {
				c.report(createdOnce, "%v was created again", r.Ref)
			}
		}
	}
	for _, r := range c.Registrations {
		if r.Outcome == dueq.Duplicate && created[r.Ref] == 0 && !unconfirmed[r.Ref] {
			c.report(createdOnce, "%v is a duplicate of nothing", r.Ref)
		}
	}
	for ref, runs := range c.runsOf {
		if ref.Type != updated && slices.ContainsFunc(runs, func(r *run) bool { return r.IdempotencyKey != runs[0].IdempotencyKey }) {
			c.report(createdOnce, "%v ran under two idempotency keys", ref)
		}
	}
}

// checkReruns wants each attempt to run once, and a failure on record for all but the last.
func (c *checker) checkReruns() {
	uncounted := map[dueq.Ref]int{}
	for _, e := range c.Events {
		if !e.Counted {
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
		if repeats > uncounted[ref] {
			c.report(rerunExplained, "%v ran one attempt twice", ref)
		}
		if winner == nil {
			continue
		}
		for n := max(winner.Attempt-keptFailures, 1); n < winner.Attempt; n++ {
			if !slices.ContainsFunc(c.finals[ref].Failures, func(f failure) bool { return f.Attempt == n }) {
				c.report(rerunExplained, "%v ran after attempt %d, which did not fail", ref, n)
			}
		}
	}
}

// checkFailures wants each failure to be the handler's, or a whole lease lost to a fault or a stall.
func (c *checker) checkFailures() {
	troubles := c.troubles()
	for _, f := range c.Finals {
		for _, failed := range f.Failures {
			switch {
			case c.failedRun(failed.Error) != nil:
			case failed.To.add(rounding) < failed.From.add(lease):
				c.report(rerunExplained, "%v was taken back within its lease: %+v", f.Ref, failed)
			case !slices.ContainsFunc(troubles, failed.overlaps):
				c.report(rerunExplained, "%v lost its lease with no fault or stall: %+v", f.Ref, failed)
			}
		}
	}
}

func (c *checker) troubles() (spans []span) {
	for _, f := range c.Faults {
		spans = append(spans, span{f.From, f.To.add(aftermath)})
	}
	last := map[string]instant{}
	for _, b := range slices.SortedFunc(slices.Values(c.Beats), func(a, b beat) int { return cmp.Compare(a.At, b.At) }) {
		if before, ok := last[b.Worker]; ok && b.At > before.add(stall) {
			spans = append(spans, span{before, b.At.add(aftermath)})
		}
		last[b.Worker] = b.At
	}
	return spans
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

func (c *checker) checkStarts() {
	for _, s := range c.Starts {
		if due := max(s.Due, s.Tick, s.Jobs[0].NotBefore); s.At.add(rounding) < due {
			c.report(notEarly, "run %s of %v started %d µs early", s.Run, s.Ref, due-s.At)
		}
		for _, need := range s.Jobs[0].Needs {
			if w := c.winner(need); w == nil || s.At < w.end.At {
				c.report(afterNeeds, "run %s of %v started before %v was complete", s.Run, s.Ref, need)
			}
		}
	}
}

// byKey returns the runs of one type for each key, in the order of their jobs.
func (c *checker) byKey(taskType string) map[string][]*run {
	keys := map[string][]*run{}
	for _, r := range c.runs {
		if r.Type == taskType {
			keys[r.Jobs[0].Key] = append(keys[r.Jobs[0].Key], r)
		}
	}
	for _, runs := range keys {
		slices.SortFunc(runs, func(a, b *run) int { return cmp.Compare(a.Jobs[0].Serial, b.Jobs[0].Serial) })
	}
	return keys
}

func (c *checker) checkLaneOrder() {
	for key, runs := range c.byKey(queued) {
		var ahead *run
		for i, r := range runs {
			if i > 0 && runs[i-1].Ref != r.Ref {
				ahead = c.winner(runs[i-1].Ref)
			}
			if ahead != nil && r.At < ahead.end.At {
				c.report(laneOrder, "in lane %s, %v started before %v had ended", key, r.Ref, ahead.Ref)
			}
		}
	}
}

// checkOverlap wants at most limit owners at a time for each key of a type.
func (c *checker) checkOverlap(taskType string, limit int, p promise) {
	for key, runs := range c.byKey(taskType) {
		runs = slices.DeleteFunc(runs, func(r *run) bool { return r.ownedUntil == 0 })
		slices.SortFunc(runs, func(a, b *run) int { return cmp.Compare(a.At, b.At) })
		var owners []*run
		for _, r := range runs {
			owners = append(slices.DeleteFunc(owners, func(o *run) bool { return o.ownedUntil <= r.At }), r)
			if len(owners) > limit {
				c.report(p, "%d of %s %s ran at once when run %s started", len(owners), taskType, key, r.Run)
			}
		}
	}
}

func (c *checker) checkUpdates() {
	newest, unconfirmed := map[string]int{}, map[int]bool{}
	for _, r := range c.Registrations {
		if r.Outcome == 0 {
			unconfirmed[r.Serial] = true
		} else if r.Type == updated {
			newest[r.Key] = max(newest[r.Key], r.Serial)
		}
	}
	keys := c.byKey(updated)
	for key, serial := range newest {
		var last *run
		for _, r := range keys[key] {
			if r == c.winner(r.Ref) && (last == nil || r.At > last.At) {
				last = r
			}
		}
		if last == nil {
			c.report(newestWins, "key %s never completed", key)
			continue
		}
		// A try that its producer gave up on may reach Redis after a later one.
		got := last.Jobs[0].Serial
		overtaken := unconfirmed[got] && slices.ContainsFunc(c.Registrations, func(r registration) bool { return r.Serial == serial && r.Ref == last.Ref })
		if got != serial && !overtaken {
			c.report(newestWins, "key %s ended on job %d, not %d", key, got, serial)
		}
	}
}

func (c *checker) checkTicks() {
	type firing struct {
		taskType string
		tick     instant
	}
	fired := map[firing]dueq.Ref{}
	for _, s := range c.Starts {
		if s.Tick == 0 {
			continue
		}
		f := firing{s.Type, s.Tick}
		if other, ok := fired[f]; ok && other != s.Ref {
			c.report(ticksOnce, "tick %d made both %v and %v", s.Tick, other, s.Ref)
		}
		fired[f] = s.Ref
	}
	for tick := c.Ticking.From; tick < c.Ticking.To; tick = tick.add(time.Second) {
		if c.winner(fired[firing{ticked, tick}]) == nil {
			c.report(ticksOnce, "tick %d has no complete task", tick)
		}
	}
}
