package acceptance

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

// A model is a queue in plain Go, with no Redis and no goroutines. Its clock only
// counts operations, and a task is due either by now or never. Each method returns
// the error that the Queue's method of the same name must match.
//
// Every transition goes through admit or finish, and startable and ready decide
// what may run, so those are where a new rule belongs.
type model struct {
	tasks  map[dueq.Ref]*modelTask
	pauses map[string]bool // by type; "" is every type
	starts map[modelLane]modelStarts
	now    modelInstant
	works  int
}

type modelInstant int

const (
	longAgo modelInstant = -1
	never   modelInstant = math.MaxInt
)

type modelTask struct {
	dueq.Ref
	order    int // of registration
	settings dueq.Task
	payloads []int
	state    dueq.State
	cause    dueq.Cause // what the last transition left, before causeOf adds to it
	due      modelInstant
	attempts int
	failures []string
	// work identifies the piece of work that an IdempotencyKey stands for.
	work               int
	checkpoint, result int // 0 is none

	mode       modelMode
	closed     bool // it has started or ended, so nothing merges into it
	superseded bool // its Update key has had a newer task

	policy   modelPolicy
	lane     modelLane
	holder   bool
	arriving bool // it has been admitted, and its policy has yet to act
}

func (t *modelTask) later() bool { return t.due == never }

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
	return &model{tasks: map[dueq.Ref]*modelTask{}, pauses: map[string]bool{}, starts: map[modelLane]modelStarts{}}
}

// settle ends an operation.
func (m *model) settle() {
	m.settleLanes()
	m.now++
}

func (m *model) nowOrNever(later bool) modelInstant {
	if later {
		return never
	}
	return m.now
}

func (m *model) admit(t *modelTask, due modelInstant, cause dueq.Cause) {
	if t.superseded {
		m.finish(t, dueq.Canceled, dueq.CauseSuperseded)
		return
	}
	t.state, t.due, t.cause = dueq.Waiting, due, cause
	t.holder, t.arriving = t.holder && t.policy.keepsLane(), true
}

func (m *model) finish(t *modelTask, state dueq.State, cause dueq.Cause) {
	ran := t.running()
	t.state, t.cause, t.holder, t.closed = state, cause, false, true
	if ran {
		m.releaseSuccessor(t)
	}
	if state == dueq.Complete {
		t.checkpoint = 0
	}
	if t.settings.Retention == dueq.Discard && state != dueq.Failed {
		delete(m.tasks, t.Ref)
	}
}

// stop cancels a task, or if it is running tells it to stop.
func (m *model) stop(t *modelTask, cause dueq.Cause) {
	if t.running() {
		t.cause = cmp.Or(t.cause, cause)
	} else {
		m.finish(t, dueq.Canceled, cause)
	}
}

// active returns an error if a task is not Waiting or is paused.
func (m *model) active(t *modelTask) error {
	if err := t.waiting(); err != nil || !m.paused(t.Type) {
		return err
	}
	return dueq.ErrWrongState
}

// startable returns the error with which Execute must refuse a task, or nil.
func (m *model) startable(t *modelTask) error {
	if err := m.active(t); err != nil || !m.behind(t) && m.allowsExecute(t) {
		return err
	}
	return dueq.ErrBusy
}

// ready reports whether a worker would claim a task.
func (m *model) ready(t *modelTask) bool { return m.startable(t) == nil && !t.later() && m.hasTurn(t) }

func (m *model) paused(taskType string) bool { return m.pauses[""] || m.pauses[taskType] }

// idle returns an error if a task is absent or Running.
func (t *modelTask) idle() error {
	switch {
	case t == nil:
		return dueq.ErrNotFound
	case t.state == dueq.Running:
		return dueq.ErrBusy
	}
	return nil
}

// waiting returns an error if a task is absent, Running or has ended.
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

// enqueue gives generatedID to a new task that has no ID of its own.
func (m *model) enqueue(r registration, generatedID string) dueq.Receipt {
	t := &modelTask{
		Ref:      dueq.Ref{Type: r.settings.Type, ID: cmp.Or(r.settings.ID, generatedID), ShardKey: r.settings.ShardKey},
		settings: r.settings, payloads: []int{r.settings.Payload.(int)}, due: m.nowOrNever(r.later),
		mode: r.mode, policy: r.policy, lane: r.lane, work: m.newWork(),
	}
	if earlier := m.joinable(t); earlier != nil {
		return dueq.Receipt{Ref: earlier.Ref, Outcome: m.join(earlier, t)}
	}
	if m.tasks[t.Ref] != nil {
		return dueq.Receipt{Ref: t.Ref, Outcome: dueq.Duplicate}
	}
	m.tasks[t.Ref], t.order = t, t.work
	m.supersedeOlder(t)
	m.admit(t, t.due, "")
	return dueq.Receipt{Ref: t.Ref, Outcome: dueq.Created}
}

