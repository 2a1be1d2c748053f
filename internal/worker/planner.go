package worker

import (
	"errors"
	"time"

	"github.com/dueq/dueq/internal/outcome"
	"github.com/dueq/dueq/internal/store"
)

// summonsPatience is how long a poller that has been summoned waits for slots which other partitions' calls have reserved.
// After that it calls without a slot, and so passes the work on to another worker.
const summonsPatience = 10 * time.Millisecond

// never is later than any other time.
var never = time.Unix(1<<40, 0)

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
	nextPoll time.Time
	// summonedAt is when other workers rely on a call, even one without a slot. It is zero if they do not.
	summonedAt time.Time
	// keepsAlarm is set if a peek has found tasks that no worker attends to.
	keepsAlarm bool
	// unresponsive is set from a slow or failed call until the next answer.
	unresponsive bool
	// reserved are the slots of the call in flight.
	reserved load
	// looksAtTasks is set if the call in flight will find out how urgent the partition's tasks are.
	looksAtTasks bool
	// noticed is the highest urgency that notices have told of since that call began, which may have missed those tasks.
	noticed store.Urgency
	// claimUnanswered is set while Redis may have given this worker tasks that it does not know of.
	claimUnanswered bool
}

func newPlanner(partitions int, capacity load, now time.Time) *planner {
	p := &planner{slots: newSlots(partitions, capacity), partitions: make([]partitionState, partitions)}
	for partition := range partitions {
		// Until a partition has answered, no slot goes to a task that it might outrank.
		p.summon(partition, now, store.MaxUrgency)
	}
	return p
}

// A plan is what a poller does next.
type plan struct {
	action action
	// wait is for actionWait. A wakeup ends it early.
	wait time.Duration
	// The other fields are for actionCall.
	outcomes   []store.Outcome
	claim      load
	minUrgency store.Urgency
	fastTypes  store.Names
	duty       store.Duty
	// isLeaving is set if the worker must not be summoned again.
	isLeaving bool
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
		if wait := p.idleTime(state, now); wait > 0 {
			return plan{action: actionWait, wait: wait}
		}
	}

	p.slots.setCalling(partition, true)
	state.nextPoll, state.claimUnanswered = never, state.reserved.tasks > 0
	duty := state.takeDuty(now)
	state.looksAtTasks, state.noticed = state.reserved.tasks > 0 || duty != store.OffDuty, 0
	p.offerSlots()
	return plan{
		action: actionCall, outcomes: batch.outcomes, claim: state.reserved, minUrgency: p.slots.urgencies.highestBeside(partition),
		fastTypes: state.fastTypes.names(), duty: duty, isLeaving: p.stopping,
	}
}

// takeDuty returns the duty of a call that begins now, and notes that it is done.
func (s *partitionState) takeDuty(now time.Time) store.Duty {
	duty := store.OffDuty
	if !s.summonedAt.IsZero() && !now.Before(s.summonedAt) {
		duty, s.summonedAt = store.OnDuty, time.Time{}
	}
	if s.keepsAlarm {
		duty, s.keepsAlarm = store.KeepsAlarm, false
	}
	return duty
}

// idleTime returns how long a poller can sleep if it has nothing to store and no slot to claim for.
func (p *planner) idleTime(s *partitionState, now time.Time) time.Duration {
	wait := store.Forever
	if !s.summonedAt.IsZero() {
		wait = s.summonedAt.Sub(now)
		if wait <= 0 && !p.stopping && !p.slots.areFull() {
			wait += summonsPatience
		}
	}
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
	state.unresponsive, state.claimUnanswered = false, false
	stored = state.outcomes.removeBatch(len(answer.States), stored)
	if state.looksAtTasks {
		p.slots.urgencies.set(partition, max(answer.Urgency, state.noticed))
	}
	p.endCall(partition, len(answer.Claimed))
	switch answer.NextTask {
	case 0:
		p.expect(partition, now, 0)
	case store.Forever:
	default:
		p.summon(partition, now.Add(answer.NextTask), 0)
	}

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
	p.endCall(partition, 0)
	p.summon(partition, now, 0)
	p.expireReservation(partition)
}

// callRejected follows callFailed if the error is no outage, so that the call has claimed nothing.
// sent is the number of its outcomes. See outcomeQueue.rejectBatch for the rest.
func (p *planner) callRejected(partition, sent int, r rejection) (givenUp *pendingOutcome) {
	state := &p.partitions[partition]
	state.claimUnanswered = false
	return state.outcomes.rejectBatch(sent, r)
}

func (p *planner) endCall(partition, claimed int) {
	if state := &p.partitions[partition]; claimed < state.reserved.tasks {
		// The backlog is gone, and the next one may be of slower work.
		state.fastTypes.clear()
	}
	p.unreserve(partition)
}

// expireReservation gives the slots of a slow call to other partitions.
// If that call then claims more tasks than there is room for, the rest are handed back.
func (p *planner) expireReservation(partition int) {
	p.partitions[partition].unresponsive = true
	p.slots.urgencies.set(partition, 0)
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

// expect notes that a partition may have due tasks from a time on. If their urgency is known, that time is now.
func (p *planner) expect(partition int, at time.Time, urgency store.Urgency) {
	state := &p.partitions[partition]
	state.noticed = max(state.noticed, urgency)
	// Less urgent partitions must not wait for one that does not answer.
	isMoreUrgent := urgency > p.slots.urgencies.of[partition] && !state.unresponsive
	if isMoreUrgent {
		p.slots.urgencies.set(partition, urgency)
	}
	if at.Before(state.nextPoll) {
		state.nextPoll = at
	} else if !isMoreUrgent {
		return
	}
	p.wake(partition)
}

// summon is expect for a call that other workers rely on.
func (p *planner) summon(partition int, at time.Time, urgency store.Urgency) {
	if state := &p.partitions[partition]; state.summonedAt.IsZero() || at.Before(state.summonedAt) {
		state.summonedAt = at
		p.wake(partition)
	}
	p.expect(partition, at, urgency)
}

// peeked takes what a peek has found in a partition.
func (p *planner) peeked(partition int, seen store.Sighting, now time.Time) {
	if seen.UnattendedTimer {
		p.summon(partition, now, 0)
	}
	if seen.UnattendedTasks {
		p.partitions[partition].keepsAlarm = true
	}
	if seen.UnattendedTasks || !seen.Idle {
		p.expect(partition, now, seen.Urgency)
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
		p.expect(partition, time.Time{}, 0)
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
