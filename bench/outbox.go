package main

import (
	"context"
	"errors"
	"flag"
	"os"

	"github.com/dueq/dueq/bench/internal/compare"
	"github.com/dueq/dueq/bench/internal/relay"
)

func outboxCommand(ctx context.Context, args []string) error {
	o := compare.Options{Suite: compare.Outbox}
	flags := flag.NewFlagSet("bench outbox", flag.ExitOnError)
	if err := parseComparison(flags, args, &o, relay.CaseNames()...); err != nil {
		return err
	}
	report, err := compare.Run(ctx, o)
	if report == nil {
		return err
	}
	report.WriteMarkdown(os.Stdout)
	return errors.Join(err, relay.Run(ctx, relay.Options{Redis: o.Redis, Cases: o.Rows, Scale: o.Scale}, os.Stdout))
}
