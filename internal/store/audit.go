package store

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/async"
)

// A failover or a restart can lose a message. A Blocked task is then left with a need that has no
// edge in its target's partition, so nothing would ever release the task. An audit finds those needs.

var auditTurnScript = idempotent("audit_turn")

const (
	// deliveryTimeout is how long an audit waits for the messages in transit between two partitions.
	deliveryTimeout = 500 * time.Millisecond
	deliveryPoll    = 10 * time.Millisecond
)

// LostNeed is an unmet dependency that its target's partition has no record of.
type LostNeed struct {
	Task   Ref
	Target Dependency
	need   need
	// metIfAbsent is true for IfExists, and for every dependency of a task that is rerun.
	metIfAbsent bool
}

// AuditResult is the result of an audit.
type AuditResult struct {
	// Needs is the number of needs that were examined.
	Needs int
	// Unsure is true if work in progress made it impossible to tell whether some needs are lost.
	Unsure bool
}

// An audit is the state of one call of Audit.
type audit struct {
	AuditResult
	store *Store
	// stalled holds the links whose messages were not delivered in time. They are not waited for
	// again.
	stalled map[link]bool
}

// Audit passes the lost needs of the given partitions' tasks to found, in batches. It writes nothing.
// After an error it goes on with the needs of other partitions, and returns the first error at the
// end.
func (s *Store) Audit(ctx context.Context, partitions []int, found func([]LostNeed) error) (AuditResult, error) {
	a := &audit{store: s, stalled: map[link]bool{}}
	var firstErr error
	failed := map[int]bool{}
	for _, partition := range partitions {
		err := s.eachNeed(ctx, partition, func(needs []need) error {
			a.Needs += len(needs)
			for to, needs := range byTarget(needs) {
				if failed[to] {
					continue
				}
				lost, err := a.findLost(ctx, needs)
				if len(lost) > 0 {
					err = found(lost)
				}
				firstErr, failed[to] = cmp.Or(firstErr, err), err != nil
			}
			return nil
		})
		firstErr = cmp.Or(firstErr, err)
	}
	return a.AuditResult, firstErr
}

func byTarget(needs []need) map[int][]need {
	groups := map[int][]need{}
	for _, n := range needs {
		groups[n.to] = append(groups[n.to], n)
	}
	return groups
}

// findLost returns the needs that are lost. All given needs must be on one link. A need also lacks an
// edge while its question or its answer is in transit, so findLost rules out each place where that
// message could be, in order: the outbound mailbox, a job at the target, and the return mailbox.
func (a *audit) findLost(ctx context.Context, needs []need) ([]LostNeed, error) {
	s, outbound := a.store, needs[0].link
	needs, err := s.withoutEdges(ctx, needs)
	if len(needs) == 0 || err != nil {
		return nil, err
	}
	if delivered, err := a.awaitDelivery(ctx, outbound); !delivered {
		return nil, err
	}
	if needs, err = s.withoutEdges(ctx, needs); len(needs) == 0 || err != nil {
		return nil, err
	}
	key := s.partitions[outbound.to].prefix + "jobs"
	jobs, err := Call(ctx, s, func() (int64, error) { return s.reader.Exists(ctx, key, key+fencedSuffix).Result() }, nil)
	if jobs > 0 || err != nil {
		a.Unsure = true
		return nil, err
	}
	if delivered, err := a.awaitDelivery(ctx, link{from: outbound.to, to: outbound.from}); !delivered {
		return nil, err
	}
	return s.stillUnmet(ctx, needs)
}

// withoutEdges returns the needs that have no edge. It also checks the job's set, where a bulk
// operation keeps the edges that it will release at its end.
func (s *Store) withoutEdges(ctx context.Context, needs []need) ([]need, error) {
	for _, family := range []string{"edges:", "job:"} {
		edges, err := readEachIgnoring(ctx, s, isAbsentOrDamaged, needs, func(pipe redis.Pipeliner, n need) *redis.FloatCmd {
			return pipe.ZScore(ctx, s.partitions[n.to].prefix+family+n.text, n.edge())
		})
		if err != nil {
			return nil, err
		}
		var missing []need
		for i, edge := range edges {
			if edge.Err() != nil {
				missing = append(missing, needs[i])
			}
		}
		needs = missing
	}
	return needs, nil
}

