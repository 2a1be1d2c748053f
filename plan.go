package dueq

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/cron"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

const (
	maxScheduleTasks = 1000
	// maxOwnIDBytes leaves room for a tick with an offset, which London has only in summer.
	maxOwnIDBytes = validate.MaxKeyBytes - len("@2006-01-02T15:04:05+07:00")
	// scheduleRoom is what a schedule may take beyond one payload of the largest size.
	scheduleRoom = 1 << 20
)

// A plan is a valid schedule, with its tasks' payloads encoded.
type plan struct {
	Schedule
	cron *cron.Expression
	// own has each task by the Refs that name it within the schedule.
	own map[Ref]*Task
}

// An encodedPayload is a Task's Payload as it is stored.
type encodedPayload []byte

// storedSchedule is the definition that Redis keeps, in msgpack.
type storedSchedule struct {
	Cron, Zone string
	CatchUp    CatchUp
	Tasks      []Task // without their payloads
	Payloads   [][]byte
	// Written is the expression as it was given, if the first release cannot read that.
	// Cron then has the same ticks, in a spelling that it can.
	Written string `msgpack:",omitempty"`
	// Exact takes the place of Payloads, which are then in a form for the first release.
	Exact [][]byte `msgpack:",omitempty"`
}

func checkScheduleName(name string) error { return validate.RequiredName("Name", name) }

// compile validates a schedule, and returns it with its stored definition.
func (q *Queue) compile(s Schedule) (*plan, []byte, error) {
	s.Location = cmp.Or(s.Location, time.UTC)
	if err := cmp.Or(checkScheduleName(s.Name), checkZone(s.Location)); err != nil {
		return nil, nil, err
	}
	stored := storedSchedule{Cron: s.Cron, Zone: s.Location.String(), CatchUp: s.CatchUp, Tasks: slices.Clone(s.Tasks)}
	for i := range stored.Tasks {
		payload, err := q.appendExactPayload(nil, &stored.Tasks[i])
		if err != nil {
			return nil, nil, inTask(i, err)
		}
		stored.Tasks[i].Payload, stored.Payloads = nil, append(stored.Payloads, q.forFirstRelease(payload))
		stored.Exact = append(stored.Exact, payload)
	}
	p, err := newPlan(s.Name, stored)
	if err != nil {
		return nil, nil, err
	}
	if text, replaced := p.cron.WithoutAliases(); replaced {
		if _, err := cron.Parse(text); err != nil {
			return nil, nil, errs.Invalid("Cron", "%w", err)
		}
		stored.Cron, stored.Written = text, s.Cron
	}
	// What a tick would register must be valid.
	trial := tick{at: p.local(time.Now()), previous: time.Now().Add(-time.Hour)}
	if _, err := q.buildTick(p, trial, func(t *Task) *Task { return t }); err != nil {
		return nil, nil, err
	}
	exact := stored.Exact
	stored.Exact = nil // a second form does not count toward the limit
	definition, err := codec.Append(nil, &stored, q.cfg.MaxValueBytes+scheduleRoom)
	if err == nil && !slices.EqualFunc(exact, stored.Payloads, bytes.Equal) {
		stored.Exact = exact
		definition, err = codec.Append(nil, &stored, 2*(q.cfg.MaxValueBytes+scheduleRoom))
	}
	if err != nil {
		return nil, nil, errs.TooLarge("Tasks", q.cfg.MaxValueBytes+scheduleRoom)
	}
	return p, definition, nil
}

// inTask says which of a schedule's tasks is at fault.
func inTask(i int, err error) error { return fmt.Errorf("in Tasks[%d]: %w", i, err) }

// checkZone makes sure that every replica can find the zone by its name.
func checkZone(zone *time.Location) error {
	name := zone.String()
	named, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return errs.Invalid("Location", "%.80q is no named zone; use time.LoadLocation", name)
	}
	for _, t := range []time.Time{time.Now(), time.Now().AddDate(0, 6, 0)} {
		if t.In(zone).Format(time.RFC3339) != t.In(named).Format(time.RFC3339) {
			return errs.Invalid("Location", "%.80q is not the zone of that name; use time.LoadLocation", name)
		}
	}
	return nil
}

