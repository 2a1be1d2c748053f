package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

type scheduleJSON struct {
	Name     string             `json:"name"`
	Cron     string             `json:"cron"`
	Zone     string             `json:"zone"`
	CatchUp  string             `json:"catch_up"`
	Paused   bool               `json:"paused"`
	LastTick *time.Time         `json:"last_tick"`
	NextTick *time.Time         `json:"next_tick"`
	Skipped  int                `json:"skipped_ticks,omitzero"`
	Tasks    []operate.TaskJSON `json:"tasks"`
	Error    string             `json:"error"`
	Warnings []string           `json:"warnings,omitzero"`
}

// scheduleForm returns a schedule's JSON form. Its warnings are the given faults, followed by those
// about the cron expression.
func scheduleForm(s dueq.ScheduleStatus, faults []string) scheduleJSON {
	form := scheduleJSON{
		Warnings: slices.Concat(faults, operate.CronWarnings(s.Cron)),
		Name:     s.Name, Cron: s.Cron, CatchUp: s.CatchUp.String(), Paused: s.Paused, LastTick: operate.TimeOrNil(s.Last), NextTick: operate.TimeOrNil(s.Next),
		Skipped: s.Skipped,
		Tasks: operate.Mapped(s.Tasks, func(t dueq.Task) operate.TaskJSON {
			payload, err := marshal(operate.JSONable(t.Payload))
			s.Err = cmp.Or(s.Err, err)
			return operate.TaskForm(t, payload)
		}),
	}
	if s.Location != nil {
		form.Zone = s.Location.String()
	}
	if s.Err != nil {
		form.Error = operate.Message(s.Err)
	}
	return form
}

func (c *cli) noteWarnings(form scheduleJSON) {
	for _, warning := range form.Warnings {
		c.note("Warning: schedule %q: %s.", form.Name, warning)
	}
}

// scheduleChangeJSON is the result of pausing, resuming or deleting a schedule.
type scheduleChangeJSON struct {
	Action string `json:"action"`
	Name   string `json:"name"`
}

func (c *cli) scheduleCommand() *cobra.Command {
	cmd := parent(&cobra.Command{
		Use:   "schedule",
		Short: "List, set, pause and backfill schedules",
		Example: `  dueq schedule list
  dueq schedule show nightly
  dueq schedule set cleanup --cron @hourly --type cleanup`,
	})
	cmd.AddCommand(
		&cobra.Command{
			Use: "list", Short: "List the schedules, with their last and next ticks", Example: "  dueq schedule list",
			Args: argCount(0), RunE: c.onQueue(c.listSchedules),
		},
		c.showScheduleCommand(), c.setScheduleCommand(), c.fireCommand(),
		c.changeScheduleCommand("pause", "paused", "Stop a schedule's ticks", (*dueq.Queue).PauseSchedule),
		c.changeScheduleCommand("resume", "resumed", "Go on with the next tick, after a pause or a jump of Redis's clock", (*dueq.Queue).ResumeSchedule),
		c.changeScheduleCommand("delete", "deleted", "Delete a schedule, and keep the tasks that it has registered", (*dueq.Queue).DeleteSchedule),
	)
	return cmd
}

func (c *cli) changeScheduleCommand(name, done, short string, change func(*dueq.Queue, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " NAME", Short: short, Example: "  dueq schedule " + name + " nightly",
		Args: argCount(1), ValidArgsFunction: c.completion(scheduleNames),
		RunE: c.onQueue(func(ctx context.Context, q *dueq.Queue, args []string) error {
			if err := change(q, ctx, args[0]); err != nil {
				return c.adviseOnSchedule(err)
			}
			return c.report(scheduleChangeJSON{name, args[0]}, "schedule %q was %s", args[0], done)
		}),
	}
}

func (c *cli) adviseOnSchedule(err error) error {
	if !errors.Is(err, dueq.ErrNotFound) {
		return err
	}
	return advise(err, "See the schedules with: %s", c.commandLine("schedule", "list"))
}

func (c *cli) findSchedule(ctx context.Context, q *dueq.Queue, name string) (dueq.ScheduleStatus, error) {
	all, err := q.Schedules(ctx)
	if i := slices.IndexFunc(all, func(s dueq.ScheduleStatus) bool { return s.Name == name }); i >= 0 {
		return all[i], err
	}
	return dueq.ScheduleStatus{}, cmp.Or(err, c.adviseOnSchedule(fmt.Errorf("schedule %q: %w", name, dueq.ErrNotFound)))
}

