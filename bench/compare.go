package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/compare"
	"github.com/dueq/dueq/bench/internal/rig"
)

func compareCommand(ctx context.Context, args []string) error {
	var o compare.Options
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Usage = func() {
		fmt.Fprintln(flags.Output(), "Usage: go run . [flags], or go run . growth [flags]")
		flags.PrintDefaults()
	}
	flags.IntVar(&o.Rounds, "rounds", 3, "how often to run each contender in each row")
	choose(flags, &o.Rows, "rows", "the rows", compare.RowNames()...)
	choose(flags, &o.Contenders, "contenders", "the libraries", rig.Dueq, rig.Asynq, rig.BullMQ)
	choose(flags, &o.IDs, "ids", "the kinds of ID", compare.Generated, compare.Chosen)
	choose(flags, &o.Records, "records", "what becomes of records", compare.Kept, compare.Dropped)
	flags.Func("tune", "`JSON` with other settings for the peers, such as {\"instances\":4}", func(text string) error {
		o.Tune = func(spec *agent.Spec) { _ = json.Unmarshal([]byte(text), spec) } // Checked below.
		return json.Unmarshal([]byte(text), new(agent.Spec))
	})
	jsonPath := flags.String("json", "", "write the results to this `file` as JSON")
	svgPath := flags.String("svg", "", "draw a chart in this `file`")
	fromPath := flags.String("from", "", "run nothing, and take the results from this JSON `file`")
	if err := parse(flags, args, &o.Redis, &o.Scale); err != nil {
		return err
	}
	if o.Rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}

	var (
		report *compare.Report
		err    error
	)
	if *fromPath != "" {
		report, err = compare.ReadJSON(*fromPath)
	} else {
		report, err = compare.Run(ctx, o)
	}
	if report == nil {
		return err
	}
	report.WriteMarkdown(os.Stdout)
	return errors.Join(err, save(*jsonPath, report.WriteJSON), save(*svgPath, report.WriteSVG))
}

// save writes a file, if one is named.
func save(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o644)
}
