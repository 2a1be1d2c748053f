package acceptance

import (
	"cmp"
	"slices"

	"github.com/dueq/dueq"
)

// This file has the model's rules for execution policies.

type modelRule string

const (
	ruleQueue  modelRule = "Queue"
	ruleCancel modelRule = "CancelRunning"
	ruleIgnore modelRule = "IgnoreIfRunning"
	ruleLimit  modelRule = "Limit"
	ruleRate   modelRule = "Rate"
	ruleDelay  modelRule = "Delay"
)

// A modelPolicy is a Policy without its key. The zero value is Parallel.
type modelPolicy struct {
	Rule modelRule
	// Limit is how many may run, and Starts how many may start between two
	// outages. 0 is any number.
	Limit, Starts int
}

// keepsLane says whether a holder stays one while it waits to run again.
func (p modelPolicy) keepsLane() bool { return p.Rule == ruleQueue || p.Rule == ruleCancel }

// A modelLane names a lane. The zero value is none.
type modelLane struct{ taskType, shardKey, key string }

// modelStarts counts a lane's starts, of which it remembers as many as the
// largest rate that has started in it needs.
type modelStarts struct{ count, remembered int }

func (m *model) countStart(t *modelTask) {
	s := m.starts[t.lane]
	s.remembered = max(s.remembered, t.policy.Starts)
	s.count = min(s.count+1, s.remembered)
	m.starts[t.lane] = s
}

func (t *modelTask) inLane() bool { return t.lane != modelLane{} }

// members returns those tasks of t's lane that have not ended and pass a test.
func (m *model) members(t *modelTask, test func(*modelTask) bool) []*modelTask {
	return slices.DeleteFunc(m.list(dueq.Filter{}), func(other *modelTask) bool {
		return !t.inLane() || other.lane != t.lane || other.state.Ended() || !test(other)
	})
}

func (t *modelTask) running() bool { return t.state == dueq.Running }
func (t *modelTask) holds() bool   { return t.holder }

// newcomer says whether a task is due and has yet to take its lane.
func (t *modelTask) newcomer() bool { return t.state == dueq.Waiting && !t.later() && !t.holder }

// nextInLine returns the newcomer whose turn is next in t's lane, or nil. That is
// the one that has canceled the holders, and otherwise the first to be due.
func (m *model) nextInLine(t *modelTask) *modelTask {
	line := m.members(t, func(other *modelTask) bool { return other.newcomer() && !m.behind(other) })
	if i := slices.IndexFunc(line, func(other *modelTask) bool { return other.policy.Rule == ruleCancel }); i >= 0 {
		return line[i]
	}
	if len(line) == 0 {
		return nil
	}
	return slices.MinFunc(line, func(a, b *modelTask) int { return cmp.Compare(a.due, b.due) })
}

// hasRoom says whether a task's own policy lets it start in its lane as that is now.
func (m *model) hasRoom(t *modelTask) bool {
	switch p := t.policy; {
	case p.Starts > 0 && m.starts[t.lane].count >= p.Starts:
		return false
	case t.holder:
		return len(m.members(t, (*modelTask).running)) == 0
	case p.Limit == 0:
		return true
	case p.Rule == ruleQueue:
		return len(m.members(t, (*modelTask).holds)) == 0
	default:
		return len(m.members(t, (*modelTask).running)) < p.Limit
	}
}

// hasTurn says whether a task's lane lets a worker claim it.
func (m *model) hasTurn(t *modelTask) bool {
	return !t.inLane() || m.hasRoom(t) && (t.holder || m.nextInLine(t) == t)
}

// letsIn says whether a task's lane lets Execute run it. Only a Queue has an
// order that Execute must keep.
func (m *model) letsIn(t *modelTask) bool {
	return m.hasRoom(t) && (t.policy.Rule != ruleQueue || t.holder || cmp.Or(m.nextInLine(t), t) == t)
}

// displaceOthers cancels the holders of a lane, and the earlier newcomers that wanted to.
func (m *model) displaceOthers(t *modelTask) {
	for _, other := range m.members(t, func(other *modelTask) bool {
		return other != t && (other.holder || other.policy.Rule == ruleCancel && other.newcomer() && !other.arriving)
	}) {
		m.stop(other, dueq.CauseSuperseded)
	}
}

func (m *model) ignoreIfRunning(t *modelTask) (ignored bool) {
	if ignored = t.policy.Rule == ruleIgnore && len(m.members(t, (*modelTask).running)) > 0; ignored {
		m.finish(t, dueq.Ignored, dueq.CauseTaken)
	}
	return ignored
}

// settleLanes decides for the tasks that have just come due, and once more for
// those whose turn is next.
func (m *model) settleLanes() {
	waiting := m.list(dueq.Filter{State: dueq.Waiting})
	for _, t := range waiting {
		if t.arriving && t.newcomer() {
			m.ignoreIfRunning(t)
			if t.policy.Rule == ruleCancel {
				m.displaceOthers(t)
			}
		}
		t.arriving = false
	}
	for _, t := range waiting {
		for next := m.nextInLine(t); next != nil && m.ignoreIfRunning(next); {
			next = m.nextInLine(t)
		}
	}
}

// mixed says whether any lane has tasks with different policies.
func (m *model) mixed() bool {
	return slices.ContainsFunc(m.list(dueq.Filter{}), func(t *modelTask) bool {
		return !t.state.Ended() && len(m.members(t, func(other *modelTask) bool { return other.policy != t.policy })) > 0
	})
}