// start claims a task, whatever its due time.
func (m *model) start(ref dueq.Ref) error {
	t := m.tasks[ref]
	if err := m.startable(t); err != nil {
		return err
	}
	if t.policy.Rule == ruleCancel && !t.holder {
		m.displaceOthers(t)
	}
	m.countStart(t)
	t.state, t.cause, t.holder, t.closed = dueq.Running, "", t.inLane(), true
	t.attempts++
	return nil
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
		m.admit(t, m.nowOrNever(o.Later), dueq.CauseSnoozed)
	case o.Verdict == verdictHandBack:
		m.admit(t, t.due, "")
	case o.Verdict == verdictPermanent:
		m.finish(t, dueq.Failed, dueq.CausePermanent)
	case last && o.Verdict == verdictLost:
		m.finish(t, dueq.Failed, dueq.CauseLost)
	case last:
		m.finish(t, dueq.Failed, dueq.CauseExhausted)
	case o.Verdict == verdictRetryAfter:
		m.admit(t, m.nowOrNever(o.Later), dueq.CauseRetrying)
	default:
		m.admit(t, m.nowOrNever(t.settings.Backoff.Delay(t.attempts) > 0), dueq.CauseRetrying)
	}
}

func (m *model) runNow(ref dueq.Ref) error {
	if err := m.active(m.tasks[ref]); err != nil || !m.tasks[ref].later() {
		return err
	}
	return m.reschedule(ref, m.now)
}

func (m *model) reschedule(ref dueq.Ref, due modelInstant) error {
	t := m.tasks[ref]
	err := t.waiting()
	if err == nil {
		m.admit(t, due, t.cause)
	}
	return err
}

func (m *model) rerun(ref dueq.Ref, later, evenIfComplete bool) error {
	t := m.tasks[ref]
	switch {
	case t == nil:
		return dueq.ErrNotFound
	case !t.state.Ended(), t.state == dueq.Complete && !evenIfComplete, t.superseded:
		return dueq.ErrWrongState
	case t.state == dueq.Complete:
		t.work, t.failures = m.newWork(), nil
	}
	t.attempts, t.result = 0, 0
	m.admit(t, m.nowOrNever(later), "")
	return nil
}

func (m *model) cancel(ref dueq.Ref) error {
	switch t := m.tasks[ref]; {
	case t == nil:
		return dueq.ErrNotFound
	case t.state.Ended():
		return dueq.ErrWrongState
	default:
		m.stop(t, dueq.CauseCanceled)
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

// many is the bulk form of an operation. It returns the tasks that it has changed.
func (m *model) many(f dueq.Filter, operation func(dueq.Ref) error) (changed []dueq.Ref) {
	for _, t := range m.list(f) {
		if !t.stopping() && operation(t.Ref) == nil {
			changed = append(changed, t.Ref)
		}
	}
	return changed
}

func (m *model) pause(scope dueq.Scope) { m.pauses[scope.Type] = true }

func (m *model) resume(scope dueq.Scope) {
	maps.DeleteFunc(m.pauses, func(taskType string, _ bool) bool { return scope.Type == "" || scope.Type == taskType })
}

// outage models a compensation pass after every lease, period and finite retention has run out.
func (m *model) outage() (report dueq.Report) {
	clear(m.starts)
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
		return !m.ready(t) || !slices.Contains(types, t.Type)
	})
}

// list returns the tasks that match, in order of registration.
func (m *model) list(f dueq.Filter) (found []*modelTask) {
	for _, t := range m.tasks {
		lastError := ""
		if n := len(t.failures); n > 0 {
			lastError = t.failures[n-1]
		}
		if cmp.Or(f.Type, t.Type) == t.Type && cmp.Or(f.State, t.state) == t.state &&
			strings.HasPrefix(t.ID, f.IDPrefix) && strings.Contains(lastError, f.ErrorContains) &&
			(f.EndedAfter.IsZero() || t.state.Ended()) {
			found = append(found, t)
		}
	}
	slices.SortFunc(found, func(a, b *modelTask) int { return cmp.Compare(a.order, b.order) })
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
	case m.behind(t):
		return dueq.CausePredecessor
	case !t.later() && !m.hasTurn(t):
		return dueq.CauseLane
	case !t.later() && t.cause != dueq.CauseRetrying:
		return dueq.CauseDue
	}
	return cmp.Or(t.cause, dueq.CauseScheduled)
}

// counts returns the Counts of one type, or of all types if taskType is empty. It leaves out OldestDue.
func (m *model) counts(taskType string) dueq.Counts {
	count := func(state dueq.State) int { return len(m.list(dueq.Filter{Type: taskType, State: state})) }
	counts := dueq.Counts{
		Waiting: count(dueq.Waiting), Running: count(dueq.Running),
		Complete: count(dueq.Complete), Failed: count(dueq.Failed), Canceled: count(dueq.Canceled), Ignored: count(dueq.Ignored),
	}
	for _, t := range m.list(dueq.Filter{Type: taskType, State: dueq.Waiting}) {
		if m.ready(t) {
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
	Failures, Result                int
	Payloads                        []int
	Mode                            dueq.Mode
	Policy                          policy.Execution
}

func (m *model) view(t *modelTask) modelView {
	return modelView{
		Ref: t.Ref, State: t.state, Cause: m.causeOf(t),
		Attempts: t.attempts, MaxAttempts: t.settings.MaxAttempts, Priority: t.settings.Priority,
		Failures: min(len(t.failures), 10), Result: t.result, Payloads: t.payloads,
		Mode: t.settings.Mode, Policy: t.settings.Policy,
	}
}
