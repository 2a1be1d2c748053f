package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq"
)

// A promise is a guarantee of dueq that the checker verifies in a history.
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
	laneRate       promise = "a lane keeps its rate"
	mergesOwn      promise = "a merged task has only its key's payloads, each once"
	newestWins     promise = "an Update key ends on its newest payload"
	ticksOnce      promise = "each tick fires once"
	intact         promise = "Check is clean"
	keysGone       promise = "keys are gone after retention"
	oneEffect      promise = "a committed row has one effect"
	rollbackIsVoid promise = "a row has no effect unless it has committed"
	commitOrder    promise = "rows keep the order of their transactions"
	flushWaits     promise = "Flush returns once the rows are in Redis"
	bookedOnce     promise = "Once books each task once"
	outboxEmpties  promise = "the outbox empties"

	stepsOnce       promise = "a step that has returned its value never runs again"
	sameValue       promise = "a step has one value"
	sameAnswer      promise = "a wait gives the same answer in every later attempt"
	answersMeet     promise = "a wait is met by an answer that is in time, and by nothing else"
	waitIsFree      promise = "a wait spends no attempt"
	firstAnswerWins promise = "the first answer wins"
	oneFollowUp     promise = "each Failed ending has one follow-up, and no other ending has one"
	shippedOrUndone promise = "an order is shipped or undone, never both"
	childrenOnce    promise = "a fan-out's children are registered once"
	afterChildren   promise = "a parent goes on after its children, with their results"
	editsHold       promise = "later attempts see a confirmed edit"

	withinQuota  promise = "no quota is exceeded"
	sharesReturn promise = "no quota leaks"
	groupsGoOn   promise = "every group goes on"
	pauseHolds   promise = "a paused group starts nothing"
)

const (
	// rounding allows for dueq's times being whole milliseconds.
	rounding = time.Millisecond
	// stall is the gap between two pings from which a worker or Redis counts as starved.
	stall = lease / 4
	// aftermath is how long clients may take to reconnect after a fault.
	aftermath = 2 * lease
	// keptFailures is how many failures a Status keeps.
	keptFailures = 10
)

type violation struct {
	promise promise
	detail  string
	// tasks are those that the detail names.
	tasks []dueq.Ref
}

// A run is one call of a handler, with what became of it.
//
// A handler that is suspended or cut off may start late and overlap its retry, so its own times prove
// little. But the task was claimed before the handler started, and if Redis accepted one of the
// handler's writes, the handler still owned the task when it sent that write.
type run struct {
	*start
	end handlerEnd
	// ownedUntil is when the run's last accepted write was sent, or zero.
	ownedUntil instant
	// stored is when the worker learned that the run's outcome was stored, or zero.
	stored instant
}

type checker struct {
	*history
	runs   map[string]*run
	runsOf map[dueq.Ref][]*run
	finals map[dueq.Ref]*final
	// peers has the finals of each lane and Update key.
	peers map[peerGroup][]*final
	// undone has the runs that a failover may have undone. They are not in runs or runsOf.
	undone map[dueq.Ref][]*run
	// dependants has the registrations of each task that has dependencies.
	dependants map[dueq.Ref][]registration
	// updatesOf has the indexes in Registrations of each Update key's tries.
	updatesOf map[string][]int
	// listingsOf has the calls in which each fan-out listed its children.
	listingsOf map[dueq.Ref][]stepCall
	// allRuns also has the runs that are undone.
	allRuns map[string]*run
	waitsOf map[dueq.Ref][]waitReturn
	// resolutionsOf has the resolutions of each answer.
	resolutionsOf map[dueq.Ref][]resolution
	// pauses has the timelines that paused has needed so far.
	pauses map[pauseKey]timeline
	found  []violation
	losses map[loss]int
}

// check returns the ways in which a history breaks dueq's promises, and what
// its failovers have cost.
func check(h history) ([]violation, map[loss]int) {
	c := newChecker(&h)
	c.undoRuns()
	c.undoRegistrations()
	c.findOwnership()
	c.checkEnds()
	c.checkCreations()
	c.checkReruns()
	disruptions := c.disruptions()
	c.checkFailures(disruptions)
	c.checkFleetingReruns(disruptions)
	c.checkOwners()
	c.checkStarts()
	c.checkLaneOrder()
	c.checkOverlap(queued, 1, laneBound)
	c.checkOverlap(limited, laneLimit, laneBound)
	c.checkOverlap(ousting, 1, laneBound)
	c.checkOverlap(yielding, 1, laneBound)
	c.checkRates()
	c.checkMerges()
	c.checkOverlap(updated, 1, newestWins)
	c.checkUpdates()
	c.checkTicks()
	c.checkOutbox()
	c.checkOrders(c.checkSteps())
	c.checkWaits()
	c.checkResolutions()
	c.checkAnswers()
	c.checkFollowUps()
	c.checkChildren()
	c.checkFanIns()
	c.checkEdits()
	claims := c.tenantClaims()
	c.checkQuotas(claims)
	c.checkLeaks()
	c.checkTurns(claims)
	c.checkPauses(claims)
	for _, problem := range h.Problems {
		c.report(intact, "%s", problem)
	}
	for _, leftover := range h.Leftovers {
		c.report(keysGone, "%s is left", leftover)
	}
	return c.found, c.losses
}

