package operate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// A TroubleKind is a way in which work does not get done. Its text is a label of a metric and a
// value in the command's JSON, so it is for good. docs/monitoring.md defines each, and has its alert.
type TroubleKind string

// The kinds of trouble.
const (
	Moving        TroubleKind = "moving"
	NoWorker      TroubleKind = "no_worker"
	StalledWorker TroubleKind = "stalled_worker"
	NotFiring     TroubleKind = "not_firing"
	FailedStep    TroubleKind = "failed_step"
	StuckLane     TroubleKind = "stuck_lane"
	Failing       TroubleKind = "failing"
	Behind        TroubleKind = "behind"
	FullQuota     TroubleKind = "full_quota"
)

// TroubleKinds has every kind, the most urgent first.
var TroubleKinds = []TroubleKind{Moving, NoWorker, StalledWorker, NotFiring, FailedStep, StuckLane, Failing, Behind, FullQuota}

// Label returns the kind in words.
func (k TroubleKind) Label() string { return strings.ReplaceAll(string(k), "_", " ") }

// MayPass reports whether trouble of this kind often ends without an operator.
func (k TroubleKind) MayPass() bool {
	return k == Moving || k == Failing || k == Behind || k == FullQuota
}

const (
	// tolerableDelay is for how long a due task, a lane or a tick may wait before that is trouble.
	tolerableDelay = 5 * time.Minute
	// repeatedFailures is how many failed attempts are no longer taken for bad luck.
	repeatedFailures = 3
	// tolerableFailureShare is the share of a type's recent attempts that may fail.
	tolerableFailureShare = 0.25
)

// A Trouble is a reason why some work does not get done.
type Trouble struct {
	Kind TroubleKind
	// Type, Schedule and Quota name what is in trouble. The step of a schedule has both a Schedule
	// and a Type. All are empty for the namespace as a whole.
	Type, Schedule, Quota string
	// Task is the task to look at, if there is one: a lane's holder, or a step at a tick.
	Task dueq.Ref
	// Detail says what is wrong and what to do, without a capital or a final full stop.
	Detail string
}

// String names what is in trouble, and says what is wrong.
func (t Trouble) String() string {
	switch {
	case t.Schedule != "":
		return fmt.Sprintf("schedule %q: %s", t.Schedule, t.Detail)
	case t.Quota != "":
		return fmt.Sprintf("quota %q: %s", t.Quota, t.Detail)
	case t.Type != "":
		return fmt.Sprintf("type %q: %s", t.Type, t.Detail)
	}
	return t.Detail
}

// StalledText says what is wrong with a stalled worker, and what to do.
func StalledText(w dueq.WorkerStatus) string {
	return fmt.Sprintf("process %d on %s claims no task, because its handlers hang; restart it", w.PID, w.Host)
}

// WorkerFor ends a sentence such as "Start a worker", with the kind of worker that a task needs.
func WorkerFor(t dueq.Task) string {
	switch {
	case t.URL != "":
		return "that handles URLs"
	case t.Executor != "":
		return fmt.Sprintf("that handles %q, with the executor %q", t.Type, t.Executor)
	}
	return fmt.Sprintf("that handles %q", t.Type)
}

func (s *Survey) workerTroubles() (troubles []Trouble) {
	if len(s.Workers) == 0 && s.Stats.Due > 0 {
		troubles = append(troubles, Trouble{Kind: NoWorker, Detail: "tasks are due, but no worker is running"})
	}
	for _, w := range s.Workers {
		if w.Stalled {
			troubles = append(troubles, Trouble{Kind: StalledWorker, Detail: StalledText(w)})
		}
	}
	return troubles
}

// ActiveTypes returns the types that have tasks, and then those that have only recent attempts, because they keep no records.
func (s *Survey) ActiveTypes() []dueq.TypeStats {
	types, unstored := slices.Clone(s.Stats.Types), maps.Clone(s.Recent.Types)
	for _, t := range types {
		delete(unstored, t.Type)
	}
	for _, name := range slices.Sorted(maps.Keys(unstored)) {
		isPaused := slices.ContainsFunc(s.Stats.Paused, func(pause dueq.Scope) bool { return Covers(pause, dueq.Scope{Type: name}) })
		types = append(types, dueq.TypeStats{Type: name, Paused: isPaused})
	}
	return types
}

func (s *Survey) typeTroubles() (troubles []Trouble) {
	for _, t := range s.ActiveTypes() {
		if t.Paused {
			continue
		}
		unhandled := s.unhandled(t)
		holder, stuck := s.stuckLane(t)
		found := []Trouble{
			{Kind: NoWorker, Detail: unhandled}, {Kind: StuckLane, Task: holder, Detail: stuck}, {Kind: Failing, Detail: s.failing(t)},
		}
		// Either of those explains why tasks wait, and is the thing to mend.
		if unhandled == "" && stuck == "" {
			found = append(found, Trouble{Kind: Behind, Detail: s.behind(t)})
		}
		for _, trouble := range found {
			if trouble.Type = t.Type; trouble.Detail != "" {
				troubles = append(troubles, trouble)
			}
		}
	}
	return troubles
}

