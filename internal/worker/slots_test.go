package worker

import (
	"slices"
	"testing"

	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/store"
)

func TestReserve(t *testing.T) {
	const me, other, third = 0, 1, 2
	asking := slotRequest{partition: me, expectsTasks: true, limit: store.MaxClaim}
	fast := slotRequest{partition: me, expectsTasks: true, isFast: true, limit: store.MaxClaim}
	passing := slotRequest{partition: me, limit: store.MaxClaim}

	for name, c := range map[string]struct {
		slots   slots
		calling []int
		request slotRequest
		want    load
		turns   []int
	}{
		"a lone partition gets every free slot": {
			slots: slots{capacity: load{10, 10}, running: load{3, 0}}, request: asking, want: load{7, 7},
		},
		"slots that another call has reserved are not free": {
			slots: slots{capacity: load{10, 10}, reserved: load{6, 6}}, request: asking, want: load{4, 4},
		},
		"a call claims no more than its limit": {
			slots: slots{capacity: load{1000, 1000}}, request: asking, want: load{store.MaxClaim, store.MaxClaim},
		},
		"waiting partitions share equally, rounded up": {
			slots: slots{capacity: load{10, 10}, turns: []int{me, other, third}}, request: asking, want: load{4, 4}, turns: []int{other, third},
		},
		"with fast handlers a partition takes a batch share": {
			slots: slots{capacity: load{60, 60}, turns: []int{me, other, third}}, request: fast,
			want: load{store.BatchShare, store.BatchShare}, turns: []int{other, third},
		},
		"partitions with the same type do not share, but take turns": {
			slots: slots{capacity: load{10, 10}, turns: []int{me, other, third}, latestTypes: []string{"a", "a", "b"}}, request: asking,
			want: load{5, 5}, turns: []int{other, third},
		},
		"with fast handlers it waits for the slots of a larger batch": {
			slots: slots{capacity: load{10, 10}, running: load{7, 0}, batches: []int{0, 7, 0}}, request: fast, turns: []int{me},
		},
		"a batch share is no more than is free": {
			slots: slots{capacity: load{10, 10}, turns: []int{me, other}}, request: fast, want: load{10, 10}, turns: []int{other},
		},
		"a newcomer waits for its turn": {
			slots: slots{capacity: load{10, 10}, turns: []int{other}}, request: asking, turns: []int{other, me},
		},
		"a partition that waits for Redis is passed, and keeps its place and share": {
			slots: slots{capacity: load{10, 10}, turns: []int{other}}, calling: []int{other}, request: asking, want: load{5, 5}, turns: []int{other},
		},
		"without a free slot it waits": {
			slots: slots{capacity: load{2, 2}, running: load{2, 0}}, request: asking, turns: []int{me},
		},
		"a partition that expects no task takes slots that nobody waits for": {
			slots: slots{capacity: load{10, 10}}, request: passing, want: load{10, 10},
		},
		"a partition that expects no task does not wait for a turn": {
			slots: slots{capacity: load{10, 10}, turns: []int{other}}, request: passing, turns: []int{other},
		},
		"retries have their own limit": {
			slots: slots{capacity: load{10, 3}, running: load{1, 1}}, request: asking, want: load{9, 2},
		},
		"as many abandoned handlers as slots are replaced": {
			slots: slots{capacity: load{4, 4}, abandoned: 4}, request: asking, want: load{4, 4},
		},
		"each further abandoned handler takes a slot away": {
			slots: slots{capacity: load{4, 4}, abandoned: 7}, request: asking, want: load{1, 1},
		},
		"a stalled worker claims nothing": {
			slots: slots{capacity: load{4, 4}, abandoned: 8}, request: asking, turns: []int{me},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := c.slots
			s.calling, s.urgencies = make([]bool, 3), newUrgencies(3)
			if s.batches == nil {
				s.batches = make([]int, 3)
			}
			if s.latestTypes == nil {
				s.latestTypes = make([]string, 3)
			}
			for _, partition := range c.calling {
				s.setCalling(partition, true)
			}
			expect.Equal(t, "the share", s.reserve(c.request), c.want)
			expect.Equal(t, "the reserved slots", s.reserved, c.slots.reserved.plus(c.want))
			if !slices.Equal(s.turns, c.turns) {
				t.Errorf("the turns are %v, want %v", s.turns, c.turns)
			}
		})
	}
}

func TestOccupy(t *testing.T) {
	for name, c := range map[string]struct {
		running  load
		attempts int
		want     load
	}{
		"a first attempt":                         {running: load{1, 1}, attempts: 1, want: load{2, 1}},
		"a retry":                                 {running: load{1, 0}, attempts: 2, want: load{2, 1}},
		"a retry when their slots are full":       {running: load{1, 1}, attempts: 2, want: load{1, 1}},
		"a first attempt when all slots are full": {running: load{2, 0}, attempts: 1, want: load{2, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSlots(1, load{2, 1})
			s.running = c.running
			task := &store.Task{Record: &store.Record{Attempts: c.attempts}}
			expect.Equal(t, "whether it has a slot", s.occupy(task), c.want != c.running)
			expect.Equal(t, "the running tasks", s.running, c.want)
		})
	}
}
