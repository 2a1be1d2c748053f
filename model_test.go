package dueq_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/dueq/dueq"
)

// A model is a queue in plain Go, with no Redis, no goroutines and no clock: a
// task is due either now or in a future that never comes. Each method returns
// the error that the Queue's method of the same name must match.
//
// Every transition goes through admit or finish, and startable decides what may
// run, so those three are where a new rule belongs.
type model struct {
	tasks  map[dueq.Ref]*modelTask
	pauses map[string]bool // by type; "" is every type
	works  int
}

type modelTask struct {
	dueq.Ref
	settings dueq.Task
	state    dueq.State
	cause    dueq.Cause // what the last transition left, before causeOf adds to it
	later    bool       // it is not due
	attempts int
	failures []string
	// work numbers the piece of work, which an IdempotencyKey stands for.
	work               int
	checkpoint, result int // 0 is none
}

// A modelVerdict is a way for an attempt to end.
type modelVerdict string

const (
	verdictSucceed    modelVerdict = "succeed"
	verdictFail       modelVerdict = "fail"
	verdictPanic      modelVerdict = "panic"
	verdictPermanent  modelVerdict = "permanent"
	verdictRetryAfter modelVerdict = "retry after"
	verdictSnooze     modelVerdict = "snooze"
	verdictHandBack   modelVerdict = "hand back"
	verdictLost       modelVerdict = "lost"
)

// A modelOutcome is what a handler does. The text of its error has its Verdict in it.
type modelOutcome struct {
	Verdict            modelVerdict
	Later              bool // the wait that RetryAfter or Snooze asks for
	Checkpoint, Result int  // 0 stores none
}

func newModel() *model {
	return &model{tasks: map[dueq.Ref]*modelTask{}, pauses: map[string]bool{}}
}

func (m *model) admit(t *modelTask, later bool, cause dueq.Cause) {
	t.state, t.later, t.cause = dueq.Waiting, later, cause
}

func (m *model) finish(t *modelTask, state dueq.State, cause dueq.Cause) {
	t.state, t.cause = state, cause
	if state == dueq.Complete {
		t.checkpoint = 0
	}
	if t.settings.Retention == dueq.Discard && state != dueq.Failed {
		delete(m.tasks, t.Ref)
	}
}

func (m *model) startable(t *modelTask) error {
	if err := t.waiting(); err != nil || !m.paused(t.Type) {
		return err
	}
	return dueq.ErrWrongState
}

func (m *model) paused(taskType string) bool { return m.pauses[""] || m.pauses[taskType] }

// idle refuses a task that is absent or running.
func (t *modelTask) idle() error {
	switch {
	case t == nil:
		return dueq.ErrNotFound
	case t.state == dueq.Running:
		return dueq.ErrBusy
	}
	return nil
}

// waiting also refuses one that has ended.
func (t *modelTask) waiting() error {
	if err := t.idle(); err != nil || t.state == dueq.Waiting {
		return err
	}
	return dueq.ErrWrongState
}

func (t *modelTask) stopping() bool { return t.state == dueq.Running && t.cause != "" }

func (m *model) newWork() int {
	m.works++
	return m.works
}

func (m *model) enqueue(ref dueq.Ref, settings dueq.Task) error {
	if m.tasks[ref] != nil {
		return dueq.ErrDuplicate
	}
	t := &modelTask{Ref: ref, settings: settings, work: m.newWork()}
	m.tasks[ref] = t
	m.admit(t, settings.Delay > 0, "")
	return nil
}

// start is a claim, whatever the task's due time.
func (m *model) start(ref dueq.Ref) error {
	t := m.tasks[ref]
	err := m.startable(t)
	if err == nil {
		t.state, t.cause = dueq.Running, ""
		t.attempts++
	}
	return err
}

// end stores the outcome of a running task's attempt.
func (m *model) end(t *modelTask, o modelOutcome) {
	t.checkpoint, t.result = cmp.Or(o.Checkpoint, t.checkpoint), o.Result
	switch o.Verdict {
	case verdictSucceed:
	case verdictSnooze, verdictHandBack:
		t.attempts--
	default:
		t.failures = append(t.failures, string(o.Verdict))
	}

	last := t.attempts >= t.settings.MaxAttempts
	switch {
	case o.Verdict == verdictSucceed:
		m.finish(t, dueq.Complete, "")
	case t.stopping():
		m.finish(t, dueq.Canceled, t.cause)
	case o.Verdict == verdictSnooze:
		m.admit(t, o.Later, dueq.CauseSnoozed)
	case o.Verdict == verdictHandBack:
		m.admit(t, t.later, "")
	case o.Verdict == verdictPermanent:
		m.finish(t, dueq.Failed, dueq.CausePermanent)
	case last && o.Verdict == verdictLost:
		m.finish(t, dueq.Failed, dueq.CauseLost)
	case last:
		m.finish(t, dueq.Failed, dueq.CauseExhausted)
	case o.Verdict == verdictRetryAfter:
		m.admit(t, o.Later, dueq.CauseRetrying)
	default:
		m.admit(t, t.settings.Backoff.Delay(t.attempts) > 0, dueq.CauseRetrying)
	}
}

func (m *model) runNow(ref dueq.Ref) error {
	if err := m.startable(m.tasks[ref]); err != nil {
		return err
	}
	return m.reschedule(ref, false)
}

