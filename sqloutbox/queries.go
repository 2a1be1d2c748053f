package sqloutbox

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dueq/dueq/internal/store"
)

// A batch has at most batchRows rows, and about batchBytes of tasks. A task over largeRowBytes is
// read by a separate query, so that the batch's own query returns no more than batchBytes.
const (
	batchRows     = 512
	batchBytes    = 8 << 20
	largeRowBytes = batchBytes / batchRows
)

// rangeDeleteRows is the number of rows above which Postgres deletes by range. Batches are smaller
// than this while the relay keeps up and the table is small.
const rangeDeleteRows = batchRows / 2

var limitBatch = "LIMIT " + strconv.Itoa(batchRows)

// A row is one task in the outbox table.
type row struct {
	store.RowID
	created int64 // in Unix milliseconds, by the database's clock
	size    int
	task    []byte
}

// A batch holds rows that were read together, in the order of their numbers.
type batch struct {
	rows []row
	// full is set if more rows may follow. last is the number after which to continue.
	full bool
	last int64
	// source is the name by which Redis knows these tables.
	source string
	readAt int64 // in Unix milliseconds, by the database's clock
}

// A window is a range of row numbers: above after, and at most upTo.
type window struct{ after, upTo int64 }

// read returns the first batch of unparked rows for the given partitions. If w is not nil, it reads
// only within w.
func (t *tables) read(ctx context.Context, w *window, partitions partitionSet) (b batch, err error) {
	filter, args := partitionFilter(partitions), []any{t.namespace}
	if w != nil {
		filter, args = filter+" AND id > ? AND id <= ?", append(args, w.after, w.upTo)
	}
	var source sql.NullString
	err = t.query(ctx, func(rows *sql.Rows) error {
		var r row
		err := rows.Scan(&r.Number, &r.Token, &r.created, &r.size, &r.task, &source, &b.readAt)
		b.rows = append(b.rows, r)
		return err
	}, fmt.Sprintf(`SELECT id, token, created_ms, length(task), CASE WHEN length(task) <= %d THEN task END, (%s), (SELECT {now})
		FROM {rows} WHERE namespace = ? AND error IS NULL%s ORDER BY id %s`,
		largeRowBytes, selectSource, filter, limitBatch), args...)
	if err != nil || len(b.rows) == 0 {
		return batch{}, err
	}
	if b.source = source.String; !source.Valid {
		if b.source, err = t.source(ctx); err != nil {
			return batch{}, err
		}
	}
	return b, t.readLargeTasks(ctx, &b)
}

// partitionFilter returns a condition that selects the rows of some partitions. It computes
// store.PartitionOf in SQL, correcting for the placement being stored as a signed number.
func partitionFilter(partitions partitionSet) string {
	var numbers []string
	for p := range partitions.members {
		numbers = append(numbers, strconv.Itoa(p))
	}
	count := uint64(len(partitions))
	if len(numbers) == len(partitions) {
		return ""
	}
	wrap := count + math.MaxUint64%count + 1
	return fmt.Sprintf(" AND (placement %% %[1]d + CASE WHEN placement < 0 THEN %[2]d ELSE 0 END) %% %[1]d IN (%[3]s)",
		count, wrap, strings.Join(numbers, ", "))
}

// readLargeTasks reads the tasks that the batch's query left out. It truncates the batch once that
// reaches batchBytes.
func (t *tables) readLargeTasks(ctx context.Context, b *batch) error {
	found := b.rows
	b.rows, b.full = found[:0], len(found) == batchRows
	for i, bytes := 0, 0; i < len(found); i++ {
		r := found[i]
		if bytes >= batchBytes {
			b.full = true
			break
		}
		b.last, bytes = r.Number, bytes+r.size
		if r.size > largeRowBytes {
			if err := t.query(ctx, scanInto(&r.task), "SELECT task FROM {rows} WHERE id = ? AND token = ?", r.Number, r.Token); err != nil {
				return err
			}
			if r.task == nil {
				continue // Another relay has finished it.
			}
		}
		b.rows = append(b.rows, r)
	}
	return nil
}

// lastNumber returns the highest number among the namespace's rows, or 0 if it has none.
func (t *tables) lastNumber(ctx context.Context) (number int64, err error) {
	err = t.query(ctx, scanInto(&number), "SELECT id FROM {rows} WHERE namespace = ? ORDER BY id DESC LIMIT 1", t.namespace)
	return number, err
}

// matchRows returns a condition that selects the given rows, and its arguments.
func matchRows(ids []store.RowID) (condition string, args []any) {
	numbers, tokens := make([]int64, len(ids)), make([]string, len(ids))
	for i, id := range ids {
		numbers[i], tokens[i] = id.Number, id.Token
	}
	placeholders, numberArgs := inList(numbers)
	_, tokenArgs := inList(tokens)
	return "id IN " + placeholders + " AND token IN " + placeholders, append(numberArgs, tokenArgs...)
}

// matchRowsByRange is matchRows for many rows on Postgres. Postgres keeps a statement's plan as the
// table grows, and for a long list of numbers that plan would be a full scan. IS TRUE makes
// Postgres look up the tokens in a hash table, instead of planning a join.
func matchRowsByRange(ids []store.RowID) (condition string, args []any) {
	lowest, highest, tokens := ids[0].Number, ids[0].Number, make([]string, len(ids))
	for i, id := range ids {
		lowest, highest, tokens[i] = min(lowest, id.Number), max(highest, id.Number), id.Token
	}
	return "id BETWEEN ? AND ? AND (token IN (SELECT unnest(string_to_array(?, ' ')))) IS TRUE", []any{lowest, highest, strings.Join(tokens, " ")}
}

func (t *tables) delete(ctx context.Context, ids []store.RowID) error {
	condition, args := matchRows(ids)
	if t.dialect.deletesByRange && len(ids) > rangeDeleteRows {
		condition, args = matchRowsByRange(ids)
	}
	return t.exec(ctx, "{delete rows} WHERE "+condition, args...)
}

// present returns the set of the given rows that are still in the table.
func (t *tables) present(ctx context.Context, ids []store.RowID) (map[store.RowID]bool, error) {
	found := map[store.RowID]bool{}
	condition, args := matchRows(ids)
	err := t.query(ctx, func(rows *sql.Rows) error {
		var id store.RowID
		err := rows.Scan(&id.Number, &id.Token)
		found[id] = true
		return err
	}, "SELECT id, token FROM {rows} WHERE "+condition, args...)
	return found, err
}

// park stores a row's error, which keeps relays from reading the row again.
func (t *tables) park(ctx context.Context, id store.RowID, refusal error) error {
	// The error can quote damaged bytes, which a column of text would refuse.
	text := strings.ToValidUTF8(strings.ReplaceAll(fmt.Sprintf("%.1000s", refusal), "\x00", "?"), "?")
	return t.exec(ctx, "UPDATE {rows} SET error = ? WHERE id = ? AND token = ?", text, id.Number, id.Token)
}

const selectSource = "SELECT name FROM {source} WHERE id = 1"

// source returns the random name by which Redis distinguishes these tables from those of other
// databases that feed the namespace. The first relay chooses the name, not the schema, so that the
// tables can come from a migration or a template.
func (t *tables) source(ctx context.Context) (name string, err error) {
	if err = t.query(ctx, scanInto(&name), selectSource); name != "" || err != nil {
		return name, err
	}
	if err = t.exec(ctx, "{insert new} INTO {source} (id, name) VALUES (1, ?) {if new}", store.RandomID(13)); err != nil {
		return "", err
	}
	err = t.query(ctx, scanInto(&name), selectSource)
	return name, err
}
