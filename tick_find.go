package dueq

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// A tick is an instant, but its tasks' IDs spell it in the zone that the schedule had when
// it fired. Nothing records that zone: the first release may have changed it, or the
// schedule may have been deleted since. So a past tick is looked for under every offset.

// zoneOffsets has each offset from UTC that a zone has had since 1980: the half hours, and
// those of Kathmandu, Eucla and the Chatham Islands.
var zoneOffsets = func() (zones []*time.Location) {
	minutes := []int{5*60 + 45, 8*60 + 45, 9*60 + 45, 12*60 + 45, 13*60 + 45}
	for m := -12 * 60; m <= 14*60; m += 30 {
		minutes = append(minutes, m)
	}
	for _, m := range minutes {
		zones = append(zones, time.FixedZone("", m*60))
	}
	return zones
}()

const (
	// findBatch is how many tasks are looked for in one round trip.
	findBatch = 20
	// findTimeout limits each, so that a partition which is down does not stop the compensation loop.
	findTimeout = 5 * time.Second
)

// A storedTick is what Redis has of a tick.
type storedTick struct {
	// refs maps the own Ref of each task that is registered or awaited to its Ref at the tick.
	refs map[Ref]Ref
	// fired says that one of them is registered.
	fired bool
}

// findTick looks for some of a schedule's tasks at a tick, in any zone. A task that is only
// awaited counts too, so that one which was deleted comes back under the ID that is needed.
func (q *Queue) findTick(ctx context.Context, p *plan, at time.Time, tasks []Ref) (storedTick, error) {
	found := storedTick{refs: map[Ref]Ref{}}
	// The schedule's own zone comes first, and so wins a tie.
	zones := slices.Concat([]*time.Location{p.Location}, zoneOffsets)
	var others map[Ref]bool
	for batch := range slices.Chunk(tasks, findBatch) {
		var refs []store.Ref
		for _, own := range batch {
			for _, zone := range zones {
				refs = append(refs, store.Ref((&Schedule{Location: zone}).tickRef(own, at)))
			}
		}
		uses, err := q.usesInTime(ctx, refs)
		if err != nil {
			return found, err
		}
		best := map[Ref]store.RefUse{}
		for i, use := range uses {
			own, ref := batch[i/len(zones)], Ref(refs[i])
			if use <= best[own] {
				continue
			}
			if ref != p.tickRef(own, at) && others == nil {
				if others, err = q.refsOfOtherSchedules(ctx, p, at); err != nil {
					return found, err
				}
			}
			if ref == p.tickRef(own, at) || !others[ref] {
				best[own], found.refs[own] = use, ref
				found.fired = found.fired || use == store.RefRegistered
			}
		}
	}
	return found, nil
}

// usesInTime fails with an error that is no outage if a partition does not answer, since
// the compensation loop must go on with the other schedules.
func (q *Queue) usesInTime(ctx context.Context, refs []store.Ref) ([]store.RefUse, error) {
	limited, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	uses, err := q.store.RefUses(limited, refs)
	if err != nil && ctx.Err() == nil && store.IsOutage(err) {
		return nil, fmt.Errorf("looking for the tasks of a past tick: %v", err) //nolint:errorlint // See above.
	}
	return uses, err
}

// refsOfOtherSchedules returns what the other schedules would name their tasks at an
// instant. Two in different zones may have a task with the same Type and own ID.
func (q *Queue) refsOfOtherSchedules(ctx context.Context, p *plan, at time.Time) (map[Ref]bool, error) {
	all, err := q.store.Schedules(ctx)
	refs := map[Ref]bool{}
	for i := range all {
		if other, _, err := decodeSchedule(&all[i]); err == nil && other.Name != p.Name && other.hasTick(at) {
			for _, own := range other.namedTasks() {
				refs[other.tickRef(own, at)] = true
			}
		}
	}
	return refs, err
}

// findPrevious completes what a live tick knows of the one before. It makes no call for a
// chain that has skipped no tick and kept all its tasks.
func (q *Queue) findPrevious(ctx context.Context, p *plan, k *tick) error {
	targets := p.previousTickTargets()
	if len(targets) == 0 {
		return nil
	}
	// The state does not have a tick that the first release has backfilled, or that
	// fired before the schedule was deleted and set again.
	if k.previous.IsZero() || p.next(k.previous).Before(k.at) {
		if skipped := p.cron.Prev(k.at); !skipped.IsZero() {
			stored, err := q.findTick(ctx, p, skipped, targets)
			if stored.fired || err != nil {
				k.previous, k.storedBefore = skipped, stored
				return err
			}
		}
	}
	return q.findUnkept(ctx, p, k)
}

// findUnkept looks for the previous tick's tasks that this one depends on, and that the schedule has not kept.
func (q *Queue) findUnkept(ctx context.Context, p *plan, k *tick) (err error) {
	if k.previous.IsZero() {
		return nil
	}
	unkept := slices.DeleteFunc(p.previousTickTargets(), func(own Ref) bool {
		_, kept := k.keptRef(own)
		return kept
	})
	k.storedBefore, err = q.findTick(ctx, p, k.previous, unkept)
	return err
}
