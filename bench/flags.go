package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
)

// choose defines a flag that picks some of a list, by default all, in any letter case.
func choose[T ~string](flags *flag.FlagSet, chosen *[]T, name, what string, all ...T) {
	*chosen = all
	flags.Func(name, fmt.Sprintf("%s: a comma-separated `list` out of %v (default all)", what, all), func(list string) error {
		*chosen = nil
		for word := range strings.SplitSeq(list, ",") {
			i := slices.IndexFunc(all, func(choice T) bool { return strings.EqualFold(string(choice), word) })
			if i < 0 {
				return fmt.Errorf("%q is not one of %v", word, all)
			}
			if !slices.Contains(*chosen, all[i]) {
				*chosen = append(*chosen, all[i])
			}
		}
		return nil
	})
}

// parse adds the flags that both commands have, and reads the arguments.
func parse(flags *flag.FlagSet, args []string, redis *string, scale *float64) error {
	flags.StringVar(redis, "redis", "redis-server", "the server `program`")
	flags.Float64Var(scale, "scale", 1, "multiplies the numbers of tasks")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if *scale <= 0 {
		return errors.New("-scale must be positive")
	}
	return nil
}
