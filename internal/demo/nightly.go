package demo

import (
	"context"
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // The schedule's zone must be known on any machine.

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

const (
	// nights is how many past nights the batch starts with.
	nights = 14
	// nightsSinceFailure is how many of those nights follow the night that fails.
	nightsSinceFailure = 3
)

// nightly returns the schedule that closes each day's books. Each ledger depends on the previous
// day's, so one failed night blocks the ledgers and reports of all later nights.
func nightly(zone *time.Location) dueq.Schedule {
	return dueq.Schedule{Name: "nightly", Cron: "30 2 * * *", Location: zone, Tasks: []dueq.Task{
		{Type: "books:sales"},
		{Type: "books:bank"},
		{Type: "books:reconcile", DependsOn: []dueq.Dependency{{Type: "books:sales"}, {Type: "books:bank"}}},
		{Type: "books:ledger", DependsOn: []dueq.Dependency{{Type: "books:reconcile"}, {Type: "books:ledger", PreviousTick: true}}},
		{Type: "books:report", DependsOn: []dueq.Dependency{{Type: "books:ledger"}}},
	}}
}

// startNightly sets the nightly schedule, and fires its past ticks.
func (s *shop) startNightly(ctx context.Context) error {
	zone, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		return err
	}
	batch := nightly(zone)
	if err := s.queue.SetSchedule(ctx, batch); err != nil {
		return err
	}
	past := operate.Ticks(batch, time.Now(), nights)
	for _, step := range batch.Tasks {
		s.web.Handle(step.Type, nightlyHandler(batch.Ref("books:bank", past[nightsSinceFailure])))
	}
	for _, tick := range slices.Backward(past) {
		if err := s.queue.FireSchedule(ctx, batch.Name, tick); err != nil {
			return err
		}
	}
	return nil
}

// nightlyHandler returns the handler of every step. The task failing fails once, and succeeds when
// it is rerun. A Failed task keeps its checkpoint, which tells the handler that it has failed
// before.
func nightlyHandler(failing dueq.Ref) dueq.Handler {
	return func(ctx context.Context, a *dueq.Attempt) error {
		var failedBefore bool
		if _, err := a.LastCheckpoint(&failedBefore); err != nil {
			return err
		}
		day := a.Tick.AddDate(0, 0, -1).Format(time.DateOnly)
		if a.Ref != failing || failedBefore {
			return a.SetResult(map[string]any{"day": day, "entries": between(900, 1400)})
		}
		if err := a.Checkpoint(ctx, true); err != nil {
			return err
		}
		return dueq.Permanent(fmt.Errorf("statement-%s.csv ends in the middle of line 412; rerun to fetch it again", day))
	}
}
