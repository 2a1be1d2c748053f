package suite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/queuetest"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/sqltest"
	"github.com/dueq/dueq/sqloutbox"
)

func TestMain(m *testing.M) {
	gormCache := goleak.IgnoreTopFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1")
	redistest.MainIgnoring(m, []goleak.Option{gormCache}, sqltest.Stop)
}

// waitTimeout bounds every wait in a test. It is long, since it only turns a hang into a failure.
const waitTimeout = 60 * time.Second

// A kind is a SQL dialect, and a way to create an empty database of that dialect.
type kind struct {
	dialect sqloutbox.Dialect
	create  func(testing.TB) sqltest.Database
}

var (
	postgres = kind{sqloutbox.Postgres, sqltest.Postgres}
	mariaDB  = kind{sqloutbox.MySQL, sqltest.MariaDB}
	sqlite   = kind{sqloutbox.SQLite, sqltest.SQLite}
)

// A rig is an Outbox under test, with its own database and Redis. At the test's end it runs Check.
type rig struct {
	*sqloutbox.Outbox
	kind
	t        *testing.T
	ctx      context.Context
	database sqltest.Database
	db       *sql.DB
	server   *redistest.Server
	queue    *dueq.Queue
	log      *logBuffer
}

// each runs a test on every kind of database with real Redis, and on SQLite with miniredis.
func each(t *testing.T, test func(r *rig)) {
	t.Helper()
	eachOf(t, dueq.Config{Partitions: 4}, []kind{postgres, mariaDB, sqlite}, test)
}

// eachServer is like each, but leaves out SQLite, which does not allow two transactions to write at once.
func eachServer(t *testing.T, test func(r *rig)) {
	t.Helper()
	eachOf(t, dueq.Config{Partitions: 4}, []kind{postgres, mariaDB}, test)
}

func eachOf(t *testing.T, cfg dueq.Config, kinds []kind, test func(r *rig)) {
	t.Helper()
	t.Parallel()
	for _, k := range kinds {
		t.Run(k.dialect.String(), func(t *testing.T) {
			t.Parallel()
			if k.dialect == sqloutbox.SQLite {
				redistest.Each(t, func(t *testing.T, s *redistest.Server) { test(newRig(t, k, s, cfg)) })
			} else {
				test(newRig(t, k, redistest.Target(t), cfg))
			}
		})
	}
}

func newRig(t *testing.T, k kind, s *redistest.Server, cfg dueq.Config) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 5*waitTimeout)
	t.Cleanup(cancel)
	database := k.create(t)
	r := (&rig{kind: k, t: t, ctx: ctx, database: database, db: database.Open(t), server: s}).replica(s.URL(), cfg)
	r.ok(r.CreateTables(ctx))
	t.Cleanup(r.check)
	return r
}

// replica opens the rig's namespace and outbox once more, as another process would, with Redis at url.
func (r *rig) replica(url string, cfg dueq.Config) *rig {
	r.t.Helper()
	other := *r
	other.log = &logBuffer{}
	cfg.Logger = slog.New(slog.NewTextHandler(other.log, nil))
	q, err := queuetest.Open(r.ctx, url, cfg)
	r.ok(err)
	r.t.Cleanup(func() { _ = q.Close() })
	other.queue = q
	return other.with(r.db, sqloutbox.Config{Dialect: r.dialect})
}

// with returns a copy of the rig that has another Outbox of the same Queue.
func (r *rig) with(db *sql.DB, cfg sqloutbox.Config) *rig {
	r.t.Helper()
	other := *r
	outbox, err := sqloutbox.New(r.queue, db, cfg)
	r.ok(err)
	other.Outbox, other.db = outbox, db
	return &other
}

