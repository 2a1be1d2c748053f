package dueq

import (
	"context"
	"fmt"

	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

// sealedBridge is what package sqloutbox needs of a Queue.
type sealedBridge = bridge.Sealed[Task]

func (q *Queue) newBridge() sealedBridge {
	return bridge.Seal(&bridge.Queue[Task]{
		Store: q.store, Log: q.log, RequireUpgrade: q.store.RequireUpgrade, Encode: q.encodeRows, Decode: q.decodeRow,
		CheckKey: func(field, key string) error { return validate.RequiredKey(field, key) },
	})
}

// A storedRow is what a row of the SQL outbox keeps, in msgpack.
type storedRow struct {
	// Format is that of the version which wrote it. An older relay could lose a newer one's fields.
	Format int        `msgpack:"format"`
	Task   storedTask `msgpack:"task"`
	// GeneratedID is the ID of a task that has none of its own, unless it has a Mode.
	GeneratedID string `msgpack:"generated_id,omitempty"`

	// The rest is what link has found among the tasks of one call.
	Pinned bool `msgpack:"pinned,omitempty"`
	// Expected has the indexes of the dependencies that are in the call.
	Expected []int `msgpack:"expected,omitempty"`
	CallSize int   `msgpack:"call_size,omitempty"`
}

// rowStamp is the stamp of every row's Update, so that none counts as overtaken. Rows arrive
// in their order, but overlapping relays may decode them in another.
const rowStamp = "sql-outbox0"

// maxRowBytes is more than the limits on a task's payload, headers and dependencies allow.
const maxRowBytes = 2 * largestMaxValue

func (q *Queue) encodeRows(ctx context.Context, tasks []Task) ([]bridge.EncodedTask, error) {
	prepared := make([]*Task, 0, len(tasks))
	registrations, _, err := q.registrations(tasks, func(t *Task) *Task {
		prepared = append(prepared, q.prepare(ctx, t))
		return prepared[len(prepared)-1]
	})
	if err != nil {
		return nil, err
	}
	callSize := 0
	if pinned, _ := q.link(registrations); len(pinned) > 0 {
		callSize = len(tasks)
	}
	encoded := make([]bridge.EncodedTask, len(tasks))
	for i, t := range prepared {
		if encoded[i], err = encodeRow(t, &registrations[i], callSize); err != nil {
			return nil, errs.WrapTask("enqueue", t.ref(), err)
		}
	}
	return encoded, nil
}

func encodeRow(t *Task, r *store.Registration, callSize int) (bridge.EncodedTask, error) {
	_, payload, err := decodeEnvelope(string(r.Content))
	if err != nil {
		return bridge.EncodedTask{}, err
	}
	row := storedRow{Format: store.Format, Task: newStoredTask(t, []byte(payload)), Pinned: r.Pin != 0, CallSize: callSize}
	ref := store.Ref(t.ref())
	if t.ID == "" && t.Mode == (Mode{}) {
		ref.ID, row.GeneratedID = r.Ref.ID, r.Ref.ID
	}
	for i, d := range r.DependsOn {
		if d.Expected {
			row.Expected = append(row.Expected, i)
		}
	}
	data, err := codec.Append(nil, &row, maxRowBytes)
	return bridge.EncodedTask{Ref: ref, Data: data}, err
}

// decodeRow fails only with ErrInvalid or ErrTooLarge.
func (q *Queue) decodeRow(data []byte, token string) (bridge.DecodedTask, error) {
	var row storedRow
	if err := codec.Decode(data, &row); err != nil {
		return bridge.DecodedTask{}, errs.Invalid("row", "its task is unreadable: %w", err)
	}
	if row.Format != store.Format {
		return bridge.DecodedTask{}, errs.Invalid("row", "its format is %d, and this version of dueq reads format %d", row.Format, store.Format)
	}
	r, err := q.rowRegistration(&row, token)
	if err != nil {
		err = fmt.Errorf("%s: %w", errs.Label(Ref{row.Task.Type, row.Task.ID, row.Task.ShardKey}), err)
	}
	return bridge.DecodedTask{Registration: r, CallSize: row.CallSize}, err
}

func (q *Queue) rowRegistration(row *storedRow, token string) (r store.Registration, err error) {
	if len(row.Task.Payload) > q.cfg.MaxValueBytes+maxLengthHeader {
		return r, errs.TooLarge("Payload", q.cfg.MaxValueBytes)
	}
	t, err := row.Task.task()
	if err != nil {
		return r, err
	}
	var from origin
	// With a Mode, a row that is registered again can join other rows than before, and is then other work.
	if t.Mode == (Mode{}) {
		from.keyStem = token
	}
	if r, err = q.registration(&t, from); err != nil {
		return r, err
	}
	if row.GeneratedID != "" {
		r.Ref.ID = row.GeneratedID
	}
	if r.UpdateOrder != "" {
		r.UpdateOrder = rowStamp
	}
	if row.Pinned {
		r.Pin = store.PinSpan
	}
	for _, i := range row.Expected {
		if i < 0 || i >= len(r.DependsOn) {
			return r, errs.Invalid("DependsOn", "%w", errs.ErrDamaged)
		}
		r.DependsOn[i].Expected = true
	}
	return r, validate.Ref(Ref(r.Ref))
}
