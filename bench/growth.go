package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"time"

	"github.com/dueq/dueq/bench/internal/growth"
)

func growthCommand(ctx context.Context, args []string) error {
	var o growth.Options
	flags := flag.NewFlagSet("bench growth", flag.ExitOnError)
	choose(flags, &o.Parts, "parts", "what to measure", growth.PartNames()...)
	flags.DurationVar(&o.Limit, "limit", 15*time.Second, "backlog: the most time for each of List, Check and the like")
	flags.DurationVar(&o.Duration, "duration", 10*time.Minute, "steady: how long the load lasts")
	flags.IntVar(&o.Rate, "rate", 5000, "steady: tasks a second")
	if err := parse(flags, args, &o.Redis, &o.Scale); err != nil {
		return err
	}
	if o.Limit <= 0 || o.Duration <= 0 || o.Rate <= 0 {
		return errors.New("-limit, -duration and -rate must be positive")
	}
	return growth.Run(ctx, o, os.Stdout)
}