// unhandled describes a type's due tasks that none of the workers would claim. Like the next rules, it returns "" if all is well.
func (s *Survey) unhandled(t dueq.TypeStats) string {
	due, needed := 0, []string{}
	for _, pool := range s.Backlogs[t.Type].Pools {
		task := dueq.Task{Type: t.Type, Executor: pool.Executor}
		if pool.URLs {
			task.URL = "any"
		}
		if !IsHandled(task, s.Workers) {
			due, needed = due+pool.Due, append(needed, WorkerFor(task))
		}
	}
	if due == 0 {
		return ""
	}
	slices.Sort(needed)
	return fmt.Sprintf("no running worker takes %s. Start one %s", Counted(due, "due task"), abridged(slices.Compact(needed), ", and one "))
}

// stuckLane describes the stuck lane with the longest line, of those that the backlog has sampled.
func (s *Survey) stuckLane(t dueq.TypeStats) (holder dueq.Ref, detail string) {
	longest := 0
	for _, h := range s.Backlogs[t.Type].Holders {
		if why := whyStuck(h.Record, s.now); why != "" && h.Waiting > longest {
			holder, longest = dueq.Ref(h.Ref), h.Waiting
			detail = fmt.Sprintf("%s %s, and holds up %s in its lane. Mend or cancel it", errs.Label(h.Ref), why, Counted(h.Waiting, "due task"))
		}
	}
	return holder, detail
}

// whyStuck takes a task that keeps its lane between its attempts. It says why that lane does not move, or returns "".
func whyStuck(holder *store.Record, now time.Time) string {
	failures := holder.Attempts
	if holder.State == store.Running {
		failures--
	}
	idle, next := now.Sub(holder.Started), holder.Due.Sub(now)
	switch {
	case failures >= repeatedFailures:
		return fmt.Sprintf("has failed %d times", failures)
	case holder.State == store.Running || idle+max(next, 0) <= tolerableDelay:
		return ""
	case holder.State == store.Blocked:
		return "has been in a wait for " + FormatDuration(idle)
	case next > 0:
		return "does not run again for " + FormatDuration(next)
	}
	return "has not run for " + FormatDuration(idle)
}

// failing has a second rule for a long backoff, under which no attempt may be recent.
func (s *Survey) failing(t dueq.TypeStats) string {
	recent, retrying := s.RecentOf(t.Type), s.Backlogs[t.Type].Retrying
	failures := recent.Retried + recent.Failed
	switch all := failures + recent.Completed; {
	case failures >= repeatedFailures && float64(failures) > tolerableFailureShare*float64(all):
		return fmt.Sprintf("%s of %s failed in the last %s", Number(failures), Counted(all, "attempt"), FormatDuration(RecentWindow))
	case retrying > 0 && recent.Completed == 0:
		return fmt.Sprintf("%s failed and will be retried, and none has completed in the last %s", Counted(retrying, "task"), FormatDuration(RecentWindow))
	}
	return ""
}

func (s *Survey) behind(t dueq.TypeStats) string {
	backlog := s.Backlogs[t.Type]
	switch {
	case max(t.OldestDue, backlog.OldestHeld) <= tolerableDelay:
		return ""
	case backlog.OldestHeld > t.OldestDue:
		return fmt.Sprintf("a policy or a mode holds back %s, the oldest for %s. More workers may not help",
			Counted(backlog.Held, "due task"), FormatDuration(backlog.OldestHeld))
	}
	remedy := "Add workers or slots"
	if i := slices.IndexFunc(s.Quotas, func(q FoldedQuota) bool { return q.Full && q.Covers(t.Type) }); i >= 0 {
		remedy = fmt.Sprintf("The quota %q is full, so more workers may not help", s.Quotas[i].Name)
	}
	return fmt.Sprintf("the oldest of %s has waited for %s. %s", Counted(t.Due, "due task"), FormatDuration(t.OldestDue), remedy)
}

func (s *Survey) quotaTroubles() (troubles []Trouble) {
	for _, q := range s.Quotas {
		due := 0
		for _, t := range s.Stats.Types {
			if q.Full && q.Covers(t.Type) {
				due += t.Due
			}
		}
		limit := "(" + LimitText(q.Quota) + ")"
		if q.EachGroup {
			limit = "for at least one group"
		}
		if due > 0 {
			detail := fmt.Sprintf("it is full %s, and its types have %s", limit, Counted(due, "due task"))
			troubles = append(troubles, Trouble{Kind: FullQuota, Quota: q.Name, Detail: detail})
		}
	}
	return troubles
}
