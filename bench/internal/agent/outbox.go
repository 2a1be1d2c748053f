package agent

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/dueq/dueq/sqloutbox"
)

// An outboxLibrary is dueq with its tasks registered in SQL transactions.
type outboxLibrary struct {
	database
	queue  *dueqLibrary
	db     *sql.DB
	outbox *sqloutbox.Outbox
}

func openOutbox(ctx context.Context, queue *dueqLibrary) (library, error) {
	d, err := openDatabase(ctx, queue.spec)
	if err != nil {
		return nil, err
	}
	db := stdlib.OpenDBFromPool(d.pool)
	outbox, err := sqloutbox.New(queue.Queue, db, sqloutbox.Config{Dialect: sqloutbox.Postgres})
	if err != nil {
		return nil, err
	}
	return &outboxLibrary{d, queue, db, outbox}, outbox.CreateTables(ctx)
}

func (l *outboxLibrary) enqueue(ctx context.Context, t task) error {
	err := l.commitOrder(ctx, t, func(tx pgx.Tx) error { return l.register(ctx, tx, t) })
	if err != nil || !l.queue.spec.Flush {
		return err
	}
	return l.outbox.Flush(ctx)
}

func (l *outboxLibrary) enqueueMany(ctx context.Context, tasks []task) error {
	return pgx.BeginFunc(ctx, l.pool, func(tx pgx.Tx) error { return l.register(ctx, tx, tasks...) })
}

func (l *outboxLibrary) register(ctx context.Context, tx pgx.Tx, tasks ...task) error {
	exec := sqloutbox.TxFunc(func(ctx context.Context, query string, args ...any) (int64, error) {
		tag, err := tx.Exec(ctx, query, args...)
		return tag.RowsAffected(), err
	})
	_, err := l.outbox.Enqueue(ctx, exec, l.queue.convertAll(tasks)...)
	return err
}

// work starts a relay beside the worker, as a replica does.
func (l *outboxLibrary) work(handle func([]byte) error) (func() error, error) {
	stopWorker, err := l.queue.work(handle)
	if err != nil {
		return nil, err
	}
	stopRelay := inBackground(l.outbox.Run)
	return func() error { return errors.Join(stopRelay(), stopWorker()) }, nil
}

// counts reads the outbox's table before Redis, so that a task on its way to Redis is not missed.
func (l *outboxLibrary) counts(ctx context.Context) (Counts, error) {
	rows, err := l.outbox.Stats(ctx)
	if err != nil {
		return Counts{}, err
	}
	counts, err := l.queue.counts(ctx)
	counts.Unfinished += rows.Waiting
	counts.Failed += rows.Parked
	return counts, err
}

func (l *outboxLibrary) Close() error {
	defer l.pool.Close()
	return errors.Join(l.db.Close(), l.queue.Close())
}
