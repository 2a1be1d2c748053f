package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq/internal/content"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/register"
	"github.com/dueq/dueq/internal/store"
)

// A tick is one instant at which a schedule fires, with all that is needed to name its tasks
// and their dependencies. This file turns a tick into registrations, without calling Redis.
type tick struct {
	at time.Time
	// previous is the tick that PreviousTick dependencies refer to. It is zero at a schedule's first tick.
	previous time.Time
	// kept is the cursor's Kept before this tick.
	kept []store.Ref
	// keptDelivered is set if the registrations of the kept tasks have left the mailbox.
	// A kept task that is absent has then been deleted, and is not still on its way.
	keptDelivered bool
	// found and foundPrevious are the tasks of this tick and of the previous one that Redis already has.
	found, foundPrevious foundTick
	// backfill makes the tasks due from now, instead of from the tick.
	backfill bool
	// superseded is set if this tick or a later one has fired already. Firing it then leaves the
	// cursor unchanged.
	superseded bool
}

// A firing is what one tick registers.
type firing struct {
	registrations []store.Registration
	// kept stay pinned until the next tick has fired.
	kept []store.Ref
	// pinned stay pinned until the registrations' dependencies are stored.
	pinned []store.Ref
}

// buildTick returns the registrations of a tick. prepare, unless it is nil, may change each task first.
func (c *compiledSchedule) buildTick(encoder content.Encoder, tk tick, prepare func(*register.Task)) (f firing, err error) {
	for i := range c.Tasks {
		t, keep, err := c.taskAt(c.Tasks[i], tk)
		if err != nil {
			return f, inTask(i, err)
		}
		if prepare != nil {
			prepare(&t)
		}
		r, err := register.Build(encoder, &t, register.Origin{Tick: tk.at})
		if err != nil {
			return f, inTask(i, err)
		}
		for j := range r.DependsOn {
			r.DependsOn[j].Expected = !tk.keptDelivered && slices.Contains(tk.kept, r.DependsOn[j].Ref)
		}
		f.registrations, f.kept = append(f.registrations, r), append(f.kept, keep...)
	}
	slices.SortFunc(f.kept, store.CompareRefs)
	f.kept = slices.Compact(f.kept)
	if tk.superseded {
		// If this tick gave a kept task a pin that expires, Unpin would release that task too early.
		f.kept = tk.kept
	}
	for i := range f.registrations {
		if r := &f.registrations[i]; slices.Contains(f.kept, r.Ref) {
			r.Pin = store.Forever
		}
	}
	f.pinned = register.Link(f.registrations).Pinned
	_, err = register.CheckCycles(f.registrations)
	return f, err
}

// taskAt returns one of the schedule's tasks as a tick registers it. keep are this tick's tasks
// that t depends on at the next tick.
func (c *compiledSchedule) taskAt(t register.Task, tk tick) (_ register.Task, keep []store.Ref, err error) {
	if !t.HasMode() {
		t.Ref = c.resolve(t.Ref, tk.at, tk.found)
		if !tk.backfill && t.Delay >= 0 {
			t.RunAt, t.Delay = tk.at.Add(t.Delay), 0
		}
	}
	declared := t.DependsOn
	t.DependsOn = nil
	for i, d := range declared {
		switch target := c.byBaseRef[c.baseRef(d.Target())]; {
		case target == nil: // It names a task outside the schedule.
		case target.HasMode():
			return t, nil, errs.Invalid(fmt.Sprintf("DependsOn[%d]", i), "it names a task with a Mode, whose ID is generated")
		case !d.PreviousTick:
			d.ID = c.resolve(d.Target(), tk.at, tk.found).ID
		default:
			keep = append(keep, c.resolve(d.Target(), tk.at, tk.found))
			if tk.previous.IsZero() {
				continue
			}
			d = c.resolvePrevious(d, tk)
		}
		t.DependsOn = append(t.DependsOn, d)
	}
	return t, keep, nil
}

// resolve returns the Ref of one of the schedule's tasks at a tick. If Redis has
// that task already, perhaps with another zone in its ID, it returns the stored Ref.
func (c *compiledSchedule) resolve(ref store.Ref, at time.Time, found foundTick) store.Ref {
	return cmp.Or(found.refs[c.baseRef(ref)], c.RefAt(ref, at))
}

// resolvePrevious turns a PreviousTick dependency into an ordinary one.
func (c *compiledSchedule) resolvePrevious(d register.Dependency, tk tick) register.Dependency {
	base := c.baseRef(d.Target())
	ref, isKept := tk.keptRef(base)
	if !isKept {
		// The previous tick may never have had the task, or its record may be gone.
		ref, d.IfExists = c.resolve(base, tk.previous, tk.foundPrevious), true
	}
	d.ID, d.PreviousTick = ref.ID, false
	return d
}

// keptRef returns the Ref that a task had at the previous tick, if the schedule has kept that task.
// Its ID has the zone that the schedule had then.
func (tk *tick) keptRef(base store.Ref) (_ store.Ref, isKept bool) {
	for _, ref := range tk.kept {
		at := strings.LastIndexByte(ref.ID, '@')
		if at < 0 || (store.Ref{Type: ref.Type, ID: ref.ID[:at], ShardKey: ref.ShardKey}) != base {
			continue
		}
		if fired, err := time.Parse(time.RFC3339, ref.ID[at+1:]); err == nil && fired.Equal(tk.previous) {
			return ref, true
		}
	}
	return store.Ref{}, false
}
