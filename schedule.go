package dueq

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/dueq/dueq/internal/cron"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// CatchUp says which missed ticks of a schedule fire. A tick is missed when it is
// over a minute late. The zero value is CatchUpLatest, or CatchUpAll where a task
// depends on the previous tick.
type CatchUp uint8

// The ways to catch up.
const (
	// CatchUpLatest fires a missed tick only if no later one is due.
	CatchUpLatest CatchUp = iota + 1
	// CatchUpAll fires every missed tick, in order.
	CatchUpAll
	// CatchUpNone fires no missed tick.
	CatchUpNone
)

var catchUpNames = []string{"", "latest", "all", "none"}

// String returns latest, all or none. It is empty for the zero value.
func (c CatchUp) String() string { return nameOf(catchUpNames, c) }

// MarshalText returns what String does.
func (c CatchUp) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads what String returns, in any letter case.
func (c *CatchUp) UnmarshalText(text []byte) error {
	return parseName(catchUpNames, "CatchUp", text, c)
}

// Schedule registers tasks at the ticks of a cron expression. It lives in Redis,
// and whichever replica is in Run fires each tick, once.
type Schedule struct {
	Name string
	// Cron has 5 fields, 6 with leading seconds, or 7 with a year, or is a form
	// such as @daily or @every 90s. SetSchedule logs a warning about one that is easy
	// to misread, such as "*/90 * * * *", which fires every hour.
	Cron string
	// Location is a named zone, as from time.LoadLocation. The default is UTC.
	Location *time.Location
	// Tasks are registered at every tick, at most 1,000. Each gets the ID
	// "<its own ID, or Name>@<tick>", or with a Mode a generated one. A Delay
	// counts from the tick, or with a Mode from its firing. A RunAt is invalid.
	//
	// A Dependency that names one of them, by its Type, ShardKey and own ID, means
	// that task in the same tick, or with PreviousTick in the tick that fired before.
	Tasks   []Task
	CatchUp CatchUp
}

// Ref names the schedule's first task of a type at a tick. It passes over those
// with a Mode, whose IDs are generated. A tick that fired while the schedule had
// another Location keeps the IDs of that one.
func (s Schedule) Ref(taskType string, tick time.Time) Ref {
	for i := range s.Tasks {
		if s.Tasks[i].Type == taskType && s.Tasks[i].Mode == (Mode{}) {
			return s.tickRef(s.Tasks[i].ref(), tick)
		}
	}
	return s.tickRef(Ref{Type: taskType}, tick)
}

func (s *Schedule) tickRef(own Ref, tick time.Time) Ref {
	own.ID = cmp.Or(own.ID, s.Name) + "@" + tick.In(cmp.Or(s.Location, time.UTC)).Format(time.RFC3339)
	return own
}

// CronID returns the first tick of a cron expression after t, in t's zone, as
// RFC 3339. Replicas that keep their own timers get the same task ID from it, if
// they give t in the same zone.
func CronID(expr string, t time.Time) (string, error) {
	parsed, err := cron.Parse(expr)
	if err != nil {
		return "", errs.Wrap("cron ID", errs.Invalid("Cron", "%w", err))
	}
	tick := parsed.Next(t)
	if tick.IsZero() {
		return "", errs.Wrap("cron ID", errNoTick)
	}
	return tick.Format(time.RFC3339), nil
}

var errNoTick = errs.Invalid("Cron", "it has no tick to come")

// SetSchedule stores a schedule, or replaces that of the same Name. Every replica
// may call it at start-up: no tick fires twice, and a paused schedule stays paused.
// A new schedule's first tick is the next one. So is that of a schedule which is
// [ScheduleStatus.AheadOfClock].
func (q *Queue) SetSchedule(ctx context.Context, s Schedule) error {
	return errs.WrapSchedule("set", s.Name, q.setSchedule(ctx, s))
}

func (q *Queue) setSchedule(ctx context.Context, s Schedule) error {
	p, definition, err := q.compile(s)
	if err != nil {
		return err
	}
	if err := q.checkCronFormat(ctx, p); err != nil {
		return err
	}
	var now time.Time
	err = q.changeSchedule(ctx, s.Name, func(stored *store.Schedule) (*store.ScheduleChange, error) {
		now = stored.ReadAt
		state, err := decodeTickState(stored.State)
		if err == nil && stored.Definition == string(definition) {
			return state.change(q.mendClock(p, &state, now))
		}
		change := &store.ScheduleChange{Definition: definition}
		if state.lastIsAhead(now) {
			q.rewind(p, &state, change, now)
		}
		// A tick that is due and has not fired is still owed, by the new expression.
		from := now
		if !state.Next.IsZero() && !state.Next.After(from) {
			from = state.Next.Add(-time.Millisecond)
		}
		next := p.next(later(from, state.Last))
		if next.IsZero() && !hasCron(stored, s.Cron) {
			return nil, errNoTick
		}
		if !state.Paused {
			state.Next = next
		}
		return state.change(change)
	})
	if err == nil {
		q.logCronWarnings(p, now)
	}
	return err
}

// checkCronFormat refuses an expression that the first release cannot read in any
// spelling, while a process of that release could share the namespace.
func (q *Queue) checkCronFormat(ctx context.Context, p *plan) error {
	if !p.cron.HasWeekdayNearLastDay() {
		return nil
	}
	err := q.store.RequireUpgrade(ctx)
	if errors.Is(err, ErrWrongState) {
		return errs.Invalid("Cron", "the first release cannot read a day such as L-1W; write L-1 for that day on any weekday, or LW for the last weekday (%w)", err)
	}
	return err
}

