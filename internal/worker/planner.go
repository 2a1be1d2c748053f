package worker

import (
	"errors"
	"time"

	"github.com/dueq/dueq/internal/outcome"
	"github.com/dueq/dueq/internal/store"
)

// maxSilence is the longest that a poller goes without a call. After that it calls even
// if it has no slot and no outcome, because the answer says when the next timer is due.
const maxSilence = store.PollInterval + store.PollInterval/12

var errHandedBack = errors.New("handed back before it started")

// A planner makes a runner's decisions: when each poller calls Redis, with which outcomes, and for
// how many slots. It is a pure state machine. The caller passes in the time and Redis's answers, and
// then asks takeWakeups which pollers to wake. A sharedState owns it and guards it.
type planner struct {
	slots      slots
	partitions []partitionState
	stopping   bool
	wakeups    []int
}

// partitionState is what a planner knows of one partition.
type partitionState struct {
	outcomes  outcomeQueue
	fastTypes fastTypes
	// nextPoll is when the partition may have a due task.
	nextPoll   time.Time
	lastAnswer time.Time
	// reserved are the slots of the call in flight.
	reserved load
	// claimUnanswered is set while Redis may have given this worker tasks that it does not know of.
	claimUnanswered bool
}

func newPlanner(partitions int, capacity load) *planner {
	return &planner{slots: newSlots(partitions, capacity), partitions: make([]partitionState, partitions)}
}

// A plan is what a poller does next.
type plan struct {
	action action
	// wait is for actionWait. A wakeup ends it early.
	wait time.Duration
	// The other fields are for actionCall.
	outcomes  []store.Outcome
	claim     load
	fastTypes store.Names
}

type action int

const (
	actionCall action = iota
	actionWait
	actionExit
)

// plan decides what a partition's poller does now. After actionCall, the poller
// must report the call's end to callAnswered or callFailed.
func (p *planner) plan(partition int, now time.Time) plan {
	state := &p.partitions[partition]
	if p.drained() && state.outcomes.len() == 0 {
		return plan{action: actionExit}
	}
	p.slots.setCalling(partition, false)

	batch := state.outcomes.nextBatch(now)
	expectsTasks := !now.Before(state.nextPoll)
	// A call with outcomes may as well claim, even if no task is expected.
	if !p.stopping && !batch.isResend && (expectsTasks || len(batch.outcomes) > 0) {
		request := slotRequest{partition: partition, expectsTasks: expectsTasks, hasFastTypes: !state.fastTypes.isEmpty(), limit: store.MaxClaim}
		if batch.hasMore {
			// Redis counts a task as running until its outcome arrives, so replace only those in this call.
			request.limit = len(batch.outcomes)
		}
		state.reserved = p.slots.reserve(request)
	}
	if len(batch.outcomes) == 0 && state.reserved.tasks == 0 {
		if wait := state.idleTime(now); wait > 0 {
			return plan{action: actionWait, wait: wait}
		}
	}

	p.slots.setCalling(partition, true)
	state.nextPoll, state.claimUnanswered = now.Add(store.PollInterval), state.reserved.tasks > 0
	p.offerSlots()
	return plan{action: actionCall, outcomes: batch.outcomes, claim: state.reserved, fastTypes: state.fastTypes.names()}
}

// idleTime returns how long a poller can sleep if it has nothing to store and no slot to claim for.
func (s *partitionState) idleTime(now time.Time) time.Duration {
	wait := s.lastAnswer.Add(maxSilence).Sub(now)
	if now.Before(s.nextPoll) {
		wait = min(wait, s.nextPoll.Sub(now))
	}
	if at, found := s.outcomes.nextResend(); found {
		wait = min(wait, at.Sub(now))
	}
	return wait
}