// awaitDelivery waits up to deliveryTimeout for the messages that are now on a link, and reports
// whether they were delivered.
func (a *audit) awaitDelivery(ctx context.Context, l link) (bool, error) {
	s := a.store
	key := s.partitions[l.from].prefix + "outbox:" + strconv.Itoa(l.to)
	numberAt := func(rank int64) (float64, error) {
		found, err := Call(ctx, s, func() ([]redis.Z, error) { return s.reader.ZRangeWithScores(ctx, key, rank, rank).Result() }, nil)
		if len(found) == 0 {
			return 0, err
		}
		return found[0].Score, nil
	}
	last, err := numberAt(-1)
	for began := time.Now(); last > 0 && err == nil; {
		var first float64
		if first, err = numberAt(0); first == 0 || first > last {
			break
		}
		if a.stalled[l] || time.Since(began) > deliveryTimeout {
			a.stalled[l], a.Unsure = true, true
			return false, nil
		}
		err = async.Sleep(ctx, deliveryPoll)
	}
	if IsBadData(err) {
		return false, nil // Check reports the key.
	}
	return err == nil, err
}

// stillUnmet returns the needs that their tasks are still waiting for. All tasks must be in one
// partition.
func (s *Store) stillUnmet(ctx context.Context, needs []need) (lost []LostNeed, err error) {
	partition := needs[0].from
	unmet, err := readEachIgnoring(ctx, s, isAbsentOrDamaged, needs, func(pipe redis.Pipeliner, n need) *redis.FloatCmd {
		return pipe.ZScore(ctx, s.partitions[partition].prefix+"needs:"+n.seq, n.text)
	})
	if err != nil {
		return nil, err
	}
	seqs := make([]string, len(needs))
	for i, n := range needs {
		seqs[i] = n.seq
	}
	// The token is read last. If it is unchanged, the need that was just read belongs to the same
	// wait.
	tasks, err := s.Read(ctx, partition, AnyType, seqs, "")
	for i, task := range tasks {
		if n := needs[i]; unmet[i].Err() == nil && task != nil && task.State == Blocked && task.Token == n.token {
			target, _ := parseNeed(n.text)
			lost = append(lost, LostNeed{task.Ref, target, n, target.IfExists || task.Rerun})
		}
	}
	return lost, err
}

// AskAgain repeats the questions of a batch of lost needs. Each is then met, or has an edge again.
func (s *Store) AskAgain(ctx context.Context, lost []LostNeed) error {
	needs, questions := make([]need, len(lost)), make([]Message, len(lost))
	for i, l := range lost {
		absent := "-"
		if l.metIfAbsent {
			absent = "+"
		}
		needs[i], questions[i] = l.need, Message{l.need.to, "a" + absent + l.need.edge() + "\n" + l.need.text}
	}
	if err := s.deliverOwn(ctx, questions); err != nil {
		return err
	}
	// If a task has stopped waiting meanwhile, its withdrawal came before the repeated question, and
	// so must be repeated too.
	waiting, err := s.stillUnmet(ctx, needs)
	if err != nil {
		return err
	}
	var withdrawals []Message
	for _, l := range lost {
		if !slices.Contains(waiting, l) {
			withdrawals = append(withdrawals, Message{l.need.to, "w" + l.need.edge() + "\n" + l.need.text})
		}
	}
	return s.deliverOwn(ctx, withdrawals)
}

// TakeAuditTurn returns 0 if it is the caller's turn to audit the namespace, and then schedules the
// next turn after rest. Otherwise it returns the time until the next turn.
func (s *Store) TakeAuditTurn(ctx context.Context, rest time.Duration) (time.Duration, error) {
	return s.auditTurn(ctx, rest, false)
}

// SetAuditTurn schedules the next turn after rest, replacing any that is scheduled.
func (s *Store) SetAuditTurn(ctx context.Context, rest time.Duration) error {
	_, err := s.auditTurn(ctx, rest, true)
	return err
}

func (s *Store) auditTurn(ctx context.Context, rest time.Duration, force bool) (time.Duration, error) {
	reply, err := s.send(ctx, call{script: auditTurnScript, args: []any{millis(rest), flag(force)}, reserved: true})
	if err != nil {
		return 0, err
	}
	return time.Duration(reply.number()) * time.Millisecond, nil
}

// Restarts returns a channel that receives a value when an exchange is the first that a server process
// runs, as happens after a restart or a failover.
func (s *Store) Restarts() <-chan struct{} { return s.restarts }
