package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/dueq/dueq"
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
	data, err := interruptibly(ctx, read)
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

// taskIndex is how the library's errors say which task is at fault. A line number takes its place.
var taskIndex = regexp.MustCompile(`^(?:enqueue tasks\[\d+\], |enqueue: |set schedule "(?:[^"\\]|\\.)*": in Tasks\[(\d+)\]: )`)

// refusal turns the library's refusal of the i-th task into the operator's terms.
func (b *batch) refusal(i int, err error) error {
	if err == nil || i < 0 {
		return err
	}
	text := taskIndex.ReplaceAllString(operate.Message(err), "")
	if b.file == "" {
		return exit(exitUsage, "%s", text)
	}
	return b.inFile(fmt.Errorf("line %d: %s", b.lines[i], text))
}

// scheduleRefusal is refusal for an error of SetSchedule.
func (b *batch) scheduleRefusal(err error) error {
	if err != nil {
		if match := taskIndex.FindStringSubmatch(operate.Message(err)); match != nil {
			i, _ := strconv.Atoi(match[1])
			return b.refusal(i, err)
		}
	}
	return err
}
