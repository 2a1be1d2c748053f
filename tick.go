package dueq

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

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
	// arrived says that their registrations have left the outbox, so one that is absent is gone.
	arrived bool
	// backfill makes its tasks due from now.
	backfill bool
	// old says that a later tick has fired, so that what is kept stays as it is.
	old bool
}

// A firing is what some ticks register.
type firing struct {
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
		t.ID = p.tickRef(t.ref(), k.at).ID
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
			return t, nil, invalid(fmt.Sprintf("DependsOn[%d]", i), "it names a task with a Mode, whose ID is generated")
		case !d.PreviousTick:
			d.ID = p.tickRef(d.ref(), k.at).ID
		default:
			if keeps = append(keeps, p.tickRef(d.ref(), k.at)); k.previous.IsZero() {
				continue
			}
			d = p.onPreviousTick(d, k)
		}
		t.DependsOn = append(t.DependsOn, d)
	}
	return t, keeps, nil
}

// onPreviousTick returns a dependency with the ID that its task had in the tick before.
func (p *plan) onPreviousTick(d Dependency, k tick) Dependency {
	own := p.ownRef(d.ref())
	d.PreviousTick = false
	// The ID of a kept task has the zone that the schedule had then.
	for _, ref := range k.kept {
		at := strings.LastIndexByte(ref.ID, '@')
		if at < 0 || (Ref{ref.Type, ref.ID[:at], ref.ShardKey}) != own {
			continue
		}
		if fired, err := time.Parse(time.RFC3339, ref.ID[at+1:]); err == nil && fired.Equal(k.previous) {
			d.ID = ref.ID
			return d
		}
	}
	// That tick may never have had the task, or not have kept it.
	d.ID, d.IfExists = p.tickRef(own, k.previous).ID, true
	return d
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

// fireDue fires as many of a schedule's due ticks as one script takes. If more
// are due, its timer says so. The ticks and the move of its cursor are one write.
func (q *Queue) fireDue(ctx context.Context, name string) (all firing, fired int, err error) {
	err = q.editSchedule(ctx, name, func(p *plan, state *tickState, now time.Time) (*store.ScheduleChange, error) {
		change := &store.ScheduleChange{Repeatable: true}
		all, fired = firing{}, 0
		state.Next = p.skipMissed(state.Next, now)
		for ; !state.Next.IsZero() && !state.Next.After(now) && !change.Full(); fired++ {
			k := tick{at: p.local(state.Next), previous: state.Last, kept: state.Kept}
			k.arrived = fired == 0 && q.keptHaveArrived(ctx, p)
			f, err := q.addTickSafely(ctx, change, p, k)
			if err != nil {
				return nil, err
			}
			q.advance(state, change, k.at, &f)
			all.registrations, all.pinned = append(all.registrations, f.registrations...), append(all.pinned, f.pinned...)
			state.Next = p.next(state.Next)
		}
		return change, nil
	})
	if errors.Is(err, ErrNotFound) {
		return firing{}, 0, nil
	}
	if err != nil {
		return firing{}, 0, scheduleFailure("fire", name, err)
	}
	return all, fired, nil
}

// advance makes a tick the schedule's last, and lets go of what was kept for it.
func (q *Queue) advance(state *tickState, change *store.ScheduleChange, at time.Time, f *firing) {
	for _, ref := range state.Kept {
		change.Messages = append(change.Messages, q.store.PinMessage(store.Ref(ref), store.PinSpan))
		f.pinned = append(f.pinned, store.Ref(ref))
	}
	state.Last, state.Kept = at, f.kept
}

// keptHaveArrived delivers what the schedule's earlier ticks have left in the
// outbox, and says so. It spares the calls where no dependency would care.
func (q *Queue) keptHaveArrived(ctx context.Context, p *plan) bool {
	ctx, cancel := context.WithTimeout(ctx, store.PollInterval)
	defer cancel()
	return p.hasDependency(func(d Dependency) bool { return d.PreviousTick && d.IfExists }) &&
		q.store.Drain(ctx, q.store.SchedulePartition(p.Name)) == nil
}

func (q *Queue) addTick(ctx context.Context, change *store.ScheduleChange, p *plan, k tick) (firing, error) {
	f, err := q.buildTick(p, k, func(t *Task) *Task { return q.prepare(ctx, t) })
	for i := range f.registrations {
		change.Messages = append(change.Messages, q.store.RegisterMessage(&f.registrations[i]))
	}
	return f, err
}

// addTickSafely is addTick for the compensation loop. A panic in Config.Prepare, or in the
// marshaling of a payload that it sets, would otherwise end each replica in turn.
func (q *Queue) addTickSafely(ctx context.Context, change *store.ScheduleChange, p *plan, k tick) (f firing, err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("preparing its tasks panicked: %v\n%s", panicked, debug.Stack())
		}
	}()
	return q.addTick(ctx, change, p, k)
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

// FireSchedule registers the tasks of a past tick of a schedule now, to fill a gap.
// Those that exist are duplicates, and stay as they are. The schedule's next tick
// does not change, but follows this one if it comes after the last that fired.
//
// A dependency on the previous tick means the one before by the cron expression,
// and is met if that has no such task; so fill gaps in order. Only a task that the
// schedule keeps for its next tick is waited for in any case.
func (q *Queue) FireSchedule(ctx context.Context, name string, at time.Time) error {
	var f firing
	err := q.editSchedule(ctx, name, func(p *plan, state *tickState, now time.Time) (_ *store.ScheduleChange, err error) {
		if err := checkTime("tick", at); err != nil {
			return nil, err
		}
		if next := p.next(at.Add(-time.Millisecond)); at.IsZero() || !next.Equal(at) {
			return nil, invalid("tick", "%s is no tick of %q in %v", at.Format(time.RFC3339Nano), p.Cron, p.Location)
		}
		if at.After(now) {
			return nil, invalid("tick", "%s is yet to come", at.Format(time.RFC3339))
		}
		// A tick that is still owed will fire in its turn, and become the last then.
		old := state.Last.IsZero() || !at.After(state.Last) || !state.Next.IsZero() && !at.Before(state.Next)
		change := &store.ScheduleChange{}
		f, err = q.addTick(ctx, change, p, tick{
			at: p.local(at), previous: p.cron.Prev(p.local(at)),
			kept: state.Kept, arrived: q.keptHaveArrived(ctx, p), backfill: true, old: old,
		})
		if !old {
			q.advance(state, change, at, &f)
		}
		return change, err
	})
	if err == nil {
		q.unpinTick(ctx, name, &f)
	}
	return scheduleFailure("fire", name, err)
}