func (c *cli) listSchedules(ctx context.Context, q *dueq.Queue, _ []string) error {
	all, err := q.Schedules(ctx)
	if err != nil {
		return err
	}
	workers, err := q.Workers(ctx)
	forms := operate.Mapped(all, func(s dueq.ScheduleStatus) scheduleJSON { return scheduleForm(s, operate.ScheduleFaults(s, workers)) })
	switch {
	case err != nil:
		return err
	case c.json:
		return printEach(c, forms, func(form scheduleJSON) scheduleJSON { return form })
	case len(all) == 0:
		c.note("There is no schedule.")
	}
	t := newTable("NAME", "CRON", "ZONE", ">TASKS", "LAST TICK", "NEXT TICK", "ERROR")
	for i, s := range all {
		t.add(s.Name, s.Cron, forms[i].Zone, strconv.Itoa(len(s.Tasks)), cmp.Or(operate.Relative(s.Last), "none"), nextTick(s), forms[i].Error)
	}
	c.printTable(t)
	for _, form := range forms {
		c.noteWarnings(form)
	}
	return nil
}

func nextTick(s dueq.ScheduleStatus) string {
	return cmp.Or(when(s.Paused, "paused"), describeTime(s.Next), "none")
}

type scheduleDetailJSON struct {
	scheduleJSON
	Ticks []tickJSON `json:"ticks"`
}

type tickJSON struct {
	Tick  *time.Time `json:"tick"`
	Steps []stepJSON `json:"steps"`
}

type stepJSON struct {
	refJSON
	// State is empty if the task is not registered.
	State  string `json:"state"`
	Reason string `json:"reason"`
}

func (c *cli) showScheduleCommand() *cobra.Command {
	var ticks uint16
	cmd := &cobra.Command{
		Use:     "show NAME",
		Short:   "Show a schedule's tasks, and how its last ticks went",
		Example: `  dueq schedule show nightly --ticks 7`,
		Args:    argCount(1), ValidArgsFunction: c.completion(scheduleNames),
		RunE: c.onQueue(func(ctx context.Context, q *dueq.Queue, args []string) error {
			return c.showSchedule(ctx, q, args[0], int(ticks))
		}),
	}
	cmd.Flags().Uint16Var(&ticks, "ticks", 3, "the `number` of ticks to show")
	return cmd
}

func (c *cli) showSchedule(ctx context.Context, q *dueq.Queue, name string, n int) error {
	s, err := c.findSchedule(ctx, q, name)
	if err != nil {
		return err
	}
	workers, err := q.Workers(ctx)
	if err != nil {
		return err
	}
	form := scheduleDetailJSON{scheduleForm(s, operate.ScheduleFaults(s, workers)), []tickJSON{}}
	history := newTable("TICK", "TYPE", "ID", "SHARD KEY", "STATE", "REASON")
	history.clipped = true
	all := operate.AllSteps(s.Schedule)
	// Redis's clock may be ahead of this machine's.
	upTo := slices.MaxFunc([]time.Time{time.Now(), s.Last}, time.Time.Compare)
	fired, err := operate.ReadTickHistory(ctx, q, s.Schedule, all, upTo, n, n)
	if err != nil {
		return err
	}
	for _, tick := range fired.Ticks {
		steps, err := stepsAt(ctx, q, fired, all, tick)
		if err != nil {
			return err
		}
		form.Ticks = append(form.Ticks, tickJSON{operate.TimeOrNil(tick), steps})
		for i, step := range steps {
			history.add(when(i == 0, operate.Relative(tick)), step.Type, step.ID, step.ShardKey, cmp.Or(step.State, "not registered"), step.Reason)
		}
	}
	if c.json {
		return c.printJSON(form)
	}

	t := newTable()
	t.field("Name", s.Name)
	t.field("Cron", s.Cron)
	t.field("Zone", form.Zone)
	t.field("Catch up", form.CatchUp)
	t.field("Last tick", describeTime(s.Last))
	t.field("Next tick", nextTick(s))
	if coming := operate.ComingTicks(s); len(coming) > 1 && !s.Paused {
		t.field("Then", strings.Join(coming[1:], ", "))
	}
	if s.Skipped > 0 {
		t.field("Skipped", operate.Counted(s.Skipped, "missed tick"))
	}
	t.field("Error", form.Error)
	for i, task := range s.Tasks {
		t.add("", "")
		addName(t, task)
		t.field("Max attempts", when(task.MaxAttempts != 0, strconv.Itoa(task.MaxAttempts)))
		addSettings(t, task, form.Tasks[i].Payload)
	}
	c.printTable(t)
	if len(history.rows) > 0 {
		c.say("")
		c.printTable(history)
	}
	c.noteWarnings(form.scheduleJSON)
	return nil
}

// stepsAt reads a schedule's tasks at one tick. It skips tasks with a Mode, whose IDs are generated.
func stepsAt(ctx context.Context, q *dueq.Queue, fired *operate.TickHistory, indexes []int, tick time.Time) ([]stepJSON, error) {
	steps := []stepJSON{}
	for _, i := range indexes {
		ref, known := fired.Step(i, tick)
		if !known {
			continue
		}
		step := stepJSON{refJSON: refJSON(ref)}
		switch status, err := q.Get(ctx, ref); {
		case err == nil:
			step.State, step.Reason = status.State.String(), status.Reason
		case !errors.Is(err, dueq.ErrNotFound):
			return nil, err
		}
		steps = append(steps, step)
	}
	return steps, nil
}