func (q *Queue) logCronWarnings(p *plan, now time.Time) {
	const shown = 5
	for _, warning := range p.cron.Warnings() {
		var ticks []string
		for at := p.next(now); !at.IsZero() && len(ticks) < shown; at = p.next(at) {
			ticks = append(ticks, at.Format("Mon "+time.RFC3339))
		}
		q.log.Warn("dueq: a schedule's cron expression may not mean what it seems to",
			"schedule", p.Name, "cron", p.Cron, "warning", warning, "next_ticks", strings.Join(ticks, ", "))
	}
}

// hasCron lets replicas go on setting a schedule whose last tick has passed.
func hasCron(stored *store.Schedule, expr string) bool {
	p, _, err := decodeSchedule(stored)
	return err == nil && p.Cron == expr
}

func later(a, b time.Time) time.Time {
	if a.Before(b) {
		return b
	}
	return a
}

// DeleteSchedule removes a schedule. The tasks that it has registered stay.
func (q *Queue) DeleteSchedule(ctx context.Context, name string) error {
	return errs.WrapSchedule("delete", name, q.changeSchedule(ctx, name, func(stored *store.Schedule) (*store.ScheduleChange, error) {
		if stored.Revision == "" {
			return nil, ErrNotFound
		}
		// One that is damaged can be deleted too.
		state, _ := decodeTickState(stored.State)
		change := &store.ScheduleChange{Delete: true}
		q.unpinKept(&state, change)
		return change, nil
	}))
}

// PauseSchedule stops a schedule's ticks until ResumeSchedule.
func (q *Queue) PauseSchedule(ctx context.Context, name string) error {
	return errs.WrapSchedule("pause", name, q.editSchedule(ctx, name, func(_ *plan, state *tickState, _ time.Time) (*store.ScheduleChange, error) {
		state.Paused, state.Next = true, time.Time{}
		return &store.ScheduleChange{}, nil
	}))
}

// ResumeSchedule goes on with the next tick. Those that passed during the pause do
// not fire, unless by FireSchedule. It also mends a schedule that is
// [ScheduleStatus.AheadOfClock], paused or not.
func (q *Queue) ResumeSchedule(ctx context.Context, name string) error {
	return errs.WrapSchedule("resume", name, q.editSchedule(ctx, name, func(p *plan, state *tickState, now time.Time) (*store.ScheduleChange, error) {
		change := q.mendClock(p, state, now)
		if !state.Paused {
			return change, nil
		}
		state.Paused, state.Next = false, p.next(later(now, state.Last))
		return cmp.Or(change, &store.ScheduleChange{}), nil
	}))
}

// ScheduleStatus is a stored schedule. Its tasks' payloads are decoded as into an any.
type ScheduleStatus struct {
	Schedule
	Paused bool
	// Last is the latest tick that has fired, and Next the first that
	// has not. Each is zero if there is none.
	Last, Next time.Time
	// AheadOfClock says that it has fired or skipped a tick that is still over a minute
	// away, because Redis's clock has gone back. It fires nothing until Next, unless
	// SetSchedule or ResumeSchedule mends it.
	AheadOfClock bool `json:",omitzero"`
	// Err says why this process cannot fire it: it is damaged, or its zone is unknown here.
	Err error
}

// Schedules returns the stored schedules, in the order of their names.
func (q *Queue) Schedules(ctx context.Context) ([]ScheduleStatus, error) {
	all, err := q.store.Schedules(ctx)
	statuses := make([]ScheduleStatus, len(all))
	for i := range all {
		p, state, err := decodeSchedule(&all[i])
		if err != nil {
			statuses[i] = ScheduleStatus{Schedule: Schedule{Name: all[i].Name}, Err: err}
			continue
		}
		statuses[i] = ScheduleStatus{
			Schedule: p.shown(), Paused: state.Paused, Last: p.local(state.Last), Next: p.local(state.Next),
			AheadOfClock: state.isAhead(p, all[i].ReadAt),
		}
	}
	return statuses, errs.Wrap("schedules", err)
}

// changeSchedule applies what decide makes of a schedule, which may be nil for
// nothing. If another replica gets in between, it decides again.
func (q *Queue) changeSchedule(ctx context.Context, name string, decide func(*store.Schedule) (*store.ScheduleChange, error)) error {
	if err := checkScheduleName(name); err != nil {
		return err
	}
	for {
		stored, err := q.store.Schedule(ctx, name)
		if err != nil {
			return err
		}
		change, err := decide(&stored)
		if change == nil || err != nil {
			return err
		}
		if done, err := q.store.ChangeSchedule(ctx, &stored, change); done || err != nil {
			return err
		}
	}
}

// editSchedule is changeSchedule for an edit to the state of one that exists.
func (q *Queue) editSchedule(ctx context.Context, name string, edit func(*plan, *tickState, time.Time) (*store.ScheduleChange, error)) error {
	return q.changeSchedule(ctx, name, func(stored *store.Schedule) (*store.ScheduleChange, error) {
		if stored.Revision == "" {
			return nil, ErrNotFound
		}
		p, state, err := decodeSchedule(stored)
		if err != nil {
			return nil, err
		}
		change, err := edit(p, &state, stored.ReadAt)
		if err != nil {
			return nil, err
		}
		return state.change(change)
	})
}
