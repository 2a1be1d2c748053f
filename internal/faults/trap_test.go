//go:build unix

package faults

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// traps is a directory through which the suite catches a process at a step. The suite creates a file that is
// named after the step. The first process to reach the step renames the file to its own process ID, which only
// one process can do. That process then waits until it is killed, or frozen and thawed.
type traps string

func (t traps) armed(at step) string  { return filepath.Join(string(t), string(at)) }
func (t traps) sprung(pid int) string { return filepath.Join(string(t), strconv.Itoa(pid)) }

// arm sets a trap at a step.
func (t traps) arm(at step) error { return os.WriteFile(t.armed(at), nil, 0o600) }

// caught reports whether a process has sprung the trap. It returns true only once for each trap.
func (t traps) caught(p *process) bool { return os.Remove(t.sprung(p.cmd.Process.Pid)) == nil }

// pass returns at once, unless the calling process springs a trap at the step.
func (t traps) pass(at step) {
	if _, err := os.Stat(t.armed(at)); err != nil {
		return
	}
	thawed := make(chan os.Signal, 1)
	signal.Notify(thawed, syscall.SIGCONT)
	defer signal.Stop(thawed)
	if os.Rename(t.armed(at), t.sprung(os.Getpid())) == nil {
		<-thawed
	}
}

// stepAfterQuery is the context key for the step that follows a query, if the query finds rows.
type stepAfterQuery struct{}

// TraceQueryStart is part of pgx.QueryTracer. A relay alternates between Postgres and
// Redis, so its queries mark all of its steps.
func (t traps) TraceQueryStart(ctx context.Context, _ *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	switch {
	case strings.HasPrefix(query.SQL, "SELECT id, token, created_ms"):
		return context.WithValue(ctx, stepAfterQuery{}, afterSelect)
	case strings.HasPrefix(query.SQL, `DELETE FROM "dueq_outbox" `):
		t.pass(afterRegister)
		return context.WithValue(ctx, stepAfterQuery{}, afterDelete)
	}
	return ctx
}

// TraceQueryEnd is part of pgx.QueryTracer.
func (t traps) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, result pgx.TraceQueryEndData) {
	if next, ok := ctx.Value(stepAfterQuery{}).(step); ok && result.Err == nil && result.CommandTag.RowsAffected() > 0 {
		t.pass(next)
	}
}
