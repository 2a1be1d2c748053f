package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/sqltest"
)

func TestEachCommittedOrderSettlesOnceWhenAProcessIsKilled(t *testing.T) {
	t.Parallel()
	database, redis := sqltest.Postgres(t), redistest.Real(t)
	db := database.Open(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // It only turns a hang into a failure.
	defer cancel()
	start := func(name string) (*exec.Cmd, *strings.Builder) {
		var out strings.Builder
		cmd := exec.CommandContext(ctx, os.Args[0], "-customers", "14")
		cmd.Env = append(os.Environ(), asProgram+"=1", "DATABASE_URL="+database.DSN+"&application_name="+name, "DUEQ_URL="+redis.URL())
		cmd.Stdout, cmd.Stderr = &out, &out
		expect.Equal(t, "starting the "+name, cmd.Start(), nil)
		t.Cleanup(func() {
			_ = cmd.Wait() // The end of ctx has killed it, if it was still running.
			t.Logf("the %s wrote:\n%s", name, &out)
		})
		return cmd, &out
	}

	// The lock stops handlers at the worst moment: the customer is charged, and nothing is booked.
	expect.Equal(t, "creating the tables", createTables(ctx, db), nil)
	lock := must(db.BeginTx(ctx, nil))
	must(lock.ExecContext(ctx, "LOCK TABLE example_bookings IN EXCLUSIVE MODE"))
	victim, _ := start("victim")
	survivor, out := start("survivor")
	awaitBlockedBooking(t, ctx, db, "victim")
	expect.Equal(t, "killing the victim", victim.Process.Kill(), nil)
	expect.Equal(t, "the victim's end", fmt.Sprint(victim.Wait()), "signal: killed")
	expect.Equal(t, "releasing the lock", lock.Rollback(), nil)
	expect.Equal(t, "the survivor's end", survivor.Wait(), nil)

	orders := count(t, db, "SELECT count(*) FROM example_orders")
	expect.Equal(t, "there are more orders than the survivor's 12", orders > 12, true)
	contains(t, out.String(), fmt.Sprintf("all %d committed orders", orders))
	for _, table := range []string{"example_charges", "example_bookings"} {
		expect.Equal(t, "the rows of "+table, count(t, db, "SELECT count(*) FROM "+table), orders)
		expect.Equal(t, "the orders that have their amount in "+table,
			count(t, db, "SELECT count(DISTINCT order_id) FROM example_orders JOIN "+table+" USING (order_id, cents)"), orders)
	}
	expect.Equal(t, "the orders with an amount that was rolled back", count(t, db, "SELECT count(*) FROM example_orders WHERE cents IN (100, 9900)"), 0)
	expect.Equal(t, "the rows left in the outbox", count(t, db, "SELECT count(*) FROM dueq_outbox"), 0)

	q := must(dueq.Open(ctx, redis.URL(), dueq.Config{Namespace: namespace}))
	defer q.Close()
	tasks, takenOver := 0, false
	for status, err := range q.List(ctx, dueq.Filter{}) {
		expect.Equal(t, "listing the tasks", err, nil)
		expect.Equal(t, "the state of "+status.ID, status.State, dueq.Complete)
		tasks++
		takenOver = takenOver || slices.ContainsFunc(status.Failures, func(f dueq.Failure) bool { return strings.Contains(f.Error, "lease") })
	}
	expect.Equal(t, "the tasks", tasks, orders)
	expect.Equal(t, "the kill has cut an attempt short", takenOver, true)
}

// awaitBlockedBooking returns once a handler of the named process waits to write a booking. It
// polls, because Postgres sends no event for that.
func awaitBlockedBooking(t *testing.T, ctx context.Context, db *sql.DB, process string) {
	t.Helper()
	query := `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = '` + process + `'
		AND wait_event_type = 'Lock' AND query LIKE 'INSERT INTO example_bookings%'`
	for count(t, db, query) == 0 {
		expect.Equal(t, "waiting for a blocked booking", sleep(ctx, 10*time.Millisecond), nil)
	}
}