func newPlan(name string, stored storedSchedule) (*plan, error) {
	p := &plan{Schedule: Schedule{Name: name, Cron: cmp.Or(stored.Written, stored.Cron), CatchUp: stored.CatchUp, Tasks: slices.Clone(stored.Tasks)}}
	if stored.Exact != nil {
		stored.Payloads = stored.Exact
	}
	var err error
	if p.Location, err = time.LoadLocation(stored.Zone); err != nil {
		return nil, errs.Invalid("Location", "%w", err)
	}
	if p.cron, err = cron.Parse(p.Cron); err != nil {
		return nil, errs.Invalid("Cron", "%w", err)
	}
	switch {
	case int(p.CatchUp) >= len(catchUpNames):
		return nil, errs.Invalid("CatchUp", "there is no %v", p.CatchUp)
	case len(p.Tasks) == 0 || len(p.Tasks) != len(stored.Payloads):
		return nil, errs.Invalid("Tasks", "there are none")
	case len(p.Tasks) > maxScheduleTasks:
		return nil, fmt.Errorf("the list of Tasks is %w: the limit is %d", ErrTooLarge, maxScheduleTasks)
	}

	p.own = map[Ref]*Task{}
	for i := range p.Tasks {
		t := &p.Tasks[i]
		t.Payload = encodedPayload(stored.Payloads[i])
		ref := p.ownRef(t.ref())
		switch other := p.own[ref]; {
		case !t.RunAt.IsZero():
			return nil, inTask(i, errs.Invalid("RunAt", "a Schedule's task is due at its tick, or a Delay after it"))
		case len(t.ID) > maxOwnIDBytes:
			return nil, inTask(i, errs.TooLarge("ID", maxOwnIDBytes))
		case other == nil || other.Mode != Mode{}:
			p.own[ref] = t
		case t.Mode == Mode{}:
			return nil, inTask(i, errs.Invalid("ID", "an earlier task has the same Type and ID"))
		}
	}
	return p, nil
}

// ownRef returns the one form of a Ref that may name a task of the schedule.
func (p *plan) ownRef(ref Ref) Ref {
	ref.ID = cmp.Or(ref.ID, p.Name)
	return ref
}

func decodeSchedule(stored *store.Schedule) (*plan, tickState, error) {
	var definition storedSchedule
	state, err := decodeTickState(stored.State)
	if err = cmp.Or(err, value(stored.Definition).decode(&definition)); err != nil {
		return nil, state, fmt.Errorf("%w: %v", errs.ErrDamaged, err) //nolint:errorlint // A missing value must not read as ErrNotFound.
	}
	p, err := newPlan(stored.Name, definition)
	return p, state, err
}

func (p *plan) next(after time.Time) time.Time { return p.cron.Next(after.In(p.Location)) }

func (p *plan) hasTick(at time.Time) bool {
	return !at.IsZero() && p.next(at.Add(-time.Millisecond)).Equal(at)
}

func (p *plan) local(t time.Time) time.Time {
	if t.IsZero() {
		return time.Time{}
	}
	return t.In(p.Location)
}

func (p *plan) hasDependency(match func(Dependency) bool) bool {
	return slices.ContainsFunc(p.Tasks, func(t Task) bool { return slices.ContainsFunc(t.DependsOn, match) })
}

// previousTickTargets returns the tasks that the next tick depends on, by their own Refs.
func (p *plan) previousTickTargets() (targets []Ref) {
	for i := range p.Tasks {
		for _, d := range p.Tasks[i].DependsOn {
			if d.PreviousTick {
				targets = append(targets, p.ownRef(d.ref()))
			}
		}
	}
	slices.SortFunc(targets, func(a, b Ref) int { return compareRefs(store.Ref(a), store.Ref(b)) })
	return slices.Compact(targets)
}

// namedTasks returns the own Refs of the tasks whose IDs are not generated.
func (p *plan) namedTasks() (refs []Ref) {
	for i := range p.Tasks {
		if t := &p.Tasks[i]; t.Mode == (Mode{}) {
			refs = append(refs, p.ownRef(t.ref()))
		}
	}
	return refs
}

func (p *plan) catchUp() CatchUp {
	if p.hasDependency(func(d Dependency) bool { return d.PreviousTick }) {
		return cmp.Or(p.CatchUp, CatchUpAll)
	}
	return cmp.Or(p.CatchUp, CatchUpLatest)
}

// shown returns the schedule with payloads that an application can read, and store again.
func (p *plan) shown() Schedule {
	s := p.Schedule
	s.Tasks = slices.Clone(s.Tasks)
	for i := range s.Tasks {
		t := &s.Tasks[i]
		encoded, _ := t.Payload.(encodedPayload)
		t.Payload = nil
		_ = codec.DecodeExact(encoded, &t.Payload)
		if text, ok := t.Payload.([]byte); ok && t.URL != "" {
			t.Payload = json.RawMessage(text)
		}
	}
	return s
}
