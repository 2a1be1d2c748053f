// Package compensate is the compensation loop, which does the work that no caller asks for.
//
// A sweep fires a partition's due timers. Its script trims ended tasks and ends those that have waited
// too long. It leaves two jobs to this package: recovering the tasks of lost workers, and
// having package schedule fire the ticks that are due. An audit repairs lost dependencies.
package compensate

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/dueq/dueq/internal/outcome"
	"github.com/dueq/dueq/internal/schedule"
	"github.com/dueq/dueq/internal/store"
)

// Report has the fields of dueq.Report, so that one converts to the other.
type Report struct{ Recovered, Damaged, Trimmed, Ignored, Fired int }

func (r *Report) add(other Report) {
	r.Recovered += other.Recovered
	r.Damaged += other.Damaged
	r.Trimmed += other.Trimmed
	r.Ignored += other.Ignored
	r.Fired += other.Fired
}

// Compensator compensates one namespace. Each Queue has one, which its workers share.
// Its fields do not change, so it is safe for concurrent use.
type Compensator struct {
	store     *store.Store
	log       *slog.Logger
	recorder  *outcome.Recorder
	schedules *schedule.Manager
}

// New returns a Compensator.
func New(s *store.Store, log *slog.Logger, recorder *outcome.Recorder, schedules *schedule.Manager) *Compensator {
	return &Compensator{store: s, log: log, recorder: recorder, schedules: schedules}
}

// RunOnce sweeps every partition until no timer is due, relays the mailboxes, and audits.
// After an error, the Report still says what was done.
func (c *Compensator) RunOnce(ctx context.Context) (Report, error) {
	var (
		mu    sync.Mutex
		total Report
	)
	err := c.store.EachShard(ctx, func(partitions []int) error {
		report, err := c.compensateShard(ctx, partitions)
		mu.Lock()
		defer mu.Unlock()
		total.add(report)
		return err
	})
	return total, err
}

// compensateShard is RunOnce for the partitions that are on one server.
func (c *Compensator) compensateShard(ctx context.Context, partitions []int) (Report, error) {
	var failures []error
	s := &sweeper{
		waitForPrepare: true,
		onFireError:    func(err error) { failures = append(failures, err) },
		cleanUp:        func(work func()) { work() },
	}
	for _, partition := range partitions {
		for more := true; more; {
			swept, err := c.sweep(ctx, partition, s)
			more = err == nil && hasMore(swept)
			if failures = append(failures, err); store.IsOutage(err) {
				// Each of the other partitions would wait for the same server in turn.
				return s.report, errors.Join(failures...)
			}
		}
	}
	for _, partition := range partitions {
		failures = append(failures, c.store.DrainMailbox(ctx, partition))
	}
	_, err := c.audit(ctx, partitions)
	return s.report, errors.Join(append(failures, err)...)
}
