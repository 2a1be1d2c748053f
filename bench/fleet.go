package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/dueq/dueq/bench/internal/fleet"
)

func fleetCommand(ctx context.Context, args []string) error {
	o := fleet.Options{Sizes: []int{1, 20, 200}}
	flags := flag.NewFlagSet("bench fleet", flag.ExitOnError)
	choose(flags, &o.Parts, "parts", "what to measure", fleet.PartNames()...)
	flags.Func("workers", "the fleets' sizes, as a comma-separated `list` (default 1,20,200)", func(list string) error {
		o.Sizes = nil
		for word := range strings.SplitSeq(list, ",") {
			size, err := strconv.Atoi(word)
			if err != nil || size < 1 {
				return fmt.Errorf("%q is not a positive number", word)
			}
			o.Sizes = append(o.Sizes, size)
		}
		return nil
	})
	if err := parse(flags, args, &o.Redis, &o.Scale); err != nil {
		return err
	}
	return fleet.Run(ctx, o, os.Stdout)
}
