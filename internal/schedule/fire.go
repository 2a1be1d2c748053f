package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dueq/dueq/internal/callback"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/register"
	"github.com/dueq/dueq/internal/store"
)

// FireDue fires as many of a schedule's due ticks as one script takes. If more are due, its timer stays due.
//
// With waitForPrepare it waits for Config.Prepare until ctx ends, and otherwise for the timeout of package
// callback. The firing then goes on in the background, and until it ends this process does not fire the schedule.
func (m *Manager) FireDue(ctx context.Context, name string, waitForPrepare bool) (Firing, error) {
	if m.firings.IsOverdue(name) {
		return Firing{}, errs.WrapSchedule("fire", name, prepareFault(callback.ErrOverdue))
	}
	var (
		f   Firing
		err error
	)
	fire := func(w callback.Watchdog) {
		if waitForPrepare || m.prepare == nil {
			w = callback.Watchdog{}
		}
		f, err = m.fireDue(ctx, name, w)
	}
	onLateEnd := func(fault error) {
		switch {
		case fault != nil:
			m.LogFireError(errs.WrapSchedule("fire", name, prepareFault(fault)))
		case err == nil:
			m.Unpin(ctx, name, f)
		case ctx.Err() == nil:
			m.LogFireError(err)
		}
	}
	fault := m.firings.Watch(ctx, name, fire, onLateEnd)
	switch {
	case fault == nil:
		return f, err
	case !errors.Is(fault, ctx.Err()):
		fault = prepareFault(fault)
	}
	return Firing{}, errs.WrapSchedule("fire", name, fault)
}

// LogFireError logs an error of FireDue that no caller receives.
func (m *Manager) LogFireError(err error) {
	m.log.Error("dueq: a schedule could not fire, and will be tried again", "error", err)
}

// Unpin releases the tasks that a Firing has pinned, once its dependencies are stored.
// If it fails, the pins run out.
func (m *Manager) Unpin(ctx context.Context, name string, f Firing) {
	var dependants []store.Ref
	for i := range f.registrations {
		if r := &f.registrations[i]; len(r.DependsOn) > 0 {
			dependants = append(dependants, r.Ref)
		}
	}
	_ = m.store.Unpin(ctx, f.pinned, append([]int{m.store.SchedulePartition(name)}, m.store.PartitionsOf(dependants)...))
}

func prepareFault(err error) error { return fmt.Errorf("preparing its tasks %w", err) }

func (m *Manager) fireDue(ctx context.Context, name string, w callback.Watchdog) (f Firing, err error) {
	err = m.moveCursor(ctx, name, func(s *compiledSchedule, cur *cursor, now time.Time) (_ *store.ScheduleChange, err error) {
		change := &store.ScheduleChange{Repeatable: true}
		cur.Next = s.skipMissed(cur.Next, now)
		f, err = m.addTicksUntil(ctx, change, s, cur, now, w)
		return change, err
	})
	switch {
	case errors.Is(err, errs.ErrNotFound): // It has just been deleted.
		return Firing{}, nil
	case err != nil:
		return Firing{}, errs.WrapSchedule("fire", name, err)
	}
	return f, nil
}

// addTicksUntil adds ticks to a change, from the cursor's next up to and including
// a time, or until the change is full. It moves the cursor past them.
func (m *Manager) addTicksUntil(
	ctx context.Context, change *store.ScheduleChange, s *compiledSchedule, cur *cursor, until time.Time, w callback.Watchdog,
) (all Firing, _ error) {
	for ; !cur.Next.IsZero() && !cur.Next.After(until) && !change.Full(); all.Ticks++ {
		tk := tick{at: s.inZone(cur.Next), previous: cur.Last, kept: cur.Kept}
		// For the later ticks, the previous one is in this change, so Redis has nothing to find.
		if all.Ticks == 0 {
			optional := s.hasDependency(func(d register.Dependency) bool { return d.PreviousTick && d.IfExists })
			tk.keptDelivered = optional && m.deliverEarlierTicks(ctx, s)
			if err := m.findPrevious(ctx, s, &tk); err != nil {
				return all, err
			}
		}
		f, err := m.addTick(ctx, change, s, tk, w)
		if err != nil {
			return all, err
		}
		m.advance(cur, change, tk.at, &f)
		all.registrations, all.pinned = append(all.registrations, f.registrations...), append(all.pinned, f.pinned...)
		cur.Next = s.next(cur.Next)
	}
	return all, nil
}

// deliverEarlierTicks delivers what the schedule's earlier ticks have left in the
// mailbox, and reports whether all of it has arrived.
func (m *Manager) deliverEarlierTicks(ctx context.Context, s *compiledSchedule) bool {
	ctx, cancel := context.WithTimeout(ctx, store.PollInterval)
	defer cancel()
	return m.store.DrainMailbox(ctx, m.store.SchedulePartition(s.Name)) == nil
}

// addTick adds the registrations of one tick to a change.
func (m *Manager) addTick(ctx context.Context, change *store.ScheduleChange, s *compiledSchedule, tk tick, w callback.Watchdog) (Firing, error) {
	defer w.Disarm()
	var prepare func(*register.Task)
	if m.prepare != nil {
		prepare = func(t *register.Task) {
			w.Arm()
			m.prepare(ctx, t)
		}
	}
	f, err := s.buildTick(m.encoder, tk, prepare)
	for i := range f.registrations {
		change.Messages = append(change.Messages, m.store.RegisterMessage(&f.registrations[i]))
	}
	// If ctx has ended, Prepare may have returned without doing its work.
	return f, cmp.Or(ctx.Err(), err)
}
