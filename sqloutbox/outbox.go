// Package sqloutbox registers tasks in the application's SQL transactions: a task is
// registered if and only if the transaction commits.
//
// [Outbox.Enqueue] writes each task as a row of an outbox table. A relay then registers the rows'
// tasks in Redis and deletes the rows. Each row takes effect once, even if a process crashes at any
// point. [Outbox.Run] relays in the background, and [Outbox.Flush] relays at once. In a handler,
// [Outbox.Once] makes SQL work happen exactly once.
//
// The package imports no SQL driver. docs/transactions.md describes the whole pattern.
package sqloutbox

import (
	"cmp"
	"database/sql"
	"regexp"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/errs"
)

const (
	defaultTable        = "dueq_outbox"
	defaultKeyRetention = 60 * 24 * time.Hour
)

// tableName leaves room for the other tables' suffixes within Postgres's 63 bytes.
var tableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,55}$`)

// Config configures an Outbox. Only Dialect is required.
type Config struct {
	// Dialect is the kind of database.
	Dialect Dialect

	// Table is the name of the table of tasks: up to 56 ASCII letters, digits and underscores, not
	// starting with a digit. Two more tables have the same name with _keys and _source appended.
	// The default is "dueq_outbox". Several namespaces may share the tables.
	Table string

	// KeyRetention is how long Once remembers a key, or [dueq.Forever]. The default is 60 days.
	KeyRetention time.Duration
}

func (c *Config) validate() error {
	switch {
	case dialects[c.Dialect] == nil:
		return errs.Invalid("Dialect", "it must be Postgres, MySQL or SQLite")
	case !tableName.MatchString(c.Table):
		return errs.Invalid("Table", "%.80q is no identifier: up to 56 ASCII letters, digits and underscores, with no digit first", c.Table)
	case c.KeyRetention < 0:
		return errs.Invalid("KeyRetention", "%v is negative", c.KeyRetention)
	}
	return nil
}

// engine is what this package uses of a Queue beyond its API.
type engine = bridge.Queue[dueq.Task, dueq.Filter, dueq.Status]

// Outbox is the SQL outbox of one namespace in one database. It is safe for concurrent use. Create
// one and share it within the process, because concurrent calls of its Flush share their work. It
// needs no closing: the application owns the Queue and the database.
type Outbox struct {
	queue        *dueq.Queue
	engine       *engine
	tables       *tables
	relay        *relay
	keyRetention time.Duration
}

// New returns the outbox of q's namespace. It calls neither the database nor Redis.
//
// db must connect to the database on which the transactions run, and not to a read replica.
func New(q *dueq.Queue, db *sql.DB, cfg Config) (*Outbox, error) {
	cfg.Table = cmp.Or(cfg.Table, defaultTable)
	cfg.KeyRetention = cmp.Or(cfg.KeyRetention, defaultKeyRetention)
	err := cfg.validate()
	switch {
	case q == nil:
		err = errs.Invalid("Queue", "it is nil")
	case db == nil:
		err = errs.Invalid("DB", "it is nil")
	}
	if err != nil {
		return nil, errs.Wrap("new outbox", err)
	}
	engine, tables := bridge.Open(q), newTables(db, cfg, q.Namespace())
	return &Outbox{queue: q, engine: engine, tables: tables, relay: newRelay(engine, tables), keyRetention: cfg.KeyRetention}, nil
}

// Queue returns the Queue that was passed to [New].
func (o *Outbox) Queue() *dueq.Queue { return o.queue }
