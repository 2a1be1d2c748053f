package sqloutbox

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/register"
	"github.com/dueq/dueq/internal/store"
)

// callIDLength is the length of the random ID that begins a row's token. The rows of one Enqueue
// call share that ID, and differ in the index that follows it.
const callIDLength = 22

// callOf returns the ID of the Enqueue that wrote a row.
func callOf(row store.RowID) string { return row.Token[:min(len(row.Token), callIDLength)] }

// Enqueue writes tasks to tx, so that they are registered if and only if tx commits. It prepares
// and validates them as [dueq.Queue.EnqueueMany] does, and returns their Refs. It does not need
// Redis. After an error, none of the tasks is in tx.
//
// A generated ID is chosen at once and returned in the Ref, except that the Ref of a task with a
// Mode has no ID. A Delay counts from this call, by the database's clock. If a task's Ref already
// exists when its row is relayed, the task is a duplicate and changes nothing.
//
// Enqueue returns [dueq.ErrInvalid] if tx is not a transaction, and [dueq.ErrWrongState] if the
// namespace needs [dueq.Queue.Upgrade].
func (o *Outbox) Enqueue(ctx context.Context, tx Tx, tasks ...dueq.Task) ([]dueq.Ref, error) {
	const what = "enqueue in a transaction"
	if err := checkTx(tx); err != nil {
		return nil, errs.Wrap(what, err)
	}
	encoded, err := encodeRows(o.engine.Encoder, len(tasks), func(i int) register.Task { return o.engine.Prepare(ctx, &tasks[i]) })
	if err != nil {
		return nil, err
	}
	if err := o.engine.Store.RequireUpgrade(ctx); err != nil {
		return nil, errs.Wrap(what, err)
	}
	if err := o.tables.insert(ctx, tx, encoded); err != nil {
		return nil, errs.Wrap(what, o.tables.diagnose(ctx, err))
	}
	refs := make([]dueq.Ref, len(encoded))
	for i, task := range encoded {
		refs[i] = dueq.Ref(task.ref)
	}
	return refs, nil
}

func encodedSize(task encodedTask) int { return len(task.data) }

// insert writes all of the tasks, or none.
func (t *tables) insert(ctx context.Context, tx Tx, tasks []encodedTask) error {
	if store.BatchLength(tasks, encodedSize) == len(tasks) {
		return t.insertBatches(ctx, tx, tasks)
	}
	// Several statements need a savepoint. On MySQL and SQLite a transaction survives a failed
	// statement, and could still commit the rows of the earlier ones.
	if _, err := tx.ExecContext(ctx, "SAVEPOINT dueq_enqueue"); err != nil {
		return err
	}
	err := t.insertBatches(ctx, tx, tasks)
	if err == nil {
		_, err = tx.ExecContext(ctx, "RELEASE SAVEPOINT dueq_enqueue")
	}
	if err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statementTimeout)
	defer cancel()
	_, undoErr := tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT dueq_enqueue")
	return errors.Join(err, undoErr)
}

func (t *tables) insertBatches(ctx context.Context, tx Tx, tasks []encodedTask) error {
	const values = "(?, ?, ?, ?, ?, ?, {now})"
	callID := store.RandomID(callIDLength)
	for done := 0; done < len(tasks); {
		count := store.BatchLength(tasks[done:], encodedSize)
		var args []any
		for i, task := range tasks[done : done+count] {
			token := callID + strconv.Itoa(done+i)
			args = append(args, t.namespace, token, int64(task.ref.Placement()), task.ref.Type, task.ref.ID, task.data)
		}
		statement := t.statement("INSERT INTO {rows} (namespace, token, placement, task_type, task_id, task, created_ms) VALUES " +
			values + strings.Repeat(", "+values, count-1))
		if _, err := tx.ExecContext(ctx, statement, args...); err != nil {
			return err
		}
		done += count
	}
	return nil
}
