package dueq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// missedAfter is how late a tick may be before CatchUp decides about it.
const missedAfter = time.Minute

// A tick is one firing of a schedule.
type tick struct {
	at time.Time
	// previous is the tick before, or zero at the first.
	previous time.Time
	// kept are the tasks that are pinned for the schedule's next tick.
	kept []Ref
	// stored and storedBefore are what has been found of this tick and of the previous one.
	stored, storedBefore storedTick
	// arrived says that the kept tasks' registrations have left the outbox, so one that is absent is gone.
	arrived bool
	// backfill makes its tasks due from now.
	backfill bool
	// old says that a later tick has fired, so that what is kept stays as it is.
	old bool
}

// A firing is what some ticks register.
type firing struct {
	ticks         int
	registrations []store.Registration
	// kept are pinned until the next tick has fired, and pinned until this one's edges are stored.
	kept   []Ref
	pinned []store.Ref
}

// buildTick returns the registrations of a tick, of tasks that have been through prepare.
func (q *Queue) buildTick(p *plan, k tick, prepare func(*Task) *Task) (f firing, err error) {
	for i := range p.Tasks {
		t, keeps, err := p.taskAt(p.Tasks[i], k)
		var r store.Registration
		if err == nil {
			r, err = q.registration(prepare(&t), origin{tick: k.at})
		}
		if err != nil {
			return f, inTask(i, err)
		}
		for j := range r.DependsOn {
			r.DependsOn[j].Expected = !k.arrived && slices.Contains(k.kept, Ref(r.DependsOn[j].Ref))
		}
		f.registrations, f.kept = append(f.registrations, r), append(f.kept, keeps...)
	}
	slices.SortFunc(f.kept, func(a, b Ref) int { return compareRefs(store.Ref(a), store.Ref(b)) })
	f.kept = slices.Compact(f.kept)
	if k.old {
		// A pin of its own would end by unpinning a task that the schedule keeps.
		f.kept = k.kept
	}
	for i := range f.registrations {
		if r := &f.registrations[i]; slices.Contains(f.kept, Ref(r.Ref)) {
			r.Pin = Forever
		}
	}
	f.pinned, _ = q.link(f.registrations)
	_, err = refuseCycles(f.registrations)
	return f, err
}

// taskAt returns one of the schedule's tasks as a tick registers it, and those of
// the tick's tasks that it will depend on at the next.
func (p *plan) taskAt(t Task, k tick) (_ Task, keeps []Ref, err error) {
	if t.Mode == (Mode{}) {
		t.ID = p.refAt(t.ref(), k.at, k.stored).ID
		if !k.backfill && t.Delay >= 0 {
			t.RunAt, t.Delay = k.at.Add(t.Delay), 0
		}
	}
	declared := t.DependsOn
	t.DependsOn = nil
	for i, d := range declared {
		switch target := p.own[p.ownRef(d.ref())]; {
		case target == nil:
		case target.Mode != Mode{}:
			return t, nil, errs.Invalid(fmt.Sprintf("DependsOn[%d]", i), "it names a task with a Mode, whose ID is generated")
		case !d.PreviousTick:
			d.ID = p.refAt(d.ref(), k.at, k.stored).ID
		default:
			if keeps = append(keeps, p.refAt(d.ref(), k.at, k.stored)); k.previous.IsZero() {
				continue
			}
			d = p.onPreviousTick(d, k)
		}
		t.DependsOn = append(t.DependsOn, d)
	}
	return t, keeps, nil
}

// refAt returns the Ref of one of the schedule's tasks at a tick, of which some tasks may be stored.
func (p *plan) refAt(own Ref, at time.Time, stored storedTick) Ref {
	return cmp.Or(stored.refs[p.ownRef(own)], p.tickRef(own, at))
}

// onPreviousTick returns a dependency with the ID that its task had in the tick before.
func (p *plan) onPreviousTick(d Dependency, k tick) Dependency {
	own := p.ownRef(d.ref())
	ref, kept := k.keptRef(own)
	if !kept {
		// That tick may never have had the task, or not have kept it.
		ref, d.IfExists = p.refAt(own, k.previous, k.storedBefore), true
	}
	d.ID, d.PreviousTick = ref.ID, false
	return d
}

// keptRef returns the Ref of a task in the tick before, if the schedule has kept it.
// Its ID has the zone that the schedule had then.
func (k *tick) keptRef(own Ref) (_ Ref, kept bool) {
	for _, ref := range k.kept {
		at := strings.LastIndexByte(ref.ID, '@')
		if at < 0 || (Ref{ref.Type, ref.ID[:at], ref.ShardKey}) != own {
			continue
		}
		if fired, err := time.Parse(time.RFC3339, ref.ID[at+1:]); err == nil && fired.Equal(k.previous) {
			return ref, true
		}
	}
	return Ref{}, false
}

// skipMissed returns the first tick from next on that is to fire.
func (p *plan) skipMissed(next, now time.Time) time.Time {
	if p.catchUp() == CatchUpAll || next.IsZero() || now.Sub(next) <= missedAfter {
		return next
	}
	timely := p.next(now.Add(-missedAfter - time.Millisecond))
	if p.catchUp() == CatchUpNone || !timely.IsZero() && !timely.After(now) {
		return timely
	}
	return later(p.cron.Prev(now.In(p.Location)), next)
}

