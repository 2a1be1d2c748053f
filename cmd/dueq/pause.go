package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

type scopeJSON struct {
	Type     string `json:"type"`
	Executor string `json:"executor"`
}

func scopeForm(scope dueq.Scope) scopeJSON { return scopeJSON(scope) }

// pausesJSON has the pauses that are in force after a change.
type pausesJSON struct {
	Paused       []scopeJSON `json:"paused"`
	PausedGroups []string    `json:"paused_groups,omitempty"`
}

func pausesForm(stats *dueq.Stats) pausesJSON {
	return pausesJSON{operate.Mapped(stats.Paused, scopeForm), stats.PausedGroups}
}

// A pauseTarget is what pause and resume act on: a group, or else a scope.
type pauseTarget struct {
	scope dueq.Scope
	group string
}

func (t pauseTarget) String() string {
	if t.group != "" {
		return describeGroups([]string{t.group})
	}
	return describeScope(t.scope)
}

func (t pauseTarget) pause(ctx context.Context, q *dueq.Queue) error {
	if t.group != "" {
		return q.PauseGroup(ctx, t.group)
	}
	return q.Pause(ctx, t.scope)
}

// resume also removes the pauses that it has lifted from stats, and reports whether there were any.
func (t pauseTarget) resume(ctx context.Context, q *dueq.Queue, stats *dueq.Stats) (lifted bool, err error) {
	before := len(stats.Paused) + len(stats.PausedGroups)
	if t.group != "" {
		err = q.ResumeGroup(ctx, t.group)
		stats.PausedGroups = slices.DeleteFunc(stats.PausedGroups, func(group string) bool { return group == t.group })
	} else {
		err = q.Resume(ctx, t.scope)
		stats.Paused = slices.DeleteFunc(stats.Paused, func(paused dueq.Scope) bool { return operate.Covers(t.scope, paused) })
	}
	return len(stats.Paused)+len(stats.PausedGroups) < before, err
}

func (c *cli) pauseCommand() *cobra.Command {
	return c.scopeCommand(&cobra.Command{
		Use:   "pause [TYPE]",
		Short: "Keep tasks from starting",
		Long: `Keep the tasks of a type, of an executor, of a group, or all of them from starting, on every
replica. They can still be registered, and those that are running go on.`,
		Example: `  dueq pause email
  dueq pause --executor gpu
  dueq pause --group acme
  dueq pause --all`,
	}, c.pause)
}

func (c *cli) resumeCommand() *cobra.Command {
	return c.scopeCommand(&cobra.Command{
		Use:   "resume [TYPE]",
		Short: "Let paused tasks start again",
		Long: `Lift every pause within a type, an executor, or all. So --all also lifts the separate pause of a type, and
names each such pause. A wider pause stays in force, and the exit code is then 4.
The pause of a group is lifted only by --group.`,
		Example: `  dueq resume email
  dueq resume --group acme
  dueq resume --all`,
	}, c.resume)
}

func (c *cli) scopeCommand(cmd *cobra.Command, fn func(context.Context, *dueq.Queue, pauseTarget) error) *cobra.Command {
	var (
		target pauseTarget
		all    bool
	)
	cmd.Flags().Var(flagInto(&target.scope.Executor, verbatim), "executor", "only tasks for this `executor`")
	c.addGroupFlag(cmd, &target.group, "the tasks of this `group`, of every type")
	cmd.Flags().BoolVar(&all, "all", false, "all tasks")
	cmd.ValidArgsFunction = c.completion(typeNames)
	cmd.Args = cobra.MatchAll(argCount(0, 1), func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			target.scope.Type = args[0]
		}
		switch {
		case target.group != "" && target.scope != dueq.Scope{}:
			return errors.New("--group goes with neither TYPE nor --executor: a group is paused as a whole")
		case all != (target == pauseTarget{}):
			return errors.New("say which tasks: by TYPE, --executor or both, or else by --group or --all")
		}
		return nil
	})
	cmd.RunE = c.onQueue(func(ctx context.Context, q *dueq.Queue, _ []string) error { return fn(ctx, q, target) })
	return cmd
}

func (c *cli) pause(ctx context.Context, q *dueq.Queue, target pauseTarget) error {
	if err := target.pause(ctx, q); err != nil {
		return err
	}
	stats, err := q.Stats(ctx)
	if err != nil {
		return err
	}
	if warning := operate.SpellingWarning(ctx, q, target.scope); warning != "" {
		c.note("%s", warning)
	}
	c.warnOfUnknownGroup(ctx, q, target.group)
	return c.report(pausesForm(stats), "Paused %v.", target)
}

func (c *cli) resume(ctx context.Context, q *dueq.Queue, target pauseTarget) error {
	stats, err := q.Stats(ctx)
	if err != nil {
		return err
	}
	var narrower []dueq.Scope
	if target.group == "" {
		narrower = operate.NarrowerPauses(stats, target.scope)
	}
	lifted, err := target.resume(ctx, q, stats)
	if err != nil {
		return err
	}
	// A question would stop a script that is run from a terminal.
	for _, scope := range narrower {
		c.note("This also lifts the separate pause of %s. To keep it: %s", describeScope(scope), c.commandLine(scopeWords("pause", scope)...))
	}
	// A group has the empty scope, so only the pause of all tasks is wider than it.
	wider := slices.IndexFunc(stats.Paused, func(paused dueq.Scope) bool { return operate.Covers(paused, target.scope) })
	switch {
	case c.json:
		err = c.printJSON(pausesForm(stats))
	case lifted && (wider < 0 || target.group != ""):
		c.say("Resumed %v.", target)
	case wider < 0:
		c.say("There was no pause of %v.", target)
	}
	if target == (pauseTarget{}) && len(stats.PausedGroups) > 0 {
		c.note("Still paused: %s. Only --group lifts such a pause.", describeGroups(stats.PausedGroups))
	}
	if wider >= 0 {
		return advise(exit(exitRefused, "a wider pause is still in force, of %s", describeScope(stats.Paused[wider])),
			"Lift it with: %s", c.commandLine(scopeWords("resume", stats.Paused[wider])...))
	}
	return err
}

func scopeWords(command string, scope dueq.Scope) []string {
	words := []string{command}
	if scope == (dueq.Scope{}) {
		words = append(words, "--all")
	}
	if scope.Executor != "" {
		words = append(words, "--executor", scope.Executor)
	}
	if strings.HasPrefix(scope.Type, "-") {
		words = append(words, "--")
	}
	if scope.Type != "" {
		words = append(words, scope.Type)
	}
	return words
}

func describeScope(scope dueq.Scope) string {
	return "all tasks" + when(scope.Type != "", fmt.Sprintf(" of type %q", scope.Type)) +
		when(scope.Executor != "", fmt.Sprintf(" for the executor %q", scope.Executor))
}

// describeGroups names the first few of some groups.
func describeGroups(groups []string) string {
	const shown = 10
	names := operate.Mapped(groups[:min(len(groups), shown)], strconv.Quote)
	return "the group" + when(len(groups) > 1, "s") + " " + strings.Join(names, ", ") +
		when(len(groups) > shown, " and "+operate.Number(len(groups)-shown)+" more, which 'dueq stats --json' lists")
}
