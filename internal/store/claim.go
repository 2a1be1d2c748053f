package store

import (
	"context"
	"slices"
	"strings"
	"time"
)

var (
	exchangeScript = guarded("exchange")
	claimScript    = guarded("claim")
	saveScript     = guarded("save")
	sweepScript    = guarded("sweep")
	renewScript    = idempotent("renew")
)

// MaxClaim is the most tasks that one call claims.
const MaxClaim = batchTasks

// BatchShare is how many tasks repay what Redis spends on a call, or on a type within
// one. lua/lib/claim.lua has the same number.
const BatchShare = 32

// Names is a set of names, in a form in which a script finds one without parsing the others.
type Names string

// JoinNames returns a set of names.
func JoinNames(names []string) Names { return Names(sep + strings.Join(names, sep) + sep) }

// Exchange is a worker's one call to a partition.
type Exchange struct {
	Partition         int
	Outcomes          []Outcome
	Slots, RetrySlots int
	FastTypes         Names // the types that get a BatchShare
	Lease             time.Duration
	Worker            string
	Presence          string // what Workers shows of it, or "" to leave that as it is
	Executor          string
	URLs              bool     // it takes tasks with a URL
	TypesDigest       string   // names the set of types that it handles
	Types             []string // that set, if Redis may not have it
	OnRetry           func(error)
}

// ExchangeResult is the answer to an Exchange.
type ExchangeResult struct {
	States    []State // after each outcome
	Claimed   []Task
	NextTask  time.Duration
	NextTimer time.Duration
	Damaged   int  // records that were set aside
	HasTypes  bool // whether Redis has the worker's set of types
}

// Exchange stores outcomes and claims tasks, resending the call through an outage.
// It may return as late as a read timeout after ctx has ended.
func (s *Store) Exchange(ctx context.Context, x *Exchange) (ExchangeResult, error) {
	args := outcomeArgs(x.Outcomes, 9+len(x.Types))
	args = append(args, x.Slots, x.RetrySlots, string(x.FastTypes), millis(x.Lease), x.Worker, x.Presence, x.Executor, flag(x.URLs), x.TypesDigest)
	for _, name := range x.Types {
		args = append(args, name)
	}
	c := call{script: exchangeScript, partition: x.Partition, args: args, reserved: true, wait: waitBlocking, relay: relayInBackground}
	if x.OnRetry != nil {
		c.resend, c.onRetry = resendThroughOutage, x.OnRetry
	}
	reply, err := s.send(ctx, c)
	if err != nil {
		return ExchangeResult{}, err
	}
	answer := reply.words()
	states, _ := answer.text(), answer.text()
	return ExchangeResult{
		States:    []State(states[1:]),
		NextTask:  answer.wait(),
		NextTimer: answer.wait(),
		Damaged:   int(answer.number()),
		HasTypes:  answer.number() == 1,
		Claimed:   reply.tasks(x.Partition),
	}, nil
}

// Claimant is a worker that asks for one task.
type Claimant struct {
	Lease             time.Duration
	Executor          string
	HandlesType, URLs bool
}

// Claim claims one task whatever its due time, or says why not. It waits for an answer that
// comes late, so that the task can be handed back.
func (s *Store) Claim(ctx context.Context, ref Ref, by Claimant) (*Task, Answer, error) {
	args := []any{ref.key(), millis(by.Lease), by.Executor, flag(by.HandlesType), flag(by.URLs)}
	c := call{script: claimScript, partition: s.PartitionOf(ref), args: args, reserved: true, wait: waitBlocking}
	reply, err := s.send(ctx, c)
	if err != nil {
		return nil, "", err
	}
	answer := Answer(reply.words().text())
	if tasks := reply.tasks(c.partition); len(tasks) > 0 {
		tasks[0].Ref = ref
		return &tasks[0], answer, nil
	}
	if answer == OK {
		// The call was resent, and its claim has been taken over since.
		answer = Answer(Running)
	}
	return nil, answer, nil
}

// LeaseStatus is what a renewal finds of a task that a worker runs.
type LeaseStatus byte

// What renew.lua answers.
const (
	Owned    LeaseStatus = '+'
	Stopping LeaseStatus = '!' // owned, and told to stop
	Lost     LeaseStatus = '-'
)

// Renew renews the leases of tasks of one partition. After an error it returns
// the standings of those that it got to.
func (s *Store) Renew(ctx context.Context, tasks []*Task, lease time.Duration) ([]LeaseStatus, error) {
	var standings []LeaseStatus
	for batch := range slices.Chunk(tasks, 2*batchTasks) {
		args := []any{millis(lease)}
		for _, t := range batch {
			args = append(args, t.Token, t.Seq)
		}
		reply, err := s.send(ctx, call{script: renewScript, partition: batch[0].Partition, args: args, reserved: true})
		if err != nil {
			return standings, err
		}
		standings = append(standings, []LeaseStatus(reply.text())...)
	}
	return standings, nil
}

// Save stores a part of a running task, and says whether the caller still owns it.
func (s *Store) Save(ctx context.Context, t *Task, part Attachment, value []byte) (owned bool, err error) {
	// A handler would return the error, so an outage that its lease survives would cost the attempt.
	reply, err := s.send(ctx, call{
		script: saveScript, partition: t.Partition, args: []any{t.Token, t.Seq, string(part), value},
		wait: waitDetachedNoTimeout, resend: resendThroughOutage,
	})
	return err == nil && Answer(reply.text()) == OK, err
}

// SweepResult is the result of one step of the compensation loop.
type SweepResult struct {
	// Expired are the tasks whose leases had run out. The caller now owns them,
	// and must store an outcome for each.
	Expired                   []Task
	DueSchedules              []string // the schedules that have a tick, which the caller must fire
	More                      bool     // it left due timers for another step
	NextTimer                 time.Duration
	Damaged, Trimmed, Ignored int
}

// Sweep fires some of a partition's due timers.
func (s *Store) Sweep(ctx context.Context, partition int, lease time.Duration) (SweepResult, error) {
	reply, err := s.send(ctx, call{script: sweepScript, partition: partition, args: []any{millis(lease)}, reserved: true, relay: relayInBackground})
	if err != nil {
		return SweepResult{}, err
	}
	lines := strings.Split(reply.text(), "\n")
	answer := wordsOf(lines[0])
	_ = answer.text() // the token
	return SweepResult{
		DueSchedules: lines[1:],
		More:         answer.number() == 1,
		NextTimer:    answer.wait(),
		Damaged:      int(answer.number()),
		Trimmed:      int(answer.number()),
		Ignored:      int(answer.number()),
		Expired:      reply.tasks(partition),
	}, nil
}
