package callback

import (
	"context"
	"errors"
	"log/slog"
	"os"
)

// GuardLogger returns a logger that passes its records to log, and survives a handler that panics or hangs.
func GuardLogger(log *slog.Logger) *slog.Logger {
	return slog.New(guardedHandler{log.Handler(), &Guard{}})
}

type guardedHandler struct {
	inner slog.Handler
	guard *Guard
}

// Enabled leaves the decision to Handle, which asks the inner handler under the guard.
func (h guardedHandler) Enabled(context.Context, slog.Level) bool { return true }

// Handle drops the record while the inner handler hangs, since each call would leave a goroutine behind.
func (h guardedHandler) Handle(ctx context.Context, record slog.Record) error {
	if h.guard.IsOverdue("") {
		return ErrOverdue
	}
	passed := record.Clone()
	err := h.guard.Call(func() {
		if h.inner.Enabled(ctx, passed.Level) {
			_ = h.inner.Handle(ctx, passed) // A Logger ignores this error too.
		}
	})
	// A handler that hangs may be blocked on standard error, so only a panic is reported there.
	if err == nil || errors.Is(err, ErrOverdue) {
		return err
	}
	record.Add("logger_error", "Config.Logger "+err.Error())
	return slog.NewTextHandler(os.Stderr, nil).Handle(ctx, record)
}

func (h guardedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return guardedHandler{h.inner.WithAttrs(attrs), h.guard}
}

func (h guardedHandler) WithGroup(name string) slog.Handler {
	return guardedHandler{h.inner.WithGroup(name), h.guard}
}