// callAnswered takes Redis's answer to a call, and appends the outcomes that it has stored to stored.
// It also returns the claimed tasks that have a slot, and hands back the others.
// If the answer is late, so that the lease may not last, it hands back all of them.
func (p *planner) callAnswered(
	partition int, answer *store.ExchangeResult, late bool, now time.Time, stored []pendingOutcome,
) (_ []pendingOutcome, start []store.Task) {
	state := &p.partitions[partition]
	state.lastAnswer, state.claimUnanswered = now, false
	stored = state.outcomes.removeBatch(len(answer.States), stored)
	p.endCall(partition, len(answer.Claimed), now.Add(answer.NextTask))

	claimed, n := answer.Claimed, 0
	for !p.stopping && !late && n < len(claimed) && p.slots.occupy(&claimed[n]) {
		n++
	}
	for i := n; i < len(claimed); i++ {
		state.outcomes.add(pendingOutcome{Outcome: outcome.HandBack(&claimed[i], errHandedBack)})
	}
	p.slots.setCalling(partition, false)
	p.offerSlots()
	return stored, claimed[:n]
}

// callFailed ends a call that got an error. The partition still counts as calling,
// so that the others do not wait for its turn while its poller pauses.
func (p *planner) callFailed(partition int, now time.Time) {
	p.endCall(partition, 0, now)
	p.offerSlots()
}

// callRejected follows callFailed if the error is no outage, so that the call has claimed nothing.
// sent is the number of its outcomes. See outcomeQueue.rejectBatch for the rest.
func (p *planner) callRejected(partition, sent int, r rejection) (givenUp *pendingOutcome) {
	state := &p.partitions[partition]
	state.claimUnanswered = false
	return state.outcomes.rejectBatch(sent, r)
}

func (p *planner) endCall(partition, claimed int, nextPoll time.Time) {
	if state := &p.partitions[partition]; claimed < state.reserved.tasks {
		// The backlog is gone, and the next one may be of slower work.
		state.fastTypes.clear()
	}
	p.unreserve(partition)
	p.pollAt(partition, nextPoll)
}

// expireReservation gives the slots of a slow call to other partitions.
// If that call then claims more tasks than there is room for, the rest are handed back.
func (p *planner) expireReservation(partition int) {
	p.unreserve(partition)
	p.offerSlots()
}

func (p *planner) unreserve(partition int) {
	state := &p.partitions[partition]
	p.slots.unreserve(state.reserved)
	state.reserved = load{}
}

// finish frees the slot of a handler that has returned or is abandoned, and queues its outcome.
func (p *planner) finish(o pendingOutcome, abandoned bool) {
	partition := o.Task.Partition
	state := &p.partitions[partition]
	state.outcomes.add(o)
	state.fastTypes.record(o.Task.Type, o.Ran)
	p.wake(partition)
	p.slots.vacate(o.Task, abandoned)
	p.offerSlots()
	p.wakeAllIfDrained()
}

// reclaimAbandoned notes that an abandoned handler has returned after all.
func (p *planner) reclaimAbandoned() {
	p.slots.abandoned--
	p.offerSlots()
}

// pollAt brings a partition's next poll forward to a time.
func (p *planner) pollAt(partition int, at time.Time) {
	if state := &p.partitions[partition]; at.Before(state.nextPoll) {
		state.nextPoll = at
		p.wake(partition)
	}
}

// stop ends all claiming.
func (p *planner) stop() {
	p.stopping = true
	p.wakeAllIfDrained()
}

// drained reports whether the runner is stopping and has no handler left.
func (p *planner) drained() bool { return p.stopping && p.slots.running.tasks == 0 }

// unanswered counts the outcomes that are not stored, and the calls that may have claimed tasks.
func (p *planner) unanswered() (outcomes, claims int) {
	for i := range p.partitions {
		outcomes += p.partitions[i].outcomes.len()
		if p.partitions[i].claimUnanswered {
			claims++
		}
	}
	return outcomes, claims
}

// offerSlots wakes the pollers that can use a slot which is free now.
func (p *planner) offerSlots() {
	for _, partition := range p.slots.takeRetryWaiters() {
		p.pollAt(partition, time.Time{})
	}
	if partition, found := p.slots.nextInTurn(); found && p.slots.free().tasks > 0 {
		p.wake(partition)
	}
}

func (p *planner) wakeAllIfDrained() {
	if p.drained() {
		for partition := range p.partitions {
			p.wake(partition)
		}
	}
}

func (p *planner) wake(partition int) { p.wakeups = append(p.wakeups, partition) }

// takeWakeups returns the partitions whose pollers must plan again, some perhaps twice.
// The result is valid until the planner's next call.
func (p *planner) takeWakeups() []int {
	wakeups := p.wakeups
	p.wakeups = p.wakeups[:0]
	return wakeups
}
