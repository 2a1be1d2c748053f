package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/content"
	"github.com/dueq/dueq/internal/cron"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/register"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

const (
	maxTasks = 1000
	// maxBaseIDBytes leaves room for a tick with an offset, even in a zone such as London that has none in winter.
	maxBaseIDBytes = validate.MaxKeyBytes - len("@2006-01-02T15:04:05+07:00")
)

// A compiledSchedule is a valid schedule whose expression is parsed and whose payloads are
// content.Encoded. It does not change once it is made.
type compiledSchedule struct {
	Schedule
	cron *cron.Expression
	// byBaseRef has the task that a dependency within the schedule means by a base Ref.
	byBaseRef map[store.Ref]*register.Task
}

// Validate returns the error with which Manager.Set would refuse a new schedule. It makes no call to Redis.
func Validate(encoder content.Encoder, s Schedule) error {
	compiled, _, err := compile(encoder, s)
	if err == nil && compiled.next(time.Now()).IsZero() {
		return ErrNoTick
	}
	return err
}

// compile validates an application's schedule, and also returns its stored definition.
func compile(encoder content.Encoder, s Schedule) (_ *compiledSchedule, definition []byte, err error) {
	s.Location = cmp.Or(s.Location, time.UTC)
	if err := validateName(s.Name); err != nil {
		return nil, nil, err
	}
	if s.Location, err = namedZone(s.Location); err != nil {
		return nil, nil, err
	}
	s.Tasks = slices.Clone(s.Tasks)
	for i := range s.Tasks {
		t := &s.Tasks[i]
		payload, err := encoder.AppendPayload(nil, t.Payload, t.URL != "")
		if err != nil {
			return nil, nil, inTask(i, err)
		}
		t.Payload = content.Encoded(payload)
	}
	compiled, err := newCompiledSchedule(s)
	if err != nil {
		return nil, nil, err
	}
	// Building one tick validates the tasks as every later tick will.
	sample := tick{at: compiled.inZone(time.Now()), previous: time.Now().Add(-time.Hour)}
	if _, err := compiled.buildTick(encoder, sample, nil); err != nil {
		return nil, nil, err
	}
	definition, err = compiled.encode(encoder)
	return compiled, definition, err
}

func validateName(name string) error { return validate.RequiredName("Name", name) }

// namedZone returns a zone as every replica will load it by its name, or an error if that is another zone.
func namedZone(zone *time.Location) (*time.Location, error) {
	name := zone.String()
	named, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, errs.Invalid("Location", "%.80q is no named zone; use time.LoadLocation", name)
	}
	for _, t := range []time.Time{time.Now(), time.Now().AddDate(0, 6, 0)} {
		if t.In(zone).Format(time.RFC3339) != t.In(named).Format(time.RFC3339) {
			return nil, errs.Invalid("Location", "%.80q is not the zone of that name; use time.LoadLocation", name)
		}
	}
	return named, nil
}

// inTask says which of a schedule's tasks is at fault.
func inTask(i int, err error) error {
	return &errs.ElementError{Index: i, Prefix: fmt.Sprintf("in Tasks[%d]: ", i), Err: err}
}

// newCompiledSchedule takes a schedule whose payloads are encoded, and makes the checks that
// apply to a stored schedule as well as to a new one.
func newCompiledSchedule(s Schedule) (*compiledSchedule, error) {
	expression, err := cron.Parse(s.Cron)
	switch {
	case err != nil:
		return nil, errs.Invalid("Cron", "%w", err)
	case !slices.Contains([]CatchUp{"", CatchUpLatest, CatchUpAll, CatchUpNone}, s.CatchUp):
		return nil, errs.Invalid("CatchUp", "there is no %v", s.CatchUp)
	case len(s.Tasks) == 0:
		return nil, errs.Invalid("Tasks", "there are none")
	case len(s.Tasks) > maxTasks:
		return nil, fmt.Errorf("the list of Tasks is %w: the limit is %d", errs.ErrTooLarge, maxTasks)
	}

	c := &compiledSchedule{Schedule: s, cron: expression, byBaseRef: map[store.Ref]*register.Task{}}
	for i := range s.Tasks {
		t := &s.Tasks[i]
		base := s.baseRef(t.Ref)
		switch earlier := c.byBaseRef[base]; {
		case !t.RunAt.IsZero():
			return nil, inTask(i, errs.Invalid("RunAt", "a Schedule's task is due at its tick, or a Delay after it"))
		case len(t.Ref.ID) > maxBaseIDBytes:
			return nil, inTask(i, errs.TooLarge("ID", maxBaseIDBytes))
		case earlier == nil || earlier.HasMode():
			c.byBaseRef[base] = t
		case !t.HasMode():
			return nil, inTask(i, errs.Invalid("ID", "an earlier task has the same Type and ID"))
		}
	}
	return c, nil
}

// next returns the first tick after a time, or zero if there is none.
func (c *compiledSchedule) next(after time.Time) time.Time { return c.cron.Next(after.In(c.Location)) }

// previous returns the last tick before a time, or zero if there is none.
func (c *compiledSchedule) previous(before time.Time) time.Time {
	return c.cron.Prev(before.In(c.Location))
}

func (c *compiledSchedule) isTick(at time.Time) bool {
	return !at.IsZero() && c.next(at.Add(-time.Millisecond)).Equal(at)
}

// inZone returns a time in the schedule's zone. The zero time stays as it is.
func (c *compiledSchedule) inZone(t time.Time) time.Time {
	if t.IsZero() {
		return time.Time{}
	}
	return t.In(c.Location)
}

func (c *compiledSchedule) hasDependency(match func(register.Dependency) bool) bool {
	return slices.ContainsFunc(c.Tasks, func(t register.Task) bool { return slices.ContainsFunc(t.DependsOn, match) })
}

// previousTickTargets returns the base Refs of the tasks that the next tick depends on.
func (c *compiledSchedule) previousTickTargets() (targets []store.Ref) {
	for i := range c.Tasks {
		for _, d := range c.Tasks[i].DependsOn {
			if d.PreviousTick {
				targets = append(targets, c.baseRef(d.Target()))
			}
		}
	}
	slices.SortFunc(targets, store.CompareRefs)
	return slices.Compact(targets)
}

// namedTasks returns the base Refs of the tasks that have no Mode, and so no generated ID.
func (c *compiledSchedule) namedTasks() (refs []store.Ref) {
	for i := range c.Tasks {
		if t := &c.Tasks[i]; !t.HasMode() {
			refs = append(refs, c.baseRef(t.Ref))
		}
	}
	return refs
}

// catchUp returns the schedule's CatchUp, or else its default.
func (c *compiledSchedule) catchUp() CatchUp {
	if c.hasDependency(func(d register.Dependency) bool { return d.PreviousTick }) {
		return cmp.Or(c.CatchUp, CatchUpAll)
	}
	return cmp.Or(c.CatchUp, CatchUpLatest)
}

// skipMissed returns the first tick from next on that is to fire, according to CatchUp.
func (c *compiledSchedule) skipMissed(next, now time.Time) time.Time {
	if c.catchUp() == CatchUpAll || next.IsZero() || now.Sub(next) <= missedAfter {
		return next
	}
	firstNotMissed := c.next(now.Add(-missedAfter - time.Millisecond))
	if c.catchUp() == CatchUpNone || !firstNotMissed.IsZero() && !firstNotMissed.After(now) {
		return firstNotMissed
	}
	return later(c.previous(now), next)
}
