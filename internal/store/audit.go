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

// A failover or a restart can lose a message between partitions. A Blocked task is then left with
// a need that has no edge in its target's partition, so nothing would ever release the task. An
// audit finds those needs.

var auditTurnScript = idempotent("audit_turn")

const (
	// deliveryPatience is how long an audit waits for the messages that are under way between two partitions.
	deliveryTimeout = 500 * time.Millisecond
	deliveryPoll    = 10 * time.Millisecond
)

// LostNeed is an unmet dependency of which its target's partition knows nothing.
type LostNeed struct {
	Task   Ref
	Target Dependency
	need   need
	// metIfAbsent holds for IfExists, and for every dependency of a task that is rerun.
	metIfAbsent bool
}

// AuditResult is the result of an audit.
type AuditResult struct {
	// Needs counts those that it has looked at.
	Needs int
	// Unsure says that it could not tell of some whether they are lost, because of work that was under way.
	Unsure bool
}

type audit struct {
	AuditResult
	store *Store
	// stalled has the hops whose messages it has waited for in vain.
	stalled map[link]bool
}

// Audit passes the lost needs of some partitions' tasks to found, in batches. It writes nothing.
// After an error it goes on with the needs of other partitions, and then returns the first.
func (s *Store) Audit(ctx context.Context, partitions []int, found func([]LostNeed) error) (AuditResult, error) {
	a := &audit{store: s, stalled: map[link]bool{}}
	var first error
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
				first, failed[to] = cmp.Or(first, err), err != nil
			}
			return nil
		})
		first = cmp.Or(first, err)
	}
	return a.AuditResult, first
}

func byTarget(needs []need) map[int][]need {
	groups := map[int][]need{}
	for _, n := range needs {
		groups[n.to] = append(groups[n.to], n)
	}
	return groups
}

// findLost takes needs between the same two partitions. A need also lacks an edge while its question or
// its answer is under way, so this follows the path of those: the outbox there, a job, and the outbox back.
func (a *audit) findLost(ctx context.Context, needs []need) ([]LostNeed, error) {
	s, there := a.store, needs[0].link
	needs, err := s.withoutEdges(ctx, needs)
	if len(needs) == 0 || err != nil {
		return nil, err
	}
	if delivered, err := a.awaitDelivery(ctx, there); !delivered {
		return nil, err
	}
	if needs, err = s.withoutEdges(ctx, needs); len(needs) == 0 || err != nil {
		return nil, err
	}
	jobs, err := Call(ctx, s, func() (int64, error) { return s.reader.Exists(ctx, s.partitions[there.to].prefix+"jobs").Result() }, nil)
	if jobs > 0 || err != nil {
		a.Unsure = true
		return nil, err
	}
	if delivered, err := a.awaitDelivery(ctx, link{from: there.to, to: there.from}); !delivered {
		return nil, err
	}
	return s.stillUnmet(ctx, needs)
}

// withoutEdges returns the needs that have no edge. A bulk operation keeps in a job's set the edges
// that it will release at its end.
func (s *Store) withoutEdges(ctx context.Context, needs []need) ([]need, error) {
	for _, stem := range []string{"edges:", "job:"} {
		edges, err := readEachIgnoring(ctx, s, isAbsentOrDamaged, needs, func(pipe redis.Pipeliner, n need) *redis.FloatCmd {
			return pipe.ZScore(ctx, s.partitions[n.to].prefix+stem+n.text, n.edge())
		})
		if err != nil {
			return nil, err
		}
		var lacking []need
		for i, edge := range edges {
			if edge.Err() != nil {
				lacking = append(lacking, needs[i])
			}
		}
		needs = lacking
	}
	return needs, nil
}

// awaitDelivery reports whether the messages that a hop has now are delivered soon.
func (a *audit) awaitDelivery(ctx context.Context, h link) (bool, error) {
	s := a.store
	key := s.partitions[h.from].prefix + "outbox:" + strconv.Itoa(h.to)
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
		if a.stalled[h] || time.Since(began) > deliveryTimeout {
			a.stalled[h], a.Unsure = true, true
			return false, nil
		}
		err = async.Sleep(ctx, deliveryPoll)
	}
	if IsBadData(err) {
		return false, nil // Check reports the key.
	}
	return err == nil, err
}

// stillUnmet returns those of one partition's needs for which their tasks still wait.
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
	// The token is read last. If it is the same, the need was of the same wait.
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
	// A task that has stopped waiting meanwhile has sent its withdrawal before this question.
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

// TakeAuditTurn returns 0 if it is the caller's turn to audit the namespace, and then puts off
// the next turn for a span. Otherwise it returns how long it is until the next.
func (s *Store) TakeAuditTurn(ctx context.Context, span time.Duration) (time.Duration, error) {
	return s.auditTurn(ctx, span, false)
}

// SetAuditTurn makes the next turn come after a span.
func (s *Store) SetAuditTurn(ctx context.Context, span time.Duration) error {
	_, err := s.auditTurn(ctx, span, true)
	return err
}

func (s *Store) auditTurn(ctx context.Context, span time.Duration, force bool) (time.Duration, error) {
	reply, err := s.send(ctx, call{script: auditTurnScript, args: []any{millis(span), flag(force)}, reserved: true})
	if err != nil {
		return 0, err
	}
	return time.Duration(reply.number()) * time.Millisecond, nil
}

// Restarts yields a value when a worker has found Redis without its script, as it is after a
// restart or a failover.
func (s *Store) Restarts() <-chan struct{} { return s.restarts }
