package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/compare"
)

// choose defines a flag whose value is a comma-separated subset of all, in any letter case.
// The default is the whole list.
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

// parse adds the flags that every command has, and reads the arguments.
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

// parseComparison is parse with the flags of a comparison. -rows also takes the names in moreRows.
func parseComparison(flags *flag.FlagSet, args []string, o *compare.Options, moreRows ...string) error {
	flags.IntVar(&o.Rounds, "rounds", 3, "how often to run each contender in each row")
	choose(flags, &o.Rows, "rows", "the rows", append(o.Suite.RowNames(), moreRows...)...)
	choose(flags, &o.Contenders, "contenders", "the libraries", o.Suite.Contenders...)
	flags.Func("tune", "`JSON` with other settings for the peers, such as {\"instances\":4}", func(text string) error {
		o.Tune = func(spec *agent.Spec) { _ = json.Unmarshal([]byte(text), spec) } // Checked below.
		return json.Unmarshal([]byte(text), new(agent.Spec))
	})
	if err := parse(flags, args, &o.Redis, &o.Scale); err != nil {
		return err
	}
	if o.Rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	return nil
}
