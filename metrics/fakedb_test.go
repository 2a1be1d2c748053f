package metrics_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/dueq/dueq/sqloutbox"
)

// A fakeDB is a database/sql driver that answers only the query of Outbox.Stats, with the
// row that it returns. It stands in for real drivers, which stay out of this module.
type fakeDB func(ctx context.Context) ([]driver.Value, error)

// counting returns a database whose outbox has these rows.
func counting(waiting, parked int64, oldestAge time.Duration) fakeDB {
	return func(context.Context) ([]driver.Value, error) {
		const now = int64(1_800_000_000_000)
		if waiting == 0 {
			return []driver.Value{waiting, parked, nil, now}, nil
		}
		return []driver.Value{waiting, parked, now - oldestAge.Milliseconds(), now}, nil
	}
}

// watchOutbox has the rig's Collector watch an outbox of its Queue.
func (r *rig) watchOutbox(name string, fake fakeDB) {
	db := sql.OpenDB(fake)
	r.t.Cleanup(func() { db.Close() })
	r.collector.WatchOutbox(name, must(sqloutbox.New(r.Queue, db, sqloutbox.Config{Dialect: sqloutbox.Postgres})))
}

func (f fakeDB) Connect(context.Context) (driver.Conn, error) { return f, nil }
func (fakeDB) Driver() driver.Driver                          { return nil }
func (fakeDB) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (fakeDB) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (fakeDB) Close() error                                   { return nil }

func (f fakeDB) QueryContext(ctx context.Context, query string, _ []driver.NamedValue) (driver.Rows, error) {
	if !strings.HasPrefix(query, "SELECT count(*)") {
		return nil, errors.ErrUnsupported
	}
	row, err := f(ctx)
	if err != nil {
		return nil, err
	}
	return &fakeRows{row: row}, nil
}

// fakeRows is a result with one row.
type fakeRows struct {
	row  []driver.Value
	read bool
}

func (r *fakeRows) Columns() []string { return make([]string, len(r.row)) }
func (*fakeRows) Close() error        { return nil }

func (r *fakeRows) Next(dest []driver.Value) error {
	if r.read {
		return io.EOF
	}
	copy(dest, r.row)
	r.read = true
	return nil
}
