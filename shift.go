package dueq

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/store"
)

// How long a stopping worker waits for Redis, once it has no other reason to wait.
const (
	lastCall    = time.Second
	lastOutcome = 3 * time.Second
)

// A shift is one call of Run: a pump and a compensation loop for each partition,
// and the slots that they share.
type shift struct {
	*Worker
	id      string
	began   time.Time
	values  context.Context // what handlers' contexts derive from
	pumps   []*pump
	drained signal // raised when a stopping shift has no handler left

	mu       sync.Mutex // guards what follows, and what each pump shares with handlers
	slots    slots
	stopping bool
}

func newShift(ctx context.Context, w *Worker) *shift {
	s := &shift{
		Worker: w, id: newID(), began: time.Now(), values: context.WithoutCancel(ctx), drained: newSignal(),
		slots: slots{size: w.cfg.Concurrency, retrySize: w.cfg.RetryConcurrency},
	}
	for partition := range w.queue.store.Partitions() {
		s.pumps = append(s.pumps, &pump{
			shift: s, partition: partition, wake: newSignal(), timers: newAlarm(), brief: briefTypes{types: map[string]bool{}},
		})
	}
	return s
}

func (s *shift) run(ctx context.Context) error {
	life := s.queue.store.Lifetime()
	if life.Err() != nil || ctx.Err() != nil {
		return context.Cause(life)
	}
	// Calls to Redis outlive ctx, so that outcomes are stored during the shutdown.
	calls, endCalls := context.WithCancel(life)
	defer endCalls()
	working, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(life, stop)()
	defer s.queue.store.OnWake(s.hear).Close(0)

	var pumps, loops sync.WaitGroup
	loops.Go(func() { s.queue.auditInTurns(working) })
	for _, p := range s.pumps {
		pumps.Go(func() { p.run(calls) })
		loops.Go(func() { s.queue.compensate(calls, working, p.partition, p.timers) })
	}

	<-working.Done()
	stopped := time.Now()
	s.drain(life)

	// An answer is worth waiting for while there is grace, and a lease to store it under.
	patience := lastCall
	if outcomes, claims := s.unanswered(); outcomes+claims > 0 {
		patience = max(lastOutcome, min(s.cfg.ShutdownGrace, s.cfg.Lease)-time.Since(stopped))
	}
	defer time.AfterFunc(patience, endCalls).Stop()
	// A pump whose call is never answered is left to the client's read timeout.
	_, _ = async.Detach(calls, func() (struct{}, error) { pumps.Wait(); return struct{}{}, nil }, nil)
	loops.Wait()
	leaving, cancel := context.WithTimeout(calls, lastCall)
	defer cancel()
	_ = s.queue.store.Leave(leaving, s.id) // Otherwise its presence expires.

	for _, l := range s.keeper.hosted(s) {
		s.keeper.drop(l)
	}
	if outcomes, claims := s.unanswered(); outcomes+claims > 0 && life.Err() == nil {
		return fmt.Errorf("stopped with %d outcomes and %d claims that Redis has not answered; "+
			"their tasks run again when their leases end", outcomes, claims)
	}
	return context.Cause(life)
}

// drain stops claiming, and returns when every handler has returned or is abandoned.
func (s *shift) drain(life context.Context) {
	s.mu.Lock()
	s.stopping = true
	s.checkDrained()
	s.mu.Unlock()

	grace, cancel := context.WithTimeout(life, s.cfg.ShutdownGrace)
	defer cancel()
	select {
	case <-s.drained:
		return
	case <-grace.Done():
	}
	for _, l := range s.keeper.hosted(s) {
		for e := range l.open {
			e.cancel(ErrShutdown)
		}
	}
	<-s.drained
}

// done says whether the shift is stopping and has no handler left.
func (s *shift) done() bool { return s.stopping && s.slots.running.tasks == 0 }

func (s *shift) checkDrained() {
	if s.done() {
		s.drained.raise()
		for _, p := range s.pumps {
			p.wake.raise()
		}
	}
}

// unanswered counts the outcomes that are not stored, and the calls that may have claimed tasks.
func (s *shift) unanswered() (outcomes, claims int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.pumps {
		outcomes += p.pending()
		if p.claiming {
			claims++
		}
	}
	return outcomes, claims
}

func (s *shift) ended(outcome ending, abandoned bool) {
	p := s.pumps[outcome.Task.Partition]
	s.mu.Lock()
	wasStalled := s.slots.stalled()
	p.unstored = append(p.unstored, outcome)
	p.wake.raise()
	p.brief.note(outcome.Task.Type, outcome.ran)
	s.slots.vacate(outcome.Task, abandoned)
	s.checkDrained()
	stalls := !wasStalled && s.slots.stalled() && !s.stopping
	count := s.slots.abandoned
	s.mu.Unlock()

	if stalls {
		s.queue.log.Error("dueq: a worker has stopped claiming, because abandoned handlers fill all its slots; restart the process",
			"worker", s.id, "abandoned", count, "concurrency", s.cfg.Concurrency)
	}
}

func (s *shift) returned() {
	s.mu.Lock()
	wasStalled := s.slots.stalled()
	s.slots.abandoned--
	s.slots.offer()
	recovers := wasStalled && !s.slots.stalled() && !s.stopping
	s.mu.Unlock()

	if recovers {
		s.queue.log.Warn("dueq: a stalled worker claims again, because an abandoned handler has returned", "worker", s.id)
	}
}

func (s *shift) stalled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.slots.stalled()
}

func (s *shift) hear(n store.Notice) {
	p := s.pumps[n.Partition]
	switch n.Kind {
	case store.Connected:
		for _, p := range s.pumps {
			p.lookIn(0)
		}
	case store.Forbidden:
		s.queue.log.Warn("dueq: Redis's user may not use the namespace's channels, so tasks start up to a second late")
	case store.Resumed:
		p.lookIn(0)
	case store.TaskDue:
		if set := s.handlers.current(); n.URL && set.urls != nil || !n.URL && n.Executor == s.cfg.Executor && set.byType[n.Type] != nil {
			p.lookIn(n.In)
		}
	case store.TimerDue:
		p.timers.set(n.In)
	default:
		s.keeper.hear(n)
	}
}

// presence is what Workers shows of the shift. The caller holds the mutex.
func (s *shift) presence(running int) string {
	set := s.handlers.current()
	host, _ := os.Hostname()
	text, _ := json.Marshal(workerPresence{Format: store.Format, WorkerStatus: WorkerStatus{
		ID: s.id, Host: host, PID: os.Getpid(), Executor: s.cfg.Executor, URLs: set.urls != nil, Types: set.types,
		Concurrency: s.cfg.Concurrency, Running: running, StartedAt: s.began,
		// A handler can return just before its abandonment is counted.
		Abandoned: max(s.slots.abandoned, 0), Stalled: s.slots.stalled(),
	}})
	return string(text)
}