func newChecker(h *history) *checker {
	c := &checker{
		history: h, runs: make(map[string]*run, len(h.Starts)), runsOf: make(map[dueq.Ref][]*run, len(h.Starts)),
		finals: make(map[dueq.Ref]*final, len(h.Finals)), undone: map[dueq.Ref][]*run{}, losses: map[loss]int{},
		dependants: map[dueq.Ref][]registration{}, peers: map[peerGroup][]*final{},
		updatesOf: map[string][]int{}, listingsOf: map[dueq.Ref][]stepCall{},
		waitsOf: map[dueq.Ref][]waitReturn{}, resolutionsOf: map[dueq.Ref][]resolution{}, pauses: map[pauseKey]timeline{},
	}
	for i := range h.Starts {
		r := &run{start: &h.Starts[i]}
		c.runs[r.Run], c.runsOf[r.Ref] = r, append(c.runsOf[r.Ref], r)
	}
	for _, end := range h.Returns {
		c.runs[end.Run].end = end
	}
	for i, r := range h.Registrations {
		if len(r.Needs) > 0 {
			c.dependants[r.Ref] = append(c.dependants[r.Ref], r)
		}
		if r.Type == updated {
			c.updatesOf[r.ShardKey] = append(c.updatesOf[r.ShardKey], i)
		}
	}
	for i := range h.Finals {
		f := &h.Finals[i]
		c.finals[f.Ref], c.peers[f.group()] = f, append(c.peers[f.group()], f)
	}
	c.allRuns = maps.Clone(c.runs)
	for _, w := range h.Steps.WaitReturns {
		ref := c.runs[w.Run].Ref
		c.waitsOf[ref] = append(c.waitsOf[ref], w)
	}
	for _, call := range h.Steps.StepCalls {
		if ref := c.runs[call.Run].Ref; call.Name == childrenWait {
			c.listingsOf[ref] = append(c.listingsOf[ref], call)
		}
	}
	for _, r := range h.Steps.Resolutions {
		c.resolutionsOf[r.Ref] = append(c.resolutionsOf[r.Ref], r)
	}
	return c
}

// findOwnership sets each run's ownedUntil.
func (c *checker) findOwnership() {
	for _, saved := range c.Checkpoints {
		if r := c.runs[saved.Run]; r != nil && !c.inDoubt(r.Ref, saved.During) {
			r.ownedUntil = saved.During.From
		}
	}
	outcomeAccepted := func(r *run) {
		if r != nil {
			r.ownedUntil = max(r.ownedUntil, r.end.At)
		}
	}
	for _, e := range c.Events {
		outcomeAccepted(c.failedRun(e.Error))
	}
	for _, f := range c.Finals {
		// An answer's result names the run that resolved it, which need not own its own task.
		if f.Type != answer {
			outcomeAccepted(c.runs[f.Result])
		}
		for _, failed := range f.Failures {
			outcomeAccepted(c.failedRun(failed.Error))
		}
	}
}

func (c *checker) report(p promise, format string, args ...any) {
	v := violation{promise: p, detail: fmt.Sprintf(format, args...)}
	for _, arg := range args {
		if ref, ok := arg.(dueq.Ref); ok {
			v.tasks = append(v.tasks, ref)
		}
	}
	c.found = append(c.found, v)
}

// failedRun returns the run whose handler returned an error with this text, or nil if the error came from dueq.
func (c *checker) failedRun(text string) *run {
	_, name, _ := strings.Cut(text, plannedFailure)
	name, _, _ = strings.Cut(name, ":")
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
	blocked := map[dueq.Ref]bool{}
	defer func() { c.losses[strandedDependants] = len(blocked) }()
	for _, r := range c.Registrations {
		f, winner := c.finals[r.Ref], c.winner(r.Ref)
		switch {
		case r.Outcome == 0:
		case r.Type == fleeting:
			if !c.everSucceeded(r.Ref) {
				c.report(ends, "%v never succeeded", r.Ref)
			}
		case f != nil && (c.droppedForPeer(f) || c.endedAsOrdered(f) || c.listLost(f)):
		case f != nil && f.State == dueq.Blocked && (c.stranded(r.Ref) || c.strandedInWait(f)):
			blocked[r.Ref] = true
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

func (c *checker) checkStarts() {
	for _, s := range c.Starts {
		if due := max(s.Due, s.Tick, s.Jobs[0].NotBefore); s.At.add(rounding) < due {
			c.report(notEarly, "run %s of %v started %d µs early", s.Run, s.Ref, due-s.At)
		}
		for _, need := range s.Jobs[0].Needs {
			if !c.startedAfter(s, need) {
				c.report(afterNeeds, "run %s of %v started before %v was complete", s.Run, s.Ref, need)
			}
		}
	}
}

// startedAfter reports whether a run started after a task that it needs was complete.
func (c *checker) startedAfter(s start, need dueq.Ref) bool {
	w := c.winner(need)
	return w != nil && w.end.At <= s.At || c.releasedByUndoneRun(s, need)
}

func (c *checker) checkTicks() {
	type firing struct {
		taskType string
		tick     instant
	}
	fired := map[firing]dueq.Ref{}
	for _, s := range c.runs {
		if s.Tick == 0 {
			continue
		}
		f := firing{s.Type, s.Tick}
		if other, ok := fired[f]; ok && other != s.Ref && !c.firedAgain(s.Tick) {
			c.report(ticksOnce, "tick %d made both %v and %v", s.Tick, other, s.Ref)
		}
		fired[f] = s.Ref
	}
	for tick := c.Ticking.From; tick < c.Ticking.To; tick = tick.add(time.Second) {
		if c.winner(fired[firing{ticked, tick}]) == nil && !c.tickLost(tick) {
			c.report(ticksOnce, "tick %d has no complete task", tick)
		}
	}
}
