package dueq

import (
	"errors"
	"fmt"

	"github.com/dueq/dueq/internal/store"
)

// The errors of a Queue and a Worker. Match them with [errors.Is].
var (
	// ErrDuplicate says that the Ref is registered already.
	ErrDuplicate = errors.New("already registered")
	// ErrNotFound says that there is no such task, or its record has gone.
	ErrNotFound = errors.New("not found")
	// ErrBusy says that the task is running, or that its lane is taken.
	ErrBusy = errors.New("busy")
	// ErrBlocked says that the task waits for its dependencies.
	ErrBlocked = errors.New("blocked by its dependencies")
	// ErrWrongState says that the task's state does not allow the operation.
	ErrWrongState = errors.New("wrong state")
	// ErrLocked says that somebody else holds the lock.
	ErrLocked = errors.New("held by another")
	// ErrInvalid says that an argument or a setting makes no sense.
	ErrInvalid = errors.New("invalid")
	// ErrTooLarge says that a name or a value is over its limit.
	ErrTooLarge = errors.New("too large")
	// ErrClosed says that the Queue has been closed.
	ErrClosed = store.ErrClosed
)

// The reasons for which a handler's context ends, as [context.Cause] gives them.
var (
	// ErrTimeout says that the attempt has run for its task's Timeout.
	ErrTimeout = errors.New("timed out")
	// ErrCanceled says that the task has been canceled.
	ErrCanceled = errors.New("canceled")
	// ErrLeaseLost says that the task or the lock may now belong to another.
	ErrLeaseLost = errors.New("lease lost")
	// ErrShutdown says that the worker is stopping, and its grace is over.
	ErrShutdown = errors.New("worker shut down")
)

// What middleware and callers of Execute can match a handler's error with.
var (
	// ErrPermanent matches the errors that Permanent returns.
	ErrPermanent = errors.New("permanent")
	// ErrSnoozed matches the errors that Snooze returns.
	ErrSnoozed = errors.New("snoozed")
)

// invalid names a field or an argument, and what is wrong with it.
func invalid(field, format string, args ...any) error {
	return fmt.Errorf("%w %s: %w", ErrInvalid, field, fmt.Errorf(format, args...))
}

func tooLarge(field string, limit int) error {
	return fmt.Errorf("%s is %w: the limit is %d bytes", field, ErrTooLarge, limit)
}

// label names a task in a message. It shortens names, which may be the very
// thing that is too large.
func label(ref Ref) string {
	text := fmt.Sprintf("task %.128q", ref.Type)
	if ref.ID != "" {
		text += fmt.Sprintf(" %.128q", ref.ID)
	}
	if ref.ShardKey != "" {
		text += fmt.Sprintf(" (shard key %.128q)", ref.ShardKey)
	}
	return text
}

// failure says what could not be done. It is nil if err is.
func failure(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("dueq: %s: %w", what, err)
}

// taskFailure says what could not be done to a task. It is nil if err is.
func taskFailure(verb string, ref Ref, err error) error {
	if err == nil {
		return nil
	}
	return failure(verb+" "+label(ref), err)
}

// refusal turns a script's answer into an error.
func refusal(answer store.Answer) error {
	switch answer {
	case store.OK:
		return nil
	case store.Missing:
		return ErrNotFound
	case store.Paused:
		return fmt.Errorf("%w: it is paused", ErrWrongState)
	case store.Foreign:
		return invalid("worker", "it has no handler for the task's Type, Executor or URL")
	case store.Taken:
		return fmt.Errorf("%w: its lane is taken, or its predecessor is running", ErrBusy)
	case store.Superseded:
		return fmt.Errorf("%w: a newer Update of its key has superseded it", ErrWrongState)
	case store.Answer(store.Blocked):
		return ErrBlocked
	case store.Answer(store.Running):
		return fmt.Errorf("%w: it is running", ErrBusy)
	}
	return fmt.Errorf("%w: it is %s", ErrWrongState, stateOf(store.State(answer[0])))
}
