package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

type statsJSON struct {
	Namespace string          `json:"namespace"`
	Total     countsJSON      `json:"total"`
	Types     []typeStatsJSON `json:"types"`
	pausesJSON
	Trouble []troubleJSON `json:"trouble,omitempty"`
}

type troubleJSON struct {
	Kind     operate.TroubleKind `json:"kind"`
	Type     string              `json:"type,omitzero"`
	Schedule string              `json:"schedule,omitzero"`
	Quota    string              `json:"quota,omitzero"`
	Task     refJSON             `json:"task,omitzero"`
	Detail   string              `json:"detail"`
}

func troubleForm(t operate.Trouble) troubleJSON {
	return troubleJSON{t.Kind, t.Type, t.Schedule, t.Quota, refJSON(t.Task), t.Detail}
}

type typeStatsJSON struct {
	Type string `json:"type"`
	countsJSON
	Paused bool `json:"paused"`
}

type countsJSON struct {
	Waiting          int     `json:"waiting"`
	Blocked          int     `json:"blocked"`
	Running          int     `json:"running"`
	Complete         int     `json:"complete"`
	Failed           int     `json:"failed"`
	Canceled         int     `json:"canceled"`
	Ignored          int     `json:"ignored"`
	Due              int     `json:"due"`
	OldestDueSeconds float64 `json:"oldest_due_seconds"`

	Held              int     `json:"held,omitzero"`
	OldestHeldSeconds float64 `json:"oldest_held_seconds,omitzero"`
	Retrying          int     `json:"retrying,omitzero"`
}

// countsForm returns the counts of one type, or of all types if taskType is empty.
func countsForm(survey *operate.Survey, taskType string, n dueq.Counts) countsJSON {
	backlog := survey.BacklogOf(taskType)
	return countsJSON{
		n.Waiting, n.Blocked, n.Running, n.Complete, n.Failed, n.Canceled, n.Ignored, n.Due, n.OldestDue.Seconds(),
		backlog.Held, backlog.OldestHeld.Seconds(), backlog.Retrying,
	}
}

func (c *cli) statsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stats",
		Short: "Count the tasks of each type by state, and show any trouble",
		Long: `Count the tasks of each type by state, and show any trouble, as the dashboard's Overview does.

DUE is how many of the waiting could start now, or as soon as their quotas have room. OLDEST is for
how long the oldest of those has been due. HELD and OLDEST HELD are the same for the due tasks that
a policy or a mode holds back, and RETRYING is how many of the waiting have failed. These three
columns appear only if there are such tasks. Trouble does not change the exit code.`,
		Example: `  dueq stats
  dueq stats --json | jq .total.failed
  dueq stats --json | jq .trouble`,
		Args: argCount(0),
		RunE: c.onSurvey(c.stats),
	}
}

func (c *cli) stats(ctx context.Context, q *dueq.Queue) error {
	survey, err := operate.TakeSurvey(ctx, q)
	if err != nil {
		return err
	}
	stats := survey.Stats
	if c.json {
		return c.printJSON(statsJSON{
			Namespace: q.Namespace(), Total: countsForm(survey, "", stats.Counts), pausesJSON: pausesForm(stats),
			Types: operate.Mapped(stats.Types, func(t dueq.TypeStats) typeStatsJSON {
				return typeStatsJSON{t.Type, countsForm(survey, t.Type, t.Counts), t.Paused}
			}),
			Trouble: operate.Mapped(survey.Troubles, troubleForm),
		})
	}
	if len(survey.ActiveTypes()) == 0 {
		c.note("The namespace %q has no tasks.", q.Namespace())
	}
	c.printTable(statsTable(survey))
	for _, scope := range stats.Paused {
		c.say("Paused: %s.", describeScope(scope))
	}
	if len(stats.PausedGroups) > 0 {
		c.say("Paused: %s.", describeGroups(stats.PausedGroups))
	}
	for _, t := range survey.Summary() {
		c.say("Trouble (%s): %s.", t.Kind.Label(), t)
	}
	return nil
}

func statsTable(survey *operate.Survey) *table {
	t := newTable("TYPE", ">WAITING", ">DUE", ">OLDEST", ">BLOCKED", ">RUNNING", ">COMPLETE", ">FAILED", ">CANCELED", ">IGNORED",
		">HELD", ">OLDEST HELD", ">RETRYING", "")
	total, number := survey.BacklogOf(""), operate.Number
	age := func(tasks int, oldest time.Duration) string {
		return cmp.Or(when(tasks > 0, operate.FormatDuration(oldest)), "-")
	}
	add := func(taskType string, n dueq.Counts, remarks []string) {
		b := survey.BacklogOf(taskType)
		t.add(cmp.Or(taskType, "(all)"), number(n.Waiting), number(n.Due), age(n.Due, n.OldestDue), number(n.Blocked), number(n.Running),
			number(n.Complete), number(n.Failed), number(n.Canceled), number(n.Ignored),
			when(total.Held > 0, number(b.Held)), when(total.Held > 0, age(b.Held, b.OldestHeld)), when(total.Retrying > 0, number(b.Retrying)),
			strings.Join(remarks, ", "))
	}
	types := survey.ActiveTypes()
	for _, one := range types {
		remarks := operate.Mapped(survey.KindsOf(one.Type), operate.TroubleKind.Label)
		if one.Paused {
			remarks = append(remarks, "paused")
		}
		add(one.Type, one.Counts, remarks)
	}
	if len(types) > 1 {
		add("", survey.Stats.Counts, nil)
	}
	return t
}
