package schedule

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/callback"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// concurrentTurns is how many schedules work out their ticks at a time. That can wait for Config.Prepare or for Redis.
const concurrentTurns = 16

// A Round is what one call of FireDue has done.
type Round struct {
	Ticks, Skipped int
	// HasMore is set if a schedule has ticks left that are due, and so its timer is due too.
	HasMore bool
	// Faults has an error for each schedule that could not fire. Its timer brings it up again.
	Faults []error
	Pins   Pins
}

// FireDue gives each of some schedules of one partition a turn to fire its due ticks. Those that are
// catching up share about one script's worth of ticks, and so delay the others very little.
//
// With waitForPrepare it waits for Config.Prepare until ctx ends, and otherwise for the timeout of package callback.
// That schedule's turn then goes on in the background, and until it ends this process gives it no other.
func (m *Manager) FireDue(ctx context.Context, partition int, names []string, waitForPrepare bool) (round Round, _ error) {
	for len(names) > 0 {
		stored, err := m.store.SchedulesNamed(ctx, partition, names)
		if err != nil {
			return round, err
		}
		names = names[len(stored):]
		stored = slices.DeleteFunc(stored, func(s store.Schedule) bool { return s.Revision == "" })

		turns, faults := make([]*turn, len(stored)), make([]error, len(stored))
		async.Each(len(stored), concurrentTurns, func(i int) {
			turns[i], faults[i] = m.guardTurn(ctx, &stored[i], len(stored), waitForPrepare)
		})
		if err := ctx.Err(); err != nil {
			return round, err
		}
		round.Faults = append(round.Faults, slices.DeleteFunc(faults, func(err error) bool { return err == nil })...)
		if err := m.commit(ctx, slices.DeleteFunc(turns, func(t *turn) bool { return t == nil }), &round); err != nil {
			return round, err
		}
	}
	return round, nil
}

// guardTurn works out a schedule's turn on a goroutine of its own, since that calls the application's code.
func (m *Manager) guardTurn(ctx context.Context, stored *store.Schedule, sharers int, waitForPrepare bool) (*turn, error) {
	if m.firings.IsOverdue(stored.Name) {
		return nil, errs.WrapSchedule("fire", stored.Name, prepareFault(callback.ErrOverdue))
	}
	var (
		t   *turn
		err error
	)
	work := func(w callback.Watchdog) {
		if waitForPrepare || m.prepare == nil {
			w = callback.Watchdog{}
		}
		t, err = m.dueTurn(ctx, stored, sharers, w)
	}
	onLateEnd := func(fault error) {
		if fault != nil {
			err = prepareFault(fault)
		} else if err == nil {
			err = m.commitAlone(ctx, t)
		}
		if fault != nil || err != nil && ctx.Err() == nil {
			m.LogFireError(errs.WrapSchedule("fire", stored.Name, err))
		}
	}
	fault := m.firings.Watch(ctx, stored.Name, work, onLateEnd)
	switch {
	case fault == nil:
		return t, errs.WrapSchedule("fire", stored.Name, err)
	case !errors.Is(fault, ctx.Err()):
		fault = prepareFault(fault)
	}
	return nil, errs.WrapSchedule("fire", stored.Name, fault)
}

func prepareFault(err error) error { return fmt.Errorf("preparing its tasks %w", err) }

// LogFireError logs an error of FireDue that no caller receives.
func (m *Manager) LogFireError(err error) {
	m.log.Error("dueq: a schedule could not fire, and will be tried again", "error", err)
}

// commit stores some turns of one partition's schedules, and adds those that took effect to a
// round. A turn has no effect if another process has changed its schedule, and so has set its timer.
func (m *Manager) commit(ctx context.Context, turns []*turn, round *Round) error {
	changes := make([]*store.ScheduleChange, len(turns))
	for i, t := range turns {
		changes[i] = t.change
	}
	applied, err := m.store.ChangeSchedules(ctx, changes)
	for i, t := range turns[:len(applied)] {
		if applied[i] {
			m.record(t, round)
		}
	}
	switch {
	case !store.IsBadData(err):
		return err
	case len(turns) == 1:
		round.Faults = append(round.Faults, errs.WrapSchedule("fire", changes[0].Of.Name, err))
		return nil
	}
	// One schedule's damage must not stop the others.
	for _, t := range turns[len(applied):] {
		if err := m.commit(ctx, []*turn{t}, round); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) commitAlone(ctx context.Context, t *turn) error {
	var round Round
	err := m.commit(ctx, []*turn{t}, &round)
	m.Unpin(ctx, round.Pins)
	return errors.Join(append(round.Faults, err)...)
}

// record adds a turn that has taken effect to a round, and logs the ticks that it has skipped.
func (m *Manager) record(t *turn, round *Round) {
	name := t.change.Of.Name
	round.Ticks, round.Skipped, round.HasMore = round.Ticks+t.ticks, round.Skipped+t.skipped, round.HasMore || t.hasMore
	if t.skipped > 0 {
		m.log.Warn("dueq: a schedule has skipped ticks that it missed", "schedule", name, "count", t.skipped, "first", t.firstSkipped)
	}
	if len(t.pinned) > 0 {
		round.Pins.add(t.pinned, m.store.SchedulePartition(name), m.store.PartitionsOf(t.dependants))
	}
}

// Pins are the tasks that ticks of one partition's schedules have pinned until their dependants have asked for them.
type Pins struct {
	targets []store.Ref
	// path has the partitions whose mailboxes the dependants and their questions go through, in order.
	path []int
}

// IsEmpty reports whether there is nothing to pass to Manager.Unpin.
func (p Pins) IsEmpty() bool { return len(p.targets) == 0 }

func (p *Pins) add(targets []store.Ref, source int, ofDependants []int) {
	if p.IsEmpty() {
		p.path = []int{source}
	}
	p.targets = append(p.targets, targets...)
	for _, partition := range ofDependants {
		if !slices.Contains(p.path[1:], partition) {
			p.path = append(p.path, partition)
		}
	}
}

// Unpin releases pinned tasks, once their dependants' dependencies are stored. If it fails, the pins run out.
func (m *Manager) Unpin(ctx context.Context, pins Pins) {
	_ = m.store.Unpin(ctx, pins.targets, pins.path)
}
