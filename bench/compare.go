package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/dueq/dueq/bench/internal/compare"
)

func compareCommand(ctx context.Context, args []string) error {
	o := compare.Options{Suite: compare.Queues}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Usage = func() {
		fmt.Fprintln(flags.Output(), "Usage: go run . [flags], go run . growth [flags], or go run . outbox [flags]")
		flags.PrintDefaults()
	}
	choose(flags, &o.IDs, "ids", "the kinds of ID", compare.Generated, compare.Chosen)
	choose(flags, &o.Records, "records", "what becomes of records", compare.Kept, compare.Dropped)
	jsonPath := flags.String("json", "", "write the results to this `file` as JSON")
	svgPath := flags.String("svg", "", "draw a chart in this `file`")
	fromPath := flags.String("from", "", "run nothing, and take the results from this JSON `file`")
	summary := flags.Bool("summary", false, "print the README's short table instead of the full one")
	if err := parseComparison(flags, args, &o); err != nil {
		return err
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
	if *summary {
		report.WriteSummary(os.Stdout)
	} else {
		report.WriteMarkdown(os.Stdout)
	}
	return errors.Join(err, save(*jsonPath, report.WriteJSON), save(*svgPath, report.WriteSVG))
}

// save writes the file at path, unless path is empty.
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
