package worker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/content"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

const (
	// finalCallTimeout is how long a stopping runner waits for a call that carries no outcome and no claim.
	finalCallTimeout = time.Second
	// minOutcomeTimeout is the shortest wait for a call that carries outcomes or a claim.
	minOutcomeTimeout = 3 * time.Second
)

// A runner is one call of Run. It starts a poller and a compensation loop for each partition, routes
// notices, peeks and outcomes to them, and shuts them down.
//
// Run's goroutine owns it. Its fields never change, and everything that does is in state.
type runner struct {
	// id is what Workers shows, and name is how scripts summon it.
	id, name string
	cfg      Config
	services Services
	handlers func() *Handlers
	leases   *leaseManager

	state   *sharedState
	pollers []*poller
	peekNow async.Signal
	// sweepAlarms has an alarm for each partition, which wakes its compensation loop.
	sweepAlarms []*async.Alarm
}

func newRunner(ctx context.Context, cfg Config, services Services, handlers func() *Handlers, leases *leaseManager) *runner {
	partitions := services.Store.Partitions()
	r := &runner{
		id: content.NewID(), name: services.Store.NewWorkerName(), cfg: cfg, services: services, handlers: handlers, leases: leases,
		peekNow: async.NewSignal(), state: newSharedState(ctx, newPlanner(partitions, load{cfg.Concurrency, cfg.RetryConcurrency})),
	}
	// Handlers get the values of ctx, but go on after it has ended.
	handlerCtx := context.WithoutCancel(ctx)
	for partition := range partitions {
		alarm := async.NewAlarm()
		r.sweepAlarms = append(r.sweepAlarms, alarm)
		r.pollers = append(r.pollers, &poller{
			partition: partition, name: r.name, cfg: cfg, services: services, handlers: handlers,
			state: r.state, leases: leases, sink: r, handlerCtx: handlerCtx, sweepAlarm: alarm,
		})
	}
	return r
}

func (r *runner) run(ctx context.Context) error {
	s, compensator := r.services.Store, r.services.Compensator
	lifetime := s.Lifetime()
	if lifetime.Err() != nil || ctx.Err() != nil {
		return s.Err()
	}
	// Calls to Redis outlive ctx, so that outcomes are stored during the shutdown.
	calls, endCalls := context.WithCancel(lifetime)
	defer endCalls()
	working, stopWorking := context.WithCancel(ctx)
	defer stopWorking()
	defer context.AfterFunc(lifetime, stopWorking)()
	defer s.OnWake(r.onNotice).Close(0)

	r.peekFirst(working)
	var pollers, loops sync.WaitGroup
	showing, stopShowing := context.WithCancel(calls)
	defer stopShowing()
	loops.Go(func() { r.showPresence(showing) })
	loops.Go(func() { r.runPeeks(working) })
	loops.Go(func() { compensator.RunAudits(working) })
	for partition, p := range r.pollers {
		pollers.Go(func() { p.run(calls) })
		loops.Go(func() { compensator.RunLoop(calls, working, partition, r.name, r.sweepAlarms[partition]) })
	}

	<-working.Done()
	stopped := time.Now()
	r.drain(lifetime)
	stopShowing()

	defer time.AfterFunc(r.answerTimeout(stopped), endCalls).Stop()
	// A poller whose call is never answered is left to the client's read timeout.
	_, _ = async.Detach(calls, func() (struct{}, error) { pollers.Wait(); return struct{}{}, nil }, nil)
	loops.Wait()
	return r.leave(calls)
}

// drain stops claiming, and returns once every handler has returned or is abandoned.
// Handlers that outlast ShutdownGrace are canceled.
func (r *runner) drain(lifetime context.Context) {
	r.state.update((*planner).stop)

	grace, cancel := context.WithTimeout(lifetime, r.cfg.ShutdownGrace)
	defer cancel()
	select {
	case <-r.state.drained:
		return
	case <-grace.Done():
	}
	for _, l := range r.leases.heldFor(r) {
		for e := range l.unstored {
			e.cancel(errs.ErrShutdown)
		}
	}
	<-r.state.drained
}

// answerTimeout returns how much longer a drained runner waits for Redis. An answer about outcomes
// or claims is worth waiting for while the ShutdownGrace lasts, and a lease to store them under.
func (r *runner) answerTimeout(stopped time.Time) time.Duration {
	if outcomes, claims := r.state.unanswered(); outcomes+claims == 0 {
		return finalCallTimeout
	}
	return max(minOutcomeTimeout, min(r.cfg.ShutdownGrace, r.cfg.Lease)-time.Since(stopped))
}

// leave removes the worker's presence and its remaining leases, and returns the error of Run.
func (r *runner) leave(ctx context.Context) error {
	s := r.services.Store
	ctx, cancel := context.WithTimeout(ctx, finalCallTimeout)
	defer cancel()
	_ = s.Leave(ctx, r.id, r.name, r.handlers().class(r.cfg.Executor)) // If this fails, what it would remove expires.

	for _, l := range r.leases.heldFor(r) {
		r.leases.drop(l)
	}
	if outcomes, claims := r.state.unanswered(); outcomes+claims > 0 && s.Err() == nil {
		return fmt.Errorf("stopped with %d outcomes and %d claims that Redis has not answered; "+
			"their tasks run again when their leases end", outcomes, claims)
	}
	return s.Err()
}

func (r *runner) onOutcome(o pendingOutcome, abandoned bool) {
	r.changeSlots(func(p *planner) { p.finish(o, abandoned) })
}

func (r *runner) onAbandonedReturn() { r.changeSlots((*planner).reclaimAbandoned) }

// changeSlots updates the planner, and logs if that stalls the worker or ends a stall.
func (r *runner) changeSlots(change func(*planner)) {
	var (
		after   usage
		toggled bool
	)
	r.state.update(func(p *planner) {
		before := p.slots.usage()
		change(p)
		after = p.slots.usage()
		toggled = before.stalled != after.stalled && !p.stopping
	})
	switch log := r.services.Log; {
	case toggled && after.stalled:
		log.Error("dueq: a worker has stopped claiming, because abandoned handlers fill all its slots; restart the process",
			"worker", r.id, "abandoned", after.abandoned, "concurrency", r.cfg.Concurrency)
	case toggled:
		log.Warn("dueq: a stalled worker claims again, because an abandoned handler has returned", "worker", r.id)
	}
}

// onNotice handles a pub/sub message. Notices only make things happen sooner, so one may be lost.
func (r *runner) onNotice(n store.Notice) {
	switch now := time.Now(); n.Kind {
	case store.Connected:
		r.peekNow.Raise()
		// Redis may have restarted, which only an exchange can tell.
		r.state.update(func(p *planner) { p.summon(0, now, 0) })
	case store.Forbidden:
		r.services.Log.Warn("dueq: Redis's user may not use the namespace's channels, so tasks start up to a second late")
	case store.Summons:
		if n.Worker == r.name {
			r.state.update(func(p *planner) { p.summon(n.Partition, now, n.Queue.Urgency) })
		}
	case store.Resumed:
		r.state.update(func(p *planner) { p.expect(n.Partition, now, store.MaxUrgency) })
	case store.TaskDue:
		if n.In > 0 {
			n.Queue.Urgency = 0
		}
		if r.handlers().takesQueue(n.Queue, r.cfg.Executor) {
			r.state.update(func(p *planner) { p.expect(n.Partition, now.Add(n.In), n.Queue.Urgency) })
		}
	case store.TimerDue:
		r.sweepAlarms[n.Partition].Set(n.In)
	default:
		r.leases.onNotice(n)
	}
}