// fireDue is fireTicks for a sweep. It waits for Prepare until ctx ends or, unless it is patient,
// for callbackPatience. The firing then goes on in the background, and until it has ended, this
// process leaves the schedule alone.
func (q *Queue) fireDue(ctx context.Context, name string, patient bool) (firing, error) {
	if q.firings.isOverdue(name) {
		return firing{}, errs.WrapSchedule("fire", name, prepareFault(errCallbackOverdue))
	}
	var (
		f   firing
		err error
	)
	fire := func(w watchdog) {
		if patient || q.cfg.Prepare == nil {
			w = watchdog{}
		}
		f, err = q.fireTicks(ctx, name, w)
	}
	fault := q.firings.watch(ctx, name, fire, func(fault error) {
		switch {
		case fault != nil:
			q.logUnfired(errs.WrapSchedule("fire", name, prepareFault(fault)))
		case err == nil:
			q.unpinTick(ctx, name, &f)
		case ctx.Err() == nil:
			q.logUnfired(err)
		}
	})
	switch {
	case fault == nil:
		return f, err
	case !errors.Is(fault, ctx.Err()):
		fault = prepareFault(fault)
	}
	return firing{}, errs.WrapSchedule("fire", name, fault)
}

func prepareFault(err error) error { return fmt.Errorf("preparing its tasks %w", err) }

// fireTicks fires as many of a schedule's due ticks as one script takes. If more
// are due, its timer says so. The ticks and the move of its cursor are one write.
func (q *Queue) fireTicks(ctx context.Context, name string, w watchdog) (f firing, err error) {
	err = q.editSchedule(ctx, name, func(p *plan, state *tickState, now time.Time) (_ *store.ScheduleChange, err error) {
		change := &store.ScheduleChange{Repeatable: true}
		state.Next = p.skipMissed(state.Next, now)
		f, err = q.addTicksThrough(ctx, change, p, state, now, w)
		return change, err
	})
	if errors.Is(err, ErrNotFound) {
		return firing{}, nil
	}
	if err != nil {
		return firing{}, errs.WrapSchedule("fire", name, err)
	}
	return f, nil
}

// addTicksThrough adds the ticks from the schedule's next up to a time, until the change is full.
func (q *Queue) addTicksThrough(ctx context.Context, change *store.ScheduleChange, p *plan, state *tickState, until time.Time, w watchdog) (all firing, _ error) {
	for ; !state.Next.IsZero() && !state.Next.After(until) && !change.Full(); all.ticks++ {
		k, err := q.nextTick(ctx, p, state, all.ticks == 0)
		if err != nil {
			return all, err
		}
		f, err := q.addTick(ctx, change, p, k, w)
		if err != nil {
			return all, err
		}
		q.advance(state, change, k.at, &f)
		all.registrations, all.pinned = append(all.registrations, f.registrations...), append(all.pinned, f.pinned...)
		state.Next = p.next(state.Next)
	}
	return all, nil
}

// nextTick returns the tick that the schedule is to fire next. first says that the caller
// has added no other tick to its change, so that what earlier ones registered can be looked up.
func (q *Queue) nextTick(ctx context.Context, p *plan, state *tickState, first bool) (k tick, err error) {
	k = tick{at: p.local(state.Next), previous: state.Last, kept: state.Kept}
	if first {
		k.arrived = p.hasDependency(func(d Dependency) bool { return d.PreviousTick && d.IfExists }) && q.deliverTicks(ctx, p)
		err = q.findPrevious(ctx, p, &k)
	}
	return k, err
}

// deliverTicks delivers what the schedule's earlier ticks have left in the outbox,
// and reports whether all of it has arrived.
func (q *Queue) deliverTicks(ctx context.Context, p *plan) bool {
	ctx, cancel := context.WithTimeout(ctx, store.PollInterval)
	defer cancel()
	return q.store.DrainMailbox(ctx, q.store.SchedulePartition(p.Name)) == nil
}

// addTick adds the registrations of a tick to a change.
func (q *Queue) addTick(ctx context.Context, change *store.ScheduleChange, p *plan, k tick, w watchdog) (firing, error) {
	defer w.disarm()
	f, err := q.buildTick(p, k, func(t *Task) *Task {
		w.arm()
		return q.prepare(ctx, t)
	})
	for i := range f.registrations {
		change.Messages = append(change.Messages, q.store.RegisterMessage(&f.registrations[i]))
	}
	// A Prepare that has given up because ctx ended has not done its work.
	return f, cmp.Or(ctx.Err(), err)
}

// unpinTick lets go of the tasks that a firing had pinned. If it cannot, the pins run out.
func (q *Queue) unpinTick(ctx context.Context, name string, f *firing) {
	var dependants []int
	for i := range f.registrations {
		if r := &f.registrations[i]; len(r.DependsOn) > 0 {
			dependants = append(dependants, q.store.PartitionOf(r.Ref))
		}
	}
	slices.Sort(dependants)
	_ = q.store.Unpin(ctx, f.pinned, append([]int{q.store.SchedulePartition(name)}, slices.Compact(dependants)...))
}
