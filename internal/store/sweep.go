package store

import (
	"context"
	"strings"
	"time"
)

var sweepScript = guarded("sweep")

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

// Sweep fires a bounded number of a partition's due timers. lease is the lease of the claim in which
// the caller takes over expired tasks. worker is a name from NewWorkerName, or "" for a caller that will not sweep at NextTimer.
func (s *Store) Sweep(ctx context.Context, partition int, lease time.Duration, worker string) (SweepResult, error) {
	args := []any{millis(lease), worker}
	reply, err := s.send(ctx, call{script: sweepScript, partition: partition, args: args, reserved: true, relay: relayInBackground})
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
		Expired:      reply.tasks(partition),
	}, nil
}
