package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/operate"
)

// A batch is the tasks that a command was given.
type batch struct {
	tasks []dueq.Task
	// file names the tasks' source, and lines has the line on which each task begins. Both are
	// empty for a task that was given by flags.
	file  string
	lines []int
}

func (c *cli) readBatch(ctx context.Context, source *taskSource) (*batch, error) {
	if source.file == "" {
		return &batch{tasks: []dueq.Task{source.task}}, nil
	}
	b, read := &batch{file: source.file}, func() ([]byte, error) { return readText(source.file) }
	if source.file == "-" {
		b.file, read = "stdin", func() ([]byte, error) { return asUTF8(c.stdin) }
	}
	// A read of stdin cannot be canceled, so an interrupt leaves it behind.
	data, err := async.Detach(ctx, read, nil)
	if err != nil {
		return nil, exit(exitUsage, "%w", err)
	}
	// Concatenated files may each begin with a BOM.
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n"))
	if b.tasks, b.lines, err = operate.ReadTasks(data); err != nil {
		return nil, b.inFile(err)
	}
	return b, nil
}

func readText(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return asUTF8(file)
}

// asUTF8 reads UTF-8, or UTF-16 with a BOM, which is what PowerShell writes.
func asUTF8(r io.Reader) ([]byte, error) {
	return io.ReadAll(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
}

// inFile adds the file's name to an error that begins with a line number.
func (b *batch) inFile(err error) error {
	return advise(exit(exitUsage, "%s, %w", b.file, err), "Nothing was stored.")
}

// locate rewrites the library's error about one of the batch's tasks, so that it names
// the task's line in place of its index. It returns any other error unchanged.
func (b *batch) locate(err error) error {
	element, ok := errors.AsType[*errs.ElementError](err)
	switch {
	case !ok:
		return err
	case b.file == "":
		return exit(exitUsage, "%w", element.Err)
	}
	return b.inFile(fmt.Errorf("line %d: %w", b.lines[element.Index], element.Err))
}
