package store

import (
	"context"
	"strings"
	"time"
)

var sweepScript = guarded("sweep")

// Sweep is the request for one step of the compensation loop.
type Sweep struct {
	Partition int
	// Lease is that of the claim in which the caller takes over expired tasks. It is also the time after
	// which the timer of a schedule that has not fired comes up again.
	Lease time.Duration
	// Worker is a name from NewWorkerName, or "" for a caller that will not sweep at NextTimer.
	Worker string
	// Behind is how long a schedule has been waiting for the caller to fire it, if that is long.
	Behind time.Duration
}

// SweepResult is the result of one step of the compensation loop.
type SweepResult struct {
	// Expired are the tasks whose leases had run out. The caller now owns them,
	// and must store an outcome for each.
	Expired                   []Task
	DueSchedules              []string // the schedules that have a tick, which the caller must fire
	More                      bool     // due timers are left for another step
	NextTimer                 time.Duration
	Damaged, Trimmed, Ignored int
}

// Sweep fires a bounded number of a partition's due timers.
func (s *Store) Sweep(ctx context.Context, x Sweep) (SweepResult, error) {
	args := []any{millis(x.Lease), x.Worker, millis(x.Behind)}
	reply, err := s.send(ctx, call{script: sweepScript, partition: x.Partition, args: args, reserved: true, relay: relayInBackground})
	if err != nil {
		return SweepResult{}, err
	}
	lines := strings.Split(reply.text(), "\n")
	answer := wordsOf(lines[0])
	_ = answer.text() // the token
	return SweepResult{
		DueSchedules: lines[1:],
		More:         answer.number() == 1,
		NextTimer:    answer.delay(),
		Damaged:      int(answer.number()),
		Trimmed:      int(answer.number()),
		Ignored:      int(answer.number()),
		Expired:      reply.tasks(x.Partition),
	}, nil
}
