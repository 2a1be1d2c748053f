// Package bridge lets package sqloutbox use parts of a dueq.Queue that are no part of the API.
// Its types take dueq.Task as a parameter, since dueq imports this package.
package bridge

import (
	"context"
	"log/slog"

	"github.com/dueq/dueq/internal/store"
)

// Queue has those parts.
type Queue[Task any] struct {
	Store *store.Store
	Log   *slog.Logger
	// RequireUpgrade returns ErrWrongState unless the namespace has format 2.
	RequireUpgrade func(context.Context) error
	// CheckKey refuses a key that would be no valid ID.
	CheckKey func(field, key string) error
	// Encode prepares and validates the tasks of one call, as EnqueueMany does.
	Encode func(context.Context, []Task) ([]EncodedTask, error)
	// Decode reads and validates what Encode has made, in any process. token is that of its row.
	Decode func(data []byte, token string) (DecodedTask, error)
}

// EncodedTask is a task in the form that a row keeps.
type EncodedTask struct {
	// Ref has no ID if the task has a Mode.
	Ref  store.Ref
	Data []byte
}

// DecodedTask is a row's task, ready to register.
type DecodedTask struct {
	store.Registration
	// CallSize is how many tasks were encoded together, if any of them is pinned, and else 0.
	CallSize int
}

// Sealed is a Queue that only Open can reach. A struct that embeds it gains no exported name.
type Sealed[Task any] struct{ queue *Queue[Task] }

// Seal wraps a Queue.
func Seal[Task any](q *Queue[Task]) Sealed[Task] { return Sealed[Task]{q} }

func (s *Sealed[Task]) unseal() *Queue[Task] { return s.queue } //nolint:unused // Open calls it, through a generic interface.

// Open returns the Queue of a struct that embeds Sealed.
func Open[Task any](sealed interface{ unseal() *Queue[Task] }) *Queue[Task] { return sealed.unseal() }
