package main

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/operate"
)

// dependantsBudget is how many tasks the question reads at most, to find their dependants.
const dependantsBudget = 100_000

// bulkFlags are the flags of an action on many tasks.
type bulkFlags struct {
	filter dueq.Filter
	all    bool
	confirmFlags
}

// confirmFlags are the flags that replace the confirmation prompt before a large change.
type confirmFlags struct{ yes, dryRun bool }

func (given *confirmFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&given.yes, "yes", "y", false, "do not ask first")
	cmd.Flags().BoolVar(&given.dryRun, "dry-run", false, "only count, and change nothing")
}

func (c *cli) actOnMany(ctx context.Context, q *dueq.Queue, a operate.Action, b bulkFlags) (err error) {
	var shown operate.Shown
	asks := !b.yes || b.dryRun
	if asks {
		if shown.At, err = operate.BeginCount(ctx, q); err != nil {
			return err
		}
	}
	counts, err := a.CountBy(ctx, b.filter, operate.Counter(q, b.filter))
	matched := counts.Total()
	result := operate.ChangeJSON{Action: a.Name, Matched: matched}
	switch {
	case err != nil:
		return err
	case matched == 0:
		c.warnOfUnknownType(ctx, q, b.filter.Type)
		return c.report(result, "No %s task matches.", statesOf(a))
	}
	plan := fmt.Sprintf("%s in the namespace %q would be %s%s.", operate.Counted(matched, "task"), q.Namespace(), a.Done, when(a.Detail != "", " ("+a.Detail+")"))
	if asks {
		details, err := describeTargets(ctx, q, a, b.filter, counts)
		if err != nil {
			return err
		}
		plan, shown.Count = plan+details, matched
	}
	if a.Afresh {
		c.note("Let their follow-ups end first. %s", operate.UndoRisk)
	}
	if b.dryRun {
		return c.report(result, "%s", plan)
	}
	if err := c.confirm(ctx, b.confirmFlags, plan); err != nil {
		return err
	}

	var tally operate.Tally
	result.Changed, err = c.runWithProgress(ctx, a.Name, matched, func(ctx context.Context, report func(int)) (_ int, err error) {
		tally, err = a.Many(ctx, q, b.filter, shown, func(so operate.Tally) { report(so.Changed) })
		return tally.Changed, err
	})
	printErr := c.report(result, "%s of %s %s%s.", operate.Number(tally.Changed-tally.Running), operate.Counted(max(matched, tally.Changed), "task"), a.Done,
		when(tally.Running > 0, ", and "+a.Summary(operate.Tally{Changed: tally.Running, Running: tally.Running})))
	refusals := when(a.Name == "rerun" && !a.Afresh, " A task whose follow-up may have undone its steps needs --afresh.")
	switch {
	case err != nil && a.Name == "edit" && codeOf(err) == exitUsage:
		if result.Changed > 0 {
			// exitUsage promises that nothing was changed.
			err = exit(exitFailure, "%w", err)
		}
		return advise(err, "It stopped there. To go on, leave that task out of the filter.")
	case err != nil:
		return advise(err, "The same command goes on with the tasks that still match.")
	case a.Idempotent && result.Changed < matched:
		c.note("The others needed no change, or had moved on.")
	case result.Changed == 0:
		return advise(exit(exitRefused, "every task refused, or had moved on"), "To see why, name one of them by TYPE ID.%s", refusals)
	case result.Changed < matched:
		c.note("The others refused, or had moved on.%s", refusals)
	}
	return printErr
}

// describeTargets returns the sentences that follow the count in a question: the tasks' states, and who depends on them.
func describeTargets(ctx context.Context, q *dueq.Queue, a operate.Action, f dueq.Filter, counts operate.StateCounts) (string, error) {
	text := when(f.State == 0, fmt.Sprintf(" By state: %v.", counts))
	dependants, err := a.Dependants(ctx, q, nil, f, dependantsBudget)
	if sentence := dependants.Sentence(); sentence != "" {
		text += " " + sentence
	}
	if dependants.Count > 0 {
		text += fmt.Sprintf(" The first is %s. %s", errs.Label(dependants.First[0]), dependants.Fate)
	}
	return text, err
}

// confirm shows what is about to happen, and returns nil if the operator agrees.
func (c *cli) confirm(ctx context.Context, given confirmFlags, plan string) error {
	switch {
	case given.yes:
		c.note("%s", strings.Replace(plan, " would be ", " will be ", 1))
		return nil
	case !c.stdinIsTerminal || !c.stderrIsTerminal:
		return advise(exit(exitUsage, "%s There is no terminal to ask on, so nothing was changed.", plan), "Add --yes to go ahead.")
	}
	fmt.Fprintf(c.stderr, "%s Go ahead? [y/N] ", escape(plan))
	answer, err := async.Detach(ctx, func() (string, error) { return bufio.NewReader(c.stdin).ReadString('\n') }, nil)
	if err != nil {
		c.note("")
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return exit(exitRefused, "nothing was changed")
	}
	return nil
}

// runWithProgress is operate.InWholeSteps under a progress bar. work reports its count after each step.
func (c *cli) runWithProgress(ctx context.Context, name string, expected int, work func(context.Context, func(done int)) (int, error)) (total int, err error) {
	show, clearBar := c.progressBar(name, expected)
	defer clearBar()
	_, err = operate.InWholeSteps(ctx, func(ctx context.Context, stepDone func()) (err error) {
		total, err = work(ctx, func(done int) {
			show(done)
			stepDone()
		})
		return err
	})
	return total, err
}
