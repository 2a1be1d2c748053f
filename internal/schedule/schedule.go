// Package schedule stores cron schedules and fires their ticks.
//
// Redis keeps two values for a schedule, both of which only Go reads: its definition, and a cursor
// that says how far it has come. When its timer is due, the compensation loop calls [Manager.FireDue].
// That works out the due ticks and their tasks. One script then moves the cursors of many schedules and posts
// the registrations, unless another replica has changed a schedule meanwhile. So each tick fires once.
package schedule

import (
	"cmp"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/register"
	"github.com/dueq/dueq/internal/store"
)

// ErrNoTick refuses a cron expression whose last tick has passed.
var ErrNoTick = errs.Invalid("Cron", "it has no tick to come")

// CatchUp is the text of a dueq.CatchUp, which is also its stored form. It is empty for the default.
type CatchUp string

// The ways to catch up.
const (
	CatchUpLatest CatchUp = "latest"
	CatchUpAll    CatchUp = "all"
	CatchUpNone   CatchUp = "none"
)

// Schedule is the engine's form of dueq.Schedule, which documents the fields.
type Schedule struct {
	Name     string
	Cron     string
	Location *time.Location
	Tasks    []register.Task
	CatchUp  CatchUp
}

// baseRef returns the Ref by which a schedule knows one of its tasks. The ID of a
// base Ref has no tick yet, and is the schedule's name if the task has none.
func (s *Schedule) baseRef(ref store.Ref) store.Ref {
	ref.ID = cmp.Or(ref.ID, s.Name)
	return ref
}

// RefAt returns the Ref that one of the schedule's tasks gets at a tick.
func (s *Schedule) RefAt(ref store.Ref, tick time.Time) store.Ref {
	return withTick(s.baseRef(ref), tick.In(cmp.Or(s.Location, time.UTC)))
}

// withTick adds a tick, in its own zone, to the ID of a base Ref.
func withTick(base store.Ref, tick time.Time) store.Ref {
	base.ID += "@" + tick.Format(time.RFC3339)
	return base
}

func later(a, b time.Time) time.Time {
	if a.Before(b) {
		return b
	}
	return a
}
