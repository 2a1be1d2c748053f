package sqloutbox

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/validate"
)

// Once records key in tx, and reports whether the key is new. A handler that does its SQL work in
// tx, and only if Once reports true, does that work exactly once. This holds even while an
// abandoned attempt of the same task still runs: if another open transaction has recorded the key,
// Once waits for that transaction to end.
//
// Use a key such as a.IdempotencyKey+"/charge" for work that must happen once per task. Use a
// business key, such as "refund/"+order.ID, for work that must happen once whichever task does it.
// A key has up to 512 bytes of UTF-8 without control characters, and is scoped to the namespace.
// [Outbox.Run] deletes it after [Config.KeyRetention].
func (o *Outbox) Once(ctx context.Context, tx Tx, key string) (first bool, err error) {
	if err = cmp.Or(checkTx(tx), validate.RequiredKey("key", key)); err == nil {
		first, err = o.tables.insertKey(ctx, tx, key, o.keyRetention.Milliseconds())
		err = o.tables.diagnose(ctx, err)
	}
	if err != nil {
		return false, errs.Wrap(fmt.Sprintf("record the key %.128q", key), err)
	}
	return first, nil
}

func (t *tables) insertKey(ctx context.Context, tx Tx, key string, retentionMillis int64) (inserted bool, err error) {
	statement := t.statement("{insert new} INTO {keys} (namespace, once_key, expires_ms) VALUES (?, ?, {now} + ?) {if new}")
	result, err := tx.ExecContext(ctx, statement, t.namespace, key, retentionMillis)
	if err != nil {
		return false, err
	}
	count, err := result.RowsAffected()
	return count > 0, err
}

// trimKeys deletes the keys whose retention is over. It selects them first, because on MySQL a
// DELETE of a range would wait for open transactions, and block other transactions meanwhile.
func (t *tables) trimKeys(ctx context.Context) error {
	var now int64
	if err := t.query(ctx, scanInto(&now), "SELECT {now}"); err != nil {
		return err
	}
	for {
		var keys []string
		err := t.query(ctx, func(rows *sql.Rows) error {
			keys = append(keys, "")
			return rows.Scan(&keys[len(keys)-1])
		}, "SELECT once_key FROM {keys} WHERE namespace = ? AND expires_ms < ? ORDER BY expires_ms "+limitBatch, t.namespace, now)
		if err != nil || len(keys) == 0 {
			return err
		}
		placeholders, args := inList(keys)
		err = t.exec(ctx, "{delete keys} WHERE once_key IN "+placeholders+" AND namespace = ? AND expires_ms < ?", append(args, t.namespace, now)...)
		if err != nil || len(keys) < batchRows {
			return err
		}
	}
}
