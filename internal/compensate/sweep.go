package compensate

import (
	"context"

	"github.com/dueq/dueq/internal/schedule"
	"github.com/dueq/dueq/internal/store"
)

// A sweeper compensates one partition, for RunLoop or for RunOnce. Its fields do not change.
type sweeper struct {
	*Compensator
	partition int
	// worker is the name of the worker whose loop it is, or "" for RunOnce.
	worker string
	due    *dueSchedules
}

func (c *Compensator) newSweeper(partition int, worker string) *sweeper {
	return &sweeper{Compensator: c, partition: partition, worker: worker, due: newDueSchedules()}
}

// sweep makes one bounded step, and queues the schedules that have a tick.
func (s *sweeper) sweep(ctx context.Context, report *Report) (store.SweepResult, error) {
	swept, err := s.store.Sweep(ctx, store.Sweep{Partition: s.partition, Lease: TakeoverLease, Worker: s.worker, Behind: s.due.behind()})
	if err != nil {
		// Time in which Redis refuses calls is no delay of dueq's own.
		s.due.drop()
		return swept, err
	}
	s.due.add(swept.DueSchedules)
	report.add(Report{Trimmed: swept.Trimmed, Ignored: swept.Ignored, Damaged: swept.Damaged})
	s.recorder.RecordDamaged(swept.Damaged)
	return swept, s.recoverTasks(ctx, swept.Expired, report)
}

// fire gives the first schedules in the queue their turns. waitForPrepare is as for [schedule.Manager.FireDue].
func (s *sweeper) fire(ctx context.Context, waitForPrepare bool) (schedule.Round, error) {
	names := s.due.take()
	defer s.due.finish(names)
	round, err := s.schedules.FireDue(ctx, s.partition, names, waitForPrepare)
	if err != nil {
		s.due.drop()
	}
	return round, err
}
