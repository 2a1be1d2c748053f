package dueq

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// A rerunPlanner decides when the tasks of one RerunMany are due, and whether they are Blocked.
type rerunPlanner struct {
	*bulk
	opts RerunOptions
	// lastRerun has, for each lane, the last task that an earlier call has made due within the period.
	// It is nil until a target has a lane.
	lastRerun map[laneID]dueTask
}

type laneID struct {
	partition int
	digest    string
}

type dueTask struct {
	seq string
	due time.Time
}

func (p *rerunPlanner) action(ctx context.Context, targets []target) (store.Action, error) {
	if p.opts.Over > 0 && p.opts.At.IsZero() {
		p.opts.At = targets[0].ReadAt
	}
	if p.opts.Over > 0 && p.lastRerun == nil && slices.ContainsFunc(targets, func(t target) bool { return t.Lane != "" }) {
		if err := p.findEarlierReruns(ctx); err != nil {
			return store.Action{}, err
		}
	}
	plans, err := p.plan(ctx, targets)
	return store.Rerun(p.opts.EvenIfComplete, plans...), err
}

// findEarlierReruns fills lastRerun, so that a call which goes on after an interrupted one keeps each lane's order.
func (p *rerunPlanner) findEarlierReruns(ctx context.Context) (err error) {
	p.lastRerun = map[laneID]dueTask{}
	f := &Filter{Type: p.filter.Type, Executor: p.filter.Executor, IDPrefix: p.filter.IDPrefix}
	end := p.opts.At.Add(p.opts.Over)
	scanErr := p.queue.scan(ctx, f, []State{Waiting, Blocked}, "", func(page []store.Listed) bool {
		for _, t := range page {
			if t.Lane == "" || !t.Readmitted || t.Attempts > 0 || !t.Due.After(p.opts.At) || t.Due.After(end) {
				continue
			}
			if lane := (laneID{t.Partition, t.Lane}); t.Due.After(p.lastRerun[lane].due) {
				p.lastRerun[lane] = dueTask{t.Seq, t.Due}
			}
		}
		err = p.endStep(ctx)
		return err == nil
	})
	return cmp.Or(err, scanErr)
}

// dueOf gives a target its share of the period, or of what an earlier call has left of that in its lane.
func (p *rerunPlanner) dueOf(t target) time.Time {
	from, over := p.opts.At, p.opts.Over
	if last, found := p.lastRerun[laneID{t.Partition, t.Lane}]; found && last.seq < t.Seq {
		from, over = last.due, over-last.due.Sub(from)
	}
	return from.Add(over / time.Duration(p.selected(store.MainStage).Len()) * time.Duration(t.position))
}

// plan gives each target its due time, and finds those whose dependencies are met and
// are not being rerun. Blocking such a task, however briefly, would let later ones pass it.
func (p *rerunPlanner) plan(ctx context.Context, targets []target) ([]store.RerunPlan, error) {
	needed := map[store.Ref]bool{}
	for _, t := range targets {
		for _, d := range t.DependsOn() {
			needed[d.Ref] = true
		}
	}
	found, err := p.queue.store.Locate(ctx, slices.Collect(maps.Keys(needed)))
	if err != nil {
		return nil, err
	}
	selected := p.selected(store.MainStage)
	unmet := func(d store.Dependency) bool {
		at := found[d.Ref]
		met := at.State == store.Absent || at.State == store.Complete || d.AnyOutcome && at.State.Ended()
		return !met || selected.Has(at.Partition, at.Seq)
	}
	plans := make([]store.RerunPlan, len(targets))
	for i, t := range targets {
		dependencies := t.DependsOn()
		plans[i] = store.RerunPlan{
			Due: p.dueOf(t),
			Met: len(dependencies) > 0 && t.DependsOnIsReadable() && !slices.ContainsFunc(dependencies, unmet),
		}
	}
	return plans, nil
}
