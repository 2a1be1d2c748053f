package store

import (
	"context"
	"strings"
	"time"

	"github.com/dueq/dueq/lua"
)

var exchangeScript = guarded("exchange")

// MaxClaim is the most tasks that one call claims.
const MaxClaim = batchTasks

// BatchShare is the number of tasks that amortizes Redis's fixed cost for a call, or for one type
// within a call.
const BatchShare = lua.BatchShare

// Names is a set of names, encoded so that a script can find one name without parsing the others.
type Names string

// JoinNames returns a set of names.
func JoinNames(names []string) Names { return Names(sep + strings.Join(names, sep) + sep) }

// Exchange is the request of a worker's regular call to a partition, which stores outcomes and claims
// tasks.
type Exchange struct {
	Partition         int
	Outcomes          []Outcome
	Slots, RetrySlots int   // how many tasks to claim, and how many of those may be retries
	FastTypes         Names // the types that get a BatchShare
	Lease             time.Duration
	Worker            string // the worker's ID
	Presence          string // what Workers shows for the worker, or "" for no change
	Executor          string
	URLs              bool     // the worker takes tasks with a URL
	TypesDigest       string   // identifies the set of types that the worker handles
	Types             []string // that set, if Redis may not have it
	// OnRetry, if set, is called with the error before each resend. Setting it also extends the
	// resending through an outage from the outage timeout to a minute.
	OnRetry func(error)
}

// ExchangeResult is the answer to an Exchange.
type ExchangeResult struct {
	States    []State // each task's state after its outcome, or Refused
	Claimed   []Task
	NextTask  time.Duration // until a task may be due, or Forever
	NextTimer time.Duration // until a timer is due, or Forever
	Damaged   int           // how many unreadable records were set aside
	HasTypes  bool          // whether Redis has the worker's set of types
}

// Exchange stores outcomes and claims tasks. It waits for a reply that is under way, so it may return
// as late as one read timeout after ctx has ended.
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
	states, _ := answer.text(), answer.text() // the states follow a colon, and the next word is the token
	return ExchangeResult{
		States:    []State(states[1:]),
		NextTask:  answer.delay(),
		NextTimer: answer.delay(),
		Damaged:   int(answer.number()),
		HasTypes:  answer.number() == 1,
		Claimed:   reply.tasks(x.Partition),
	}, nil
}
