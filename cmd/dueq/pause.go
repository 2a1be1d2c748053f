package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	Paused []scopeJSON `json:"paused"`
}

func (c *cli) pauseCommand() *cobra.Command {
	return c.scopeCommand(&cobra.Command{
		Use:   "pause [TYPE]",
		Short: "Keep tasks from starting",
		Long: `Keep the tasks of a type, of an executor, or all of them from starting, on every replica.
They can still be registered, and those that are running go on.`,
		Example: `  dueq pause email
  dueq pause --executor gpu
  dueq pause --all`,
	}, c.pause)
}

func (c *cli) resumeCommand() *cobra.Command {
	return c.scopeCommand(&cobra.Command{
		Use:   "resume [TYPE]",
		Short: "Let paused tasks start again",
		Long:  "Lift every pause within a type, an executor, or all. A wider pause stays in force, and the exit code is then 4.",
		Example: `  dueq resume email
  dueq resume --all`,
	}, c.resume)
}

func (c *cli) scopeCommand(cmd *cobra.Command, fn func(context.Context, *dueq.Queue, dueq.Scope) error) *cobra.Command {
	var (
		scope dueq.Scope
		all   bool
	)
	cmd.Flags().Var(flagInto(&scope.Executor, verbatim), "executor", "only tasks for this `executor`")
	cmd.Flags().BoolVar(&all, "all", false, "all tasks")
	cmd.ValidArgsFunction = c.completion(typeNames)
	cmd.Args = cobra.MatchAll(argCount(0, 1), func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			scope.Type = args[0]
		}
		if all != (scope == dueq.Scope{}) {
			return errors.New("say which tasks: by TYPE, --executor or both, or else --all")
		}
		return nil
	})
	cmd.RunE = c.onQueue(func(ctx context.Context, q *dueq.Queue, _ []string) error { return fn(ctx, q, scope) })
	return cmd
}

func (c *cli) pause(ctx context.Context, q *dueq.Queue, scope dueq.Scope) error {
	if err := q.Pause(ctx, scope); err != nil {
		return err
	}
	stats, err := q.Stats(ctx)
	if err != nil {
		return err
	}
	c.warnOfUnknownType(ctx, q, scope.Type)
	return c.report(pausesJSON{operate.Mapped(stats.Paused, scopeForm)}, "Paused %s.", describeScope(scope))
}

func (c *cli) resume(ctx context.Context, q *dueq.Queue, scope dueq.Scope) error {
	stats, err := q.Stats(ctx)
	if err == nil {
		err = q.Resume(ctx, scope)
	}
	if err != nil {
		return err
	}
	left := slices.DeleteFunc(slices.Clone(stats.Paused), func(paused dueq.Scope) bool { return operate.Covers(scope, paused) })
	wider := slices.IndexFunc(left, func(paused dueq.Scope) bool { return operate.Covers(paused, scope) })
	switch {
	case c.json:
		err = c.printJSON(pausesJSON{operate.Mapped(left, scopeForm)})
	case wider >= 0:
	case len(left) == len(stats.Paused):
		c.say("There was no pause of %s.", describeScope(scope))
	default:
		c.say("Resumed %s.", describeScope(scope))
	}
	if wider >= 0 {
		return advise(exit(exitRefused, "a wider pause is still in force, of %s", describeScope(left[wider])),
			"Lift it with: %s", c.commandLine(resumeWords(left[wider])...))
	}
	return err
}

func resumeWords(scope dueq.Scope) []string {
	words := []string{"resume"}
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
