package dueq

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/store"
)

const (
	// overdue is how long a pump waits for a slot before it polls without one, to
	// learn of timers.
	overdue = store.PollInterval + store.PollInterval/12
	// promiseSpan is how long a call that is not answered keeps its slots from
	// other partitions.
	promiseSpan = 500 * time.Millisecond
	// presenceSpan is how often a worker that has no news shows that it is alive.
	presenceSpan = 4 * time.Second
)

var errHandedBack = errors.New("handed back before it started")

// A pump is a worker's conversation with one partition. Each of its calls stores
// the outcomes that have gathered, claims for free slots, and learns when to look again.
type pump struct {
	*shift
	partition int
	wake      signal
	timers    *alarm

	// Guarded by the shift's mutex.
	unstored []ending
	rejected rejectedOutcomes
	look     time.Time // when there may be due tasks
	calling  bool
	share    load // of the call in flight
	claiming bool // the last call asked for tasks, and has not been answered
	brief    briefTypes

	spare      []ending // room for the next unstored
	answered   time.Time
	taught     string // the digest of the types that Redis is known to have
	shown      time.Time
	shownCount int
	complaints throttle
}

func (p *pump) lookIn(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lookAt(time.Now().Add(d))
}

func (p *pump) lookAt(t time.Time) {
	if t.Before(p.look) {
		p.look = t
		p.wake.raise()
	}
}

func (p *pump) run(ctx context.Context) {
	timer := time.NewTimer(Forever)
	defer timer.Stop()
	for ctx.Err() == nil {
		// Handlers that are about to return can share this call.
		runtime.Gosched()
		x, wait := p.plan()
		switch {
		case x != nil:
			p.exchange(ctx, x)
		case wait == Forever:
			return
		default:
			timer.Reset(wait)
			select {
			case <-p.wake:
			case <-timer.C:
			case <-ctx.Done():
			}
		}
	}
}

// plan returns the call to make now, or else how long to wait: Forever once the shift is over.
func (p *pump) plan() (*store.Exchange, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done() && p.pending() == 0 {
		return nil, Forever
	}
	now := time.Now()
	p.calling = false
	alone := p.resendRejected(now)
	batch := p.unstored[:min(len(p.unstored), 1)]
	if !alone {
		// Only those that fit in this call, so that none is overtaken for ever.
		batch = p.unstored[:batchLength(p.unstored)]
		slices.SortFunc(batch, inClaimOrder)
	}
	outcomes, expects := outcomesOf(batch), !now.Before(p.look)
	if !alone && !p.stopping && (expects || len(batch) > 0) {
		limit := store.MaxClaim
		if len(outcomes) < len(p.unstored) {
			// A slot is not free as far as Redis knows until its outcome is there.
			limit = len(outcomes)
		}
		p.share = p.slots.promise(p, expects, limit)
	}
	if wait := p.answered.Add(overdue).Sub(now); wait > 0 && len(outcomes) == 0 && p.share.tasks == 0 {
		if !expects {
			wait = min(wait, p.look.Sub(now))
		}
		if len(p.rejected.queue) > 0 {
			wait = min(wait, p.rejected.retryAt.Sub(now))
		}
		return nil, wait
	}

	p.calling, p.look = true, now.Add(store.PollInterval)
	p.claiming = p.share.tasks > 0
	p.slots.offer()
	x := &store.Exchange{
		Partition: p.partition, Outcomes: outcomes, Slots: p.share.tasks, RetrySlots: p.share.retries, FastTypes: p.brief.names(),
		Lease: p.cfg.Lease, Worker: p.id, Executor: p.cfg.Executor, OnRetry: p.complain,
	}
	running, age := p.slots.running.tasks, now.Sub(p.shown)
	if p.partition == 0 && (age > presenceSpan || age >= store.PollInterval && running != p.shownCount) {
		p.shown, p.shownCount = now, running
		x.Presence = p.presence(running)
	}
	return x, 0
}

func (p *pump) exchange(ctx context.Context, x *store.Exchange) {
	handlers := p.handlers.current()
	x.URLs = handlers.urls != nil
	if x.TypesDigest = handlers.digest; p.taught != handlers.digest {
		x.Types = handlers.types
	}
	if len(p.pumps) > 1 {
		defer p.lapseAfter(promiseSpan)()
	}
	asked := time.Now()
	answer, err := p.queue.store.Exchange(ctx, x)
	if ctx.Err() != nil {
		return // Run has not waited for this answer.
	}
	if err == nil {
		p.answered, p.taught = time.Now(), handlers.digest
		if !answer.HasTypes && len(handlers.types) > 0 {
			p.taught, answer.NextTask = "", 0
		}
		p.timers.set(answer.NextTimer)
		p.queue.logDamaged(answer.Damaged)
	}

	stored, started := p.settle(&answer, asked, err == nil)
	if len(started) > 0 {
		// Short handlers have returned by then, and their outcomes share the next call.
		begun := startLaunch(started, handlers)
		defer func() { <-begun }()
	}
	p.queue.storedAll(stored, answer.States)
	clear(p.spare)
	if err == nil {
		return
	}
	p.complain(err)
	if !store.IsOutage(err) {
		p.reject(len(x.Outcomes), err)
		if len(x.Outcomes) > 0 {
			return // The fault may be theirs, and then other calls can go on.
		}
	}
	_ = async.Sleep(ctx, store.PollInterval)
}

// settle ends a call. It returns the endings that Redis has answered, and the
// claimed tasks that are to run. It hands back the others.
func (p *pump) settle(answer *store.ExchangeResult, asked time.Time, answered bool) ([]ending, []*execution) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stored := p.unstored[:len(answer.States)]
	// The two buffers swap, and exchange clears the old one once it has read stored.
	p.unstored, p.spare = append(p.spare[:0], p.unstored[len(stored):]...), p.unstored
	if len(answer.Claimed) < p.share.tasks {
		// The backlog is gone, and the next one may be of other work.
		p.brief.forget()
	}
	p.dropShare()
	p.claiming = p.claiming && !answered
	p.rejected.resending = p.rejected.resending && !answered
	p.calling = !answered // After a failure it pauses, and must hold nobody up meanwhile.
	p.lookAt(time.Now().Add(answer.NextTask))
	defer p.slots.offer()

	usable := !p.stopping && p.keeper.fresh(asked)
	claimed, n := answer.Claimed, 0
	for usable && n < len(claimed) && p.slots.fill(&claimed[n]) {
		n++
	}
	for i := n; i < len(claimed); i++ {
		p.unstored = append(p.unstored, handBack(&claimed[i], errHandedBack))
	}
	if n == 0 {
		return stored, nil
	}
	return stored, p.keeper.hold(p.values, p.shift, claimed[:n], asked)
}

func (p *pump) dropShare() {
	p.slots.promised, p.share = p.slots.promised.minus(p.share), load{}
}

// lapseAfter gives the call's slots to other partitions if it takes longer than
// d. Should it then claim more than there is room for, the rest is handed back.
func (p *pump) lapseAfter(d time.Duration) (stop func()) {
	lapsed := make(chan struct{})
	timer := time.AfterFunc(d, func() {
		defer close(lapsed)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.dropShare()
		p.slots.offer()
	})
	return func() {
		if !timer.Stop() {
			<-lapsed
		}
	}
}

func (p *pump) complain(err error) {
	if p.complaints.allow() {
		p.queue.log.Warn("dueq: a worker's call to Redis failed, and will be tried again", "partition", p.partition, "error", err)
	}
}