func (r *rig) check() {
	r.t.Helper()
	problems, err := r.queue.Check(r.ctx)
	r.ok(err)
	for _, p := range problems {
		r.t.Errorf("Check: %v", p)
	}
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// refuses checks that err matches want, and that its message contains each of the words.
func (r *rig) refuses(err, want error, words ...string) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Fatalf("got error %v, want %v", err, want)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			r.t.Errorf("the error %q does not name %q", err, word)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

// begin returns a transaction, which is rolled back if it is still open at the test's end.
func (r *rig) begin() *sql.Tx {
	r.t.Helper()
	tx, err := r.db.BeginTx(r.ctx, nil)
	r.ok(err)
	r.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func (r *rig) enqueue(tx sqloutbox.Tx, tasks ...dueq.Task) []dueq.Ref {
	r.t.Helper()
	refs, err := r.Enqueue(r.ctx, tx, tasks...)
	r.ok(err)
	return refs
}

// commit enqueues tasks in a transaction of their own.
func (r *rig) commit(tasks ...dueq.Task) []dueq.Ref {
	r.t.Helper()
	tx := r.begin()
	refs := r.enqueue(tx, tasks...)
	r.ok(tx.Commit())
	return refs
}

func (r *rig) flush() {
	r.t.Helper()
	r.ok(r.Flush(r.ctx))
}

func (r *rig) exec(statement string) {
	r.t.Helper()
	r.ok(errOf(r.db.ExecContext(r.ctx, statement)))
}

// number returns the result of a query for one number.
func (r *rig) number(query string) (n int) {
	r.t.Helper()
	r.ok(r.db.QueryRowContext(r.ctx, query).Scan(&n))
	return n
}

func (r *rig) rows() int {
	r.t.Helper()
	return r.number("SELECT count(*) FROM dueq_outbox")
}

func (r *rig) get(ref dueq.Ref) *dueq.Status {
	r.t.Helper()
	status, err := r.queue.Get(r.ctx, ref)
	r.ok(err)
	return status
}

func (r *rig) count(taskType string) int {
	r.t.Helper()
	n, err := r.queue.Count(r.ctx, dueq.Filter{Type: taskType})
	r.ok(err)
	return n
}

// wantCounts checks the number of rows in the outbox and the number of tasks in Redis.
func (r *rig) wantCounts(rows, tasks int) {
	r.t.Helper()
	expect.Equal(r.t, "the rows and the tasks", fmt.Sprint(r.rows(), " ", r.count("")), fmt.Sprint(rows, " ", tasks))
}

// drain runs the due tasks of some types one by one, and returns their payloads, which are numbers.
func (r *rig) drain(types ...string) (payloads []int) {
	r.t.Helper()
	w, err := dueq.NewWorker(r.queue, dueq.WorkerConfig{})
	r.ok(err)
	for _, taskType := range types {
		w.Handle(taskType, func(_ context.Context, a *dueq.Attempt) error {
			var numbers []int
			err := a.DecodeAll(&numbers)
			payloads = append(payloads, numbers...)
			return err
		})
	}
	for {
		_, err := w.ExecuteNext(r.ctx)
		if errors.Is(err, dueq.ErrNotFound) {
			return payloads
		}
		r.ok(err)
	}
}

// background runs fn until the test ends or stop is called. stop returns fn's error.
func (r *rig) background(fn func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan error, 1)
	go func() { done <- fn(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	r.t.Cleanup(func() { _ = stop() })
	return stop
}

// start calls fn in a goroutine. wait waits for fn, and returns its error.
func (r *rig) start(fn func(context.Context) error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- fn(r.ctx) }()
	return func() error { return receive(r.t, done) }
}

// until polls until a condition holds. Use it only where there is no event to wait for.
func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(waitTimeout); !holds(); <-tick.C {
		if time.Now().After(deadline) {
			r.t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (r *rig) untilRelayed() {
	r.t.Helper()
	r.until("the outbox is empty", func() bool { return r.rows() == 0 })
}

// keys returns the names of Redis's keys that match a pattern.
func (r *rig) keys(pattern string) (names []string) {
	r.t.Helper()
	for _, master := range r.server.Masters() {
		client := master.Client(r.t)
		found, err := client.Keys(r.ctx, pattern).Result()
		r.ok(errors.Join(err, client.Close()))
		names = append(names, found...)
	}
	return names
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(waitTimeout):
		t.Fatal("timed out waiting for an event")
		panic("unreachable")
	}
}

// numbered returns n copies of a task, with the payloads 0, 1 and so on.
func numbered(n int, task dueq.Task) []dueq.Task {
	tasks := make([]dueq.Task, n)
	for i := range tasks {
		task.Payload = i
		tasks[i] = task
	}
	return tasks
}

// upTo returns 0, 1 and so on below n, as text.
func upTo(n int) string {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return fmt.Sprint(numbers)
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) has(text string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Contains(b.text.String(), text)
}
