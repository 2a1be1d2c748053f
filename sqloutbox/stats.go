package sqloutbox

import (
	"context"
	"database/sql"
	"time"

	"github.com/dueq/dueq/internal/errs"
)

// Stats counts a namespace's rows in the outbox.
type Stats struct {
	// Waiting is how many committed rows are yet to be relayed.
	Waiting int
	// OldestAge is the time since the oldest waiting row was enqueued.
	OldestAge time.Duration
	// Parked is how many rows the relay has refused. They stay in the table with their errors.
	Parked int
}

// Stats counts the namespace's rows. It does not need Redis. Its cost grows with the number of rows.
func (o *Outbox) Stats(ctx context.Context) (Stats, error) {
	var (
		stats       Stats
		oldest, now sql.NullInt64
	)
	statement := o.tables.statement(
		"SELECT count(*) - count(error), count(error), min(CASE WHEN error IS NULL THEN created_ms END), {now} FROM {rows} WHERE namespace = ?")
	err := o.tables.db.QueryRowContext(ctx, statement, o.tables.namespace).Scan(&stats.Waiting, &stats.Parked, &oldest, &now)
	if err != nil {
		return Stats{}, errs.Wrap("count the outbox's rows", o.tables.diagnose(ctx, err))
	}
	if oldest.Valid {
		stats.OldestAge = time.Duration(max(now.Int64-oldest.Int64, 0)) * time.Millisecond
	}
	return stats, nil
}
