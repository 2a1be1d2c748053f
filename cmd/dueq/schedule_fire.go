package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

type firingJSON struct {
	Name string `json:"name"`
	// Ticks are the requested ticks, and Fired is how many of them, from the first, have fired.
	Ticks []*time.Time `json:"ticks"`
	Fired int          `json:"fired"`
	// Unchanged is how many of the Fired ones had all their tasks already.
	Unchanged int `json:"unchanged,omitzero"`
}

// backfillFlags are the arguments of fire. The times are parsed once the schedule's zone is known.
type backfillFlags struct {
	tick, from, to string
	confirmFlags
}

func (c *cli) fireCommand() *cobra.Command {
	var b backfillFlags
	cmd := &cobra.Command{
		Use:   "fire NAME (TICK | --from TIME)",
		Short: "Register the tasks of past ticks, to fill a gap",
		Long: `Register the tasks of a past tick, or of each tick in a period, the oldest first. Tasks that
exist stay as they are, also if the schedule had another zone then: to run those again, use rerun.
For a period, it asks first.

A time without an offset is in the schedule's zone. A date includes its whole day, and 7d is
seven days ago.`,
		Example: `  dueq schedule fire nightly "2026-01-31 02:30"
  dueq schedule fire nightly --from 7d
  dueq schedule fire nightly --from 2026-01-01 --to 2026-01-31`,
		ValidArgsFunction: c.completion(scheduleNames),
		Args: cobra.MatchAll(argCount(1, 2), func(_ *cobra.Command, args []string) error {
			if len(args) == 2 {
				b.tick = args[1]
			}
			if (b.tick == "") == (b.from == "") || b.tick != "" && b.to != "" {
				return errors.New("give either a TICK, or a period with --from and perhaps --to")
			}
			return nil
		}),
		RunE: c.onQueue(func(ctx context.Context, q *dueq.Queue, args []string) error { return c.fire(ctx, q, args[0], b) }),
	}
	cmd.Flags().Var(flagInto(&b.from, verbatim), "from", "fire every tick at or after this `time`")
	cmd.Flags().Var(flagInto(&b.to, verbatim), "to", "and at or before this `time` (default now)")
	b.addFlags(cmd)
	return cmd
}

func (c *cli) fire(ctx context.Context, q *dueq.Queue, name string, b backfillFlags) error {
	s, err := c.findSchedule(ctx, q, name)
	if err = cmp.Or(err, s.Err); err != nil {
		return err
	}
	ticks, err := b.ticks(s.Schedule)
	if err != nil {
		return err
	}
	result := firingJSON{Name: name, Ticks: operate.Mapped(ticks, operate.TimeOrNil)}
	if len(ticks) == 0 {
		return c.report(result, "The schedule has no tick in that period.")
	}
	period := ticks[0].Format(time.RFC3339) + when(len(ticks) > 1, " to "+ticks[len(ticks)-1].Format(time.RFC3339))
	plan := fmt.Sprintf("%s of %q would be fired: %s.", operate.Counted(len(ticks), "tick"), name, period)
	if b.dryRun {
		return c.report(result, "%s", plan)
	}
	if b.tick == "" {
		if err := c.confirm(ctx, b.confirmFlags, plan); err != nil {
			return err
		}
	}
	var firing operate.Firing
	result.Fired, err = c.runWithProgress(ctx, "fire", len(ticks), func(ctx context.Context, report func(int)) (_ int, err error) {
		firing, err = operate.FireTicks(ctx, q, name, ticks, func(so operate.Firing) { report(so.Done()) })
		return firing.Done(), err
	})
	result.Unchanged = firing.Unchanged
	printErr := c.report(result, "%s of %s fired: %s.%s", operate.Number(firing.Fired), operate.Counted(len(ticks), "tick"), period,
		when(firing.Unchanged > 0, " No task was missing from "+operate.Counted(firing.Unchanged, "tick")+"."))
	if err == nil {
		return printErr
	}
	return advise(err, "The first tick that is not known to have fired is %s.", ticks[result.Fired].Format(time.RFC3339))
}

// ticks returns the requested ticks, the oldest first.
func (b backfillFlags) ticks(s dueq.Schedule) ([]time.Time, error) {
	from, fromErr := operate.ParsePeriodStart(cmp.Or(b.tick, b.from), s.Location)
	to, toErr := operate.ParsePeriodEnd(cmp.Or(b.tick, b.to, "now"), s.Location)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return nil, exit(exitUsage, "%w", err)
	}
	if b.tick != "" && (to.Sub(from) < time.Second || operate.IsTick(s, from)) {
		// Only a date whose midnight is no tick stands for its whole day.
		to = from
	}
	ticks, err := operate.PastTicks(s, from, to)
	switch {
	case err != nil:
		return nil, exit(exitUsage, "%w", err)
	case b.tick != "" && len(ticks) > 1:
		return nil, advise(exit(exitUsage, "that day has %s", operate.Counted(len(ticks), "tick")), "Give the time of one, or the date as both --from and --to.")
	case b.tick == "" || len(ticks) > 0:
		return ticks, nil
	}
	err = exit(exitUsage, "%s is no tick of %q in %v", from.Format(time.RFC3339), s.Cron, s.Location)
	if before := operate.Ticks(s, from, 1); len(before) > 0 {
		err = advise(err, "The last tick before that is %s.", before[0].Format(time.RFC3339))
	}
	return nil, err
}