func (m *model) reschedule(ref dueq.Ref, later bool) error {
	t := m.tasks[ref]
	err := t.waiting()
	if err == nil {
		m.admit(t, later, t.cause)
	}
	return err
}

func (m *model) rerun(ref dueq.Ref, later, evenIfComplete bool) error {
	t := m.tasks[ref]
	switch {
	case t == nil:
		return dueq.ErrNotFound
	case !t.state.Ended(), t.state == dueq.Complete && !evenIfComplete:
		return dueq.ErrWrongState
	case t.state == dueq.Complete:
		t.work, t.failures = m.newWork(), nil
	}
	t.attempts, t.result = 0, 0
	m.admit(t, later, "")
	return nil
}

func (m *model) cancel(ref dueq.Ref) error {
	switch t := m.tasks[ref]; {
	case t == nil:
		return dueq.ErrNotFound
	case t.state.Ended():
		return dueq.ErrWrongState
	case t.state == dueq.Running:
		t.cause = dueq.CauseCanceled
	default:
		m.finish(t, dueq.Canceled, dueq.CauseCanceled)
	}
	return nil
}

func (m *model) markComplete(ref dueq.Ref) error {
	t := m.tasks[ref]
	err := t.idle()
	if err == nil && t.state != dueq.Complete {
		m.finish(t, dueq.Complete, dueq.CauseMarked)
	}
	return err
}

func (m *model) delete(ref dueq.Ref) error {
	err := m.tasks[ref].idle()
	if err == nil {
		delete(m.tasks, ref)
	}
	return err
}

// many is the bulk form of an operation. It returns how many tasks that changed.
func (m *model) many(f dueq.Filter, operation func(dueq.Ref) error) (changed int) {
	for _, t := range m.list(f) {
		if !t.stopping() && operation(t.Ref) == nil {
			changed++
		}
	}
	return changed
}

func (m *model) pause(scope dueq.Scope) { m.pauses[scope.Type] = true }

func (m *model) resume(scope dueq.Scope) {
	maps.DeleteFunc(m.pauses, func(taskType string, _ bool) bool { return scope.Type == "" || scope.Type == taskType })
}

// outage is a pass of compensation after every lease and every finite retention has run out.
func (m *model) outage() (report dueq.Report) {
	for _, t := range m.list(dueq.Filter{}) {
		if t.state == dueq.Running {
			m.end(t, modelOutcome{Verdict: verdictLost})
			report.Recovered++
		} else if t.state.Ended() && t.settings.Retention != dueq.Forever {
			delete(m.tasks, t.Ref)
			report.Trimmed++
		}
	}
	return report
}

// due returns the tasks that a worker for some types would claim.
func (m *model) due(types []string) []*modelTask {
	return slices.DeleteFunc(m.list(dueq.Filter{}), func(t *modelTask) bool {
		return m.startable(t) != nil || t.later || !slices.Contains(types, t.Type)
	})
}

// list returns the tasks that match, in the order of their Refs.
func (m *model) list(f dueq.Filter) (found []*modelTask) {
	for _, ref := range slices.SortedFunc(maps.Keys(m.tasks), compareModelRefs) {
		t, lastError := m.tasks[ref], ""
		if n := len(t.failures); n > 0 {
			lastError = t.failures[n-1]
		}
		if cmp.Or(f.Type, t.Type) == t.Type && cmp.Or(f.State, t.state) == t.state &&
			strings.HasPrefix(t.ID, f.IDPrefix) && strings.Contains(lastError, f.ErrorContains) &&
			(f.EndedAfter.IsZero() || t.state.Ended()) {
			found = append(found, t)
		}
	}
	return found
}

func compareModelRefs(a, b dueq.Ref) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.ShardKey, b.ShardKey), cmp.Compare(a.ID, b.ID))
}

func (m *model) causeOf(t *modelTask) dueq.Cause {
	switch {
	case t.state != dueq.Waiting:
		return t.cause
	case m.paused(t.Type):
		return dueq.CausePaused
	case !t.later && t.cause != dueq.CauseRetrying:
		return dueq.CauseDue
	}
	return cmp.Or(t.cause, dueq.CauseScheduled)
}

// counts is Stats for one type, or for "" all, but for OldestDue.
func (m *model) counts(taskType string) dueq.Counts {
	count := func(state dueq.State) int { return len(m.list(dueq.Filter{Type: taskType, State: state})) }
	counts := dueq.Counts{
		Waiting: count(dueq.Waiting), Running: count(dueq.Running),
		Complete: count(dueq.Complete), Failed: count(dueq.Failed), Canceled: count(dueq.Canceled),
	}
	for _, t := range m.list(dueq.Filter{Type: taskType, State: dueq.Waiting}) {
		if !t.later && m.startable(t) == nil {
			counts.Due++
		}
	}
	return counts
}

// A modelView is what the model knows of a Status.
type modelView struct {
	dueq.Ref
	State                           dueq.State
	Cause                           dueq.Cause
	Attempts, MaxAttempts, Priority int
	Failures                        int
	Payload, Result                 int
}

func (m *model) view(t *modelTask) modelView {
	return modelView{
		Ref: t.Ref, State: t.state, Cause: m.causeOf(t),
		Attempts: t.attempts, MaxAttempts: t.settings.MaxAttempts, Priority: t.settings.Priority,
		Failures: min(len(t.failures), 10), Payload: t.settings.Payload.(int), Result: t.result,
	}
}
