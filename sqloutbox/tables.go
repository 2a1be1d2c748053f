package sqloutbox

import (
	"context"
	"database/sql"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// statementTimeout limits each of a relay's statements, so that another replica can take over when
// a connection stops responding.
const statementTimeout = 10 * time.Second

// tables runs the statements of one namespace's outbox. An Outbox owns it. It is safe for
// concurrent use, because only verified changes, and that field is atomic.
type tables struct {
	db        *sql.DB
	dialect   *dialect
	namespace string
	// names has the tables' names, in the order of createStatements.
	names []string
	parts *strings.Replacer
	// verified is set once verify has found the right dialect and all the tables.
	verified atomic.Bool
}

func newTables(db *sql.DB, cfg Config, namespace string) *tables {
	d := dialects[cfg.Dialect]
	names := []string{cfg.Table, cfg.Table + "_keys", cfg.Table + "_source"}
	rows, keys, source := d.quote+names[0]+d.quote, d.quote+names[1]+d.quote, d.quote+names[2]+d.quote
	return &tables{db: db, dialect: d, namespace: namespace, names: names, parts: strings.NewReplacer(
		"{rows}", rows, "{keys}", keys, "{source}", source,
		"{now}", d.now, "{insert new}", d.insertNew, "{if new}", d.ifNew,
		"{delete rows}", fmt.Sprintf(d.deleteFrom, rows), "{delete keys}", fmt.Sprintf(d.deleteFrom, keys),
		"{serial}", d.serial, "{text}", d.text, "{blob}", d.blob, "{options}", d.tableOptions,
	)}
}

// statement fills in a template's parts, and writes its placeholders as the dialect does.
func (t *tables) statement(template string) string {
	text := t.parts.Replace(template)
	if !t.dialect.numbered {
		return text
	}
	var numbered strings.Builder
	for i, piece := range strings.Split(text, "?") {
		if i > 0 {
			numbered.WriteString("$" + strconv.Itoa(i))
		}
		numbered.WriteString(piece)
	}
	return numbered.String()
}

func (t *tables) exec(ctx context.Context, template string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	_, err := t.db.ExecContext(ctx, t.statement(template), args...)
	return err
}

// query calls scan for each row of the result.
func (t *tables) query(ctx context.Context, scan func(*sql.Rows) error, template string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	rows, err := t.db.QueryContext(ctx, t.statement(template), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// scanInto returns a scan function for query that reads a row into dest.
func scanInto(dest ...any) func(*sql.Rows) error {
	return func(rows *sql.Rows) error { return rows.Scan(dest...) }
}

// inList returns the placeholders of an IN list, such as "(?, ?)", and their arguments. values must
// not be empty. The last value is repeated until the length is a power of two, so that a driver's
// statement cache sees few different statements.
func inList[T any](values []T) (placeholders string, args []any) {
	args = make([]any, 1<<bits.Len(uint(len(values)-1)))
	for i := range args {
		args[i] = values[min(i, len(values)-1)]
	}
	return "(?" + strings.Repeat(", ?", len(args)-1) + ")", args
}
