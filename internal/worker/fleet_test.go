package worker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/store"
)

const low, normal, high store.Urgency = 1, 3, 5

// answerWith ends a partition's call, which has claimed nothing and has left tasks of some urgency.
func (s *simulation) answerWith(partition int, left store.Urgency) {
	delete(s.inFlight, partition)
	s.callAnswered(partition, &store.ExchangeResult{Urgency: left}, false, s.now, nil)
}

func TestTheDutyOfACall(t *testing.T) {
	const soon = 300 * time.Millisecond
	idle := func(s *simulation) { s.claim(0, 0, store.Forever) }
	full := func(s *simulation) { s.claim(0, 2, 0) }
	summon := func(s *simulation) { s.summon(0, s.now, 0) }
	after := func(d time.Duration) func(*simulation) { return func(s *simulation) { s.now = s.now.Add(d) } }
	peek := func(seen store.Sighting) func(*simulation) { return func(s *simulation) { s.peeked(0, seen, s.now) } }
	reserveAll := func(s *simulation) { s.poll(1) }
	keepAlarm := func(s *simulation) { s.claim(0, 0, soon) }
	type steps []func(*simulation)

	for name, c := range map[string]struct {
		before steps
		want   string // of partition 0
	}{
		"a summons":                          {steps{idle, summon}, `claim 2 with the duty "d"`},
		"a full worker passes a summons on":  {steps{full, summon}, `claim 0 with the duty "d"`},
		"a summons waits for reserved slots": {steps{idle, reserveAll, summon}, fmt.Sprint("wait ", summonsPatience)},
		"but not for long":                   {steps{idle, reserveAll, summon, after(summonsPatience)}, `claim 0 with the duty "d"`},
		"an alarm outlasts an earlier call": {
			steps{keepAlarm, func(s *simulation) { s.expect(0, s.now, 0) }, full, after(soon)}, `claim 0 with the duty "d"`,
		},
		"an alarm outlasts a summons":          {steps{keepAlarm, summon, idle, after(soon)}, `claim 2 with the duty "d"`},
		"a peek that finds nothing":            {steps{idle, peek(store.Sighting{Idle: true})}, "sleep"},
		"a worker that is in no idle list":     {steps{idle, peek(store.Sighting{})}, `claim 2 with the duty ""`},
		"unattended tasks":                     {steps{idle, peek(store.Sighting{Idle: true, UnattendedTasks: true})}, `claim 2 with the duty "a"`},
		"a full worker leaves those to others": {steps{full, peek(store.Sighting{UnattendedTasks: true})}, "sleep"},
		"a timer needs no slot":                {steps{full, peek(store.Sighting{UnattendedTimer: true})}, `claim 0 with the duty "d"`},
		"a failed call is repeated without a slot": {
			steps{full, summon, func(s *simulation) { s.poll(0); s.callFailed(0, s.now) }}, `claim 0 with the duty "d"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(2, load{2, 2})
			for _, step := range c.before {
				step(s)
			}
			next := s.poll(0)
			got := describe(next)
			if next.action == actionCall {
				got = fmt.Sprintf("claim %d with the duty %q", next.claim.tasks, next.duty)
			}
			expect.Equal(t, "the plan", got, c.want)
		})
	}
}

func TestPriorityAcrossPartitions(t *testing.T) {
	const me, other = 0, 1
	callWithOneSlot := func(s *simulation) {
		s.slots.capacity.tasks = 1
		s.poll(other)
		s.slots.capacity.tasks = 4
	}
	for name, c := range map[string]struct {
		mine, others store.Urgency
		before       func(*simulation)
		slots        int
		minUrgency   store.Urgency
	}{
		"the more urgent partition claims down to the other's priority": {high, low, func(*simulation) {}, 4, low},
		"the less urgent one waits":                                     {low, high, func(*simulation) {}, 0, 0},
		"also while the other's call is in flight":                      {low, high, callWithOneSlot, 0, 0},
		"an unknown one claims only what is as urgent":                  {0, high, func(*simulation) {}, 4, high},
		"once the other's urgent tasks are gone": {low, high, func(s *simulation) {
			s.poll(other)
			s.answerWith(other, low)
		}, 4, low},
		"a notice during a call outlasts its answer": {normal, normal, func(s *simulation) {
			s.poll(other)
			s.expect(other, s.now, high)
			s.answerWith(other, normal)
		}, 0, 0},
		"a poller that is held up after its answer holds up no other": {low, high, func(s *simulation) {
			s.poll(other)
			s.answerWith(other, high)
			s.expireReservation(other)
			s.expect(other, s.now, high)
		}, 4, 0},
		"a partition that does not answer holds up no other": {low, high, func(s *simulation) {
			s.poll(other)
			s.expireReservation(other)
			s.expect(other, s.now, high)
		}, 4, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(2, load{4, 4})
			s.expect(me, s.now, c.mine)
			s.expect(other, s.now, c.others)
			c.before(s)
			next := s.poll(me)
			expect.Equal(t, "the slots", next.claim.tasks, c.slots)
			expect.Equal(t, "the least urgency", next.minUrgency, c.minUrgency)
		})
	}
}

// Here every partition has a backlog, a poller plans only when it is woken, and time stands still.
func TestNoWakeupIsLostWhileUrgenciesChange(t *testing.T) {
	const partitions, capacity, steps = 4, 3, 2000
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, awake := newSimulation(partitions, load{capacity, capacity}), slices.Repeat([]bool{true}, partitions)
		for step := range steps {
			partition, urgency := random.IntN(partitions), store.Urgency(random.IntN(int(store.MaxUrgency)+1))
			switch event := random.IntN(8); {
			case event == 0:
				s.finishFirst(min(len(s.running), 1), time.Duration(random.IntN(2))*time.Second)
			case event == 1:
				s.expect(partition, s.now, urgency)
			case isCalling(s, partition):
				s.answer(partition, 0, false, slices.Repeat([]int{1}, random.IntN(s.inFlight[partition].claim.tasks+1))...)
				s.slots.urgencies.set(partition, urgency)
				s.offerSlots()
				awake[partition] = true
			case awake[partition]:
				awake[partition] = false
				s.poll(partition)
			}
			for _, partition := range s.takeWakeups() {
				awake[partition] = true
			}
			if len(s.running) < capacity && len(s.inFlight) == 0 && !slices.Contains(awake, true) {
				t.Fatalf("seed %d, step %d: a slot is free, and every poller sleeps", seed, step)
			}
		}
	}
}
