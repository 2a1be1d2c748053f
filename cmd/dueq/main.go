// Dueq operates a dueq namespace from a terminal. It shows tasks, explains why they wait, changes
// them one at a time or in bulk, and serves the dashboard.
//
// Run dueq help, or read docs/cli.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // Schedules name their zones, and a container may have no zone files.

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func main() {
	// go-redis would log each failed dial ahead of the error that sums them up.
	logging.Disable()
	// Help lists the commands in the order in which an operator needs them.
	cobra.EnableCommandSorting = false

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	columns, _, _ := term.GetSize(int(os.Stdout.Fd()))
	os.Exit(int(run(ctx, os.Args[1:], process{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv,
		stdinIsTerminal:  term.IsTerminal(int(os.Stdin.Fd())),
		stderrIsTerminal: term.IsTerminal(int(os.Stderr.Fd())),
		columns:          columns,
	})))
}
