package agent

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
)

// A producer registers the tasks of a Spec. The agent owns it. Its concurrent callers take
// task numbers from the atomic next, so each writes only its own elements of times.
type producer struct {
	Spec
	types []string
	ids   []string // Generated beforehand, so that the library is not charged for that time.
	times []int64
	began time.Time
	next  atomic.Int64
	// registered has a channel for each task that another follows in its lane. It is closed when
	// the task is registered, so that callers of the single call keep each lane's order.
	registered map[int]chan struct{}
}

func newProducer(spec Spec) *producer {
	p := &producer{Spec: spec, types: typeNames(spec), registered: map[int]chan struct{}{}}
	for number := range spec.Tasks {
		if previous, ok := spec.follows(number); ok && spec.feature(number) == Queue {
			p.registered[previous] = make(chan struct{})
		}
	}
	if spec.ChosenIDs || slices.Contains(spec.Features, Pairs) {
		for range spec.Tasks {
			p.ids = append(p.ids, uuid.NewString())
		}
	}
	if spec.Timed {
		p.times = make([]int64, spec.Tasks)
	}
	return p
}

func (p *producer) run(ctx context.Context, lib library) (Reply, error) {
	callers, ctx := errgroup.WithContext(ctx)
	p.began = time.Now()
	for range p.Callers {
		callers.Go(func() error {
			if p.Batch > 0 {
				return p.inBatches(ctx, lib)
			}
			return p.oneByOne(ctx, lib)
		})
	}
	err := callers.Wait()
	return Reply{Began: p.began.UnixMicro(), Ended: now(), Times: p.times}, err
}

func (p *producer) oneByOne(ctx context.Context, lib library) error {
	// One caller registers both tasks of a pair, as an application would.
	step := 1
	if slices.Contains(p.Features, Pairs) {
		step = turnSize
	}
	for first := p.take(step); first < p.Tasks; first = p.take(step) {
		for number := first; number < min(first+step, p.Tasks); number++ {
			if err := p.enqueueInOrder(ctx, lib, number); err != nil {
				return err
			}
		}
	}
	return nil
}

// enqueueInOrder registers a task once the previous task of its lane, if any, is registered.
func (p *producer) enqueueInOrder(ctx context.Context, lib library, number int) error {
	if previous, ok := p.follows(number); ok && p.registered[previous] != nil {
		select {
		case <-p.registered[previous]:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if registered := p.registered[number]; registered != nil {
		defer close(registered)
	}
	return lib.enqueue(ctx, p.task(number))
}

func (p *producer) inBatches(ctx context.Context, lib library) error {
	for first := p.take(p.Batch); first < p.Tasks; first = p.take(p.Batch) {
		batch := make([]task, min(p.Batch, p.Tasks-first))
		for i := range batch {
			batch[i] = p.task(first + i)
		}
		if err := lib.enqueueMany(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// take reserves n task numbers for a caller, and returns the first.
func (p *producer) take(n int) int { return int(p.next.Add(int64(n))) - n }

func (p *producer) typeOf(number int) string {
	if len(p.Features) == 0 {
		return p.types[number%len(p.types)]
	}
	index, _ := p.position(number)
	return p.types[index]
}

// task builds the task with the given number. If registrations are paced, it first sleeps until this one's time.
func (p *producer) task(number int) task {
	t := task{number: number, kind: p.typeOf(number), feature: p.feature(number), payload: newPayload(number, p.PayloadBytes)}
	if p.ChosenIDs || t.feature == Pairs {
		t.id = p.ids[number]
	}
	if previous, ok := p.follows(number); ok && t.feature == Pairs {
		t.needs = p.ids[previous]
	}
	scheduled := p.began.Add(time.Duration(number) * p.Gap)
	switch {
	case p.Delay > 0:
		t.due = scheduled.Add(p.Delay).Truncate(time.Millisecond) // BullMQ takes nothing finer.
	case p.Gap > 0:
		time.Sleep(time.Until(scheduled))
	}
	if p.Timed {
		t.clock = &p.times[number]
		t.startClock()
	}
	return t
}
