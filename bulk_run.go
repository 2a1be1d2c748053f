package dueq

import (
	"context"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// A bulk is one action on many tasks. It lists the tasks that match, and then goes through them
// in the stages of lua/lib/stages.lua. Filters are evaluated only here, in Go: the script acts
// on a task only if its record is still the one that matched.
type bulk struct {
	queue  *Queue
	filter *Filter
	states []State
	skip   func(*store.Task) bool
	// action returns what to do to some targets, of which it may read parts.
	action func(context.Context, []target) (store.Action, error)
	parts  store.Attachment
	// ends is set if the action ends or deletes tasks, and so releases their dependants.
	ends bool
	// eager acts already during the listing on the tasks that hold no other back, so that a long
	// listing does not leave them to the workers.
	eager bool
	// due is the time that the action gives to all tasks, if it gives one.
	due time.Time
	// repeats lists the tasks again until that changes nothing, since a listing can miss one that moves.
	repeats bool

	began  time.Time
	batch  *store.Batch
	stages [store.LastStage]store.Selection
	done   int
}

// A target is a task, and its place among all that its stage acts on.
type target struct {
	*store.Task
	position int
}

func always(a store.Action) func(context.Context, []target) (store.Action, error) {
	return func(context.Context, []target) (store.Action, error) { return a, nil }
}

// selected returns the tasks that a stage has to look at.
func (b *bulk) selected(stage store.Stage) *store.Selection { return &b.stages[stage-1] }

// run returns how many tasks it has changed. An error is prefixed with the operation's name.
func (b *bulk) run(ctx context.Context, name string) (done int, err error) {
	if err := b.openBatch(ctx, name); err != nil {
		return 0, errs.Wrap(name, err)
	}
	if b.began, err = b.queue.store.Now(ctx); err == nil {
		err = b.round(ctx)
	}
	for before := -1; err == nil && b.repeats && b.done > before; {
		before = b.done
		err = b.round(ctx)
	}
	if err == nil {
		err = b.batch.Start(ctx)
	}
	if err != nil && ctx.Err() != nil && b.ends && b.batch.HasJobs() {
		b.releaseIfSafe(ctx)
	}
	return b.done, errs.Wrap(name, err)
}

func (b *bulk) round(ctx context.Context) error {
	clear(b.stages[:])
	err := b.list(ctx)
	for stage := store.BlockedStage; err == nil && stage <= store.LastStage; stage++ {
		err = b.runStage(ctx, stage)
	}
	if err == nil && b.takesReleased() && b.batch.HasJobs() {
		err = b.takeReleased(ctx)
	}
	return err
}

// endStep reports progress, and keeps the batch from being started.
func (b *bulk) endStep(ctx context.Context) error {
	if report, _ := ctx.Value(bulkReportKey{}).(func(int)); report != nil {
		report(b.done)
	}
	return b.batch.Renew(ctx)
}

// A step takes at most tasksPerStep from one partition, and about tasksInMemory from all.
const (
	tasksPerStep  = 200
	tasksInMemory = 8192
)

// A source is one partition's tasks for a stage.
type source struct {
	*store.SelectionReader
	read []*store.Task // they match, and are not targets yet
	step []target
}

// runStage acts on a stage's tasks in order of registration, or against it. Seqs give that order
// within a partition, and the partitions are merged by their tasks' times of creation.
func (b *bulk) runStage(ctx context.Context, stage store.Stage) error {
	var sources, inStep []*source
	newestFirst := stage == store.NewestFirstStage
	for _, reader := range b.selected(stage).Readers(newestFirst) {
		sources = append(sources, &source{SelectionReader: reader})
	}
	size := min(tasksPerStep, tasksInMemory/max(len(sources), 1))
	for position := 0; ; position++ {
		if err := b.fill(ctx, sources, size); err != nil {
			return err
		}
		next := nextSource(sources, newestFirst)
		if next == nil {
			return b.step(ctx, stage, inStep)
		}
		if len(next.step) == 0 {
			inStep = append(inStep, next)
		}
		next.step, next.read = append(next.step, target{next.read[0], position}), next.read[1:]
		if len(next.step) == size {
			if err := b.step(ctx, stage, inStep); err != nil {
				return err
			}
			inStep = nil
		}
	}
}

// fill reads on in each source that has no task at hand.
func (b *bulk) fill(ctx context.Context, sources []*source, size int) (err error) {
	for _, s := range sources {
		for len(s.read) == 0 && s.More() {
			if s.read, err = s.Read(ctx, b.queue.store, size, b.filter.parts()+b.parts); err != nil {
				return err
			}
			s.read = slices.DeleteFunc(s.read, b.excludes)
		}
	}
	return nil
}

// nextSource returns the source whose task at hand is the oldest, or the newest. It returns nil if none has any.
func nextSource(sources []*source, newestFirst bool) (next *source) {
	for _, s := range sources {
		if len(s.read) > 0 && (next == nil || s.read[0].Created.Before(next.read[0].Created) != newestFirst) {
			next = s
		}
	}
	return next
}

// step acts on the targets that the sources have gathered.
func (b *bulk) step(ctx context.Context, stage store.Stage, sources []*source) error {
	for _, s := range sources {
		err := b.apply(ctx, stage, s.step)
		if s.step = nil; err == nil {
			err = b.endStep(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// apply acts on targets of one partition, and looks again at those that have changed under it.
func (b *bulk) apply(ctx context.Context, stage store.Stage, targets []target) (err error) {
	for len(targets) > 0 && err == nil {
		if targets, err = b.act(ctx, stage, targets); err == nil {
			targets, err = b.reread(ctx, targets)
		}
	}
	return err
}

// act acts on targets of one partition, and returns those that have changed since they were read.
func (b *bulk) act(ctx context.Context, stage store.Stage, targets []target) (changed []target, err error) {
	action, err := b.action(ctx, targets)
	if err != nil {
		return nil, err
	}
	tasks := make([]*store.Task, len(targets))
	for i, t := range targets {
		tasks[i] = t.Task
	}
	// Only a task that moves forward can overtake another.
	step := store.Step{Stage: stage, InOrder: !b.ends && stage == store.MainStage}
	answers, err := b.batch.Act(ctx, action, step, tasks)
	for i, answer := range answers {
		switch answer {
		case store.OK:
			b.done++
		case store.Later:
			b.selected(max(stage+1, b.stageOf(tasks[i]))).Add(tasks[i])
		case store.Changed:
			changed = append(changed, targets[i])
		}
	}
	return changed, err
}

// reread returns those of one partition's targets that still match, as they are now.
func (b *bulk) reread(ctx context.Context, targets []target) (matching []target, err error) {
	if len(targets) == 0 {
		return nil, nil
	}
	seqs := make([]string, len(targets))
	for i, t := range targets {
		seqs[i] = t.Seq
	}
	tasks, err := b.queue.store.ReadAll(ctx, targets[0].Partition, seqs, b.filter.parts()+b.parts)
	for i, t := range tasks {
		if !b.excludes(t) {
			matching = append(matching, target{t, targets[i].position})
		}
	}
	return matching, err
}
