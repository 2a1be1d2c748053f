package dueq

import (
	"slices"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// A load is a number of tasks, and how many of them are retries.
type load struct{ tasks, retries int }

func loadOf(t *store.Task) load {
	if t.Attempts > 1 {
		return load{1, 1}
	}
	return load{1, 0}
}

func (l load) plus(other load) load  { return load{l.tasks + other.tasks, l.retries + other.retries} }
func (l load) minus(other load) load { return load{l.tasks - other.tasks, l.retries - other.retries} }

// slots shares a worker's slots among its pumps. Those that may have due tasks
// take turns, so that a backlog in one partition starves no other.
type slots struct {
	size, retrySize int
	running         load
	promised        load // to calls in flight
	abandoned       int

	line []*pump
	// wantRetries are pumps that were last told to claim no retries.
	wantRetries []*pump
}

func (s *slots) free() load {
	free := load{s.size, s.retrySize}.minus(s.running).minus(s.promised)
	// Abandoned handlers still hold memory and connections, so each slot is replaced only once.
	free.tasks = max(free.tasks-max(s.abandoned-s.size, 0), 0)
	return free
}

// stalled reports whether abandoned handlers fill every slot, so that nothing can be claimed.
func (s *slots) stalled() bool { return s.abandoned >= 2*s.size }

// next returns the pump whose turn it is. One that waits for Redis keeps its
// place in the line, but holds nobody up.
func (s *slots) next() *pump {
	for _, p := range s.line {
		if !p.calling {
			return p
		}
	}
	return nil
}

// promise returns the slots for which a pump may claim now, at most limit. If
// the pump expects due tasks and gets none, it is woken in its turn.
func (s *slots) promise(p *pump, expects bool, limit int) load {
	if expects && !slices.Contains(s.line, p) {
		s.line = append(s.line, p)
	}
	free := s.free()
	if next := s.next(); free.tasks == 0 || next != nil && next != p {
		return load{}
	}
	sharers := max(len(s.line), 1)
	s.line = slices.DeleteFunc(s.line, func(other *pump) bool { return other == p })

	fair := (free.tasks + sharers - 1) / sharers
	if len(p.brief.types) > 0 {
		fair = max(fair, store.BatchShare)
	}
	share := load{tasks: min(fair, free.tasks, limit)}
	share.retries = min(share.tasks, free.retries)
	if share.retries == 0 && !slices.Contains(s.wantRetries, p) {
		s.wantRetries = append(s.wantRetries, p)
	}
	s.promised = s.promised.plus(share)
	return share
}

// fill takes a slot for a task, and says whether there was one.
func (s *slots) fill(t *store.Task) bool {
	need := loadOf(t)
	if left := s.free().minus(need); left.tasks < 0 || left.retries < 0 {
		return false
	}
	s.running = s.running.plus(need)
	return true
}

func (s *slots) vacate(t *store.Task, abandoned bool) {
	s.running = s.running.minus(loadOf(t))
	if abandoned {
		s.abandoned++
	}
	s.offer()
}

// offer wakes the pumps that can use what is free.
func (s *slots) offer() {
	free := s.free()
	if free.retries > 0 {
		for _, p := range s.wantRetries {
			p.lookAt(time.Now())
		}
		s.wantRetries = s.wantRetries[:0]
	}
	if next := s.next(); next != nil && free.tasks > 0 {
		next.wake.raise()
	}
}
