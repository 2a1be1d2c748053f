package suite

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/sqloutbox"
)

// once records a key in a transaction of its own.
func (r *rig) once(key string) bool {
	r.t.Helper()
	tx := r.begin()
	first, err := r.Once(r.ctx, tx, key)
	r.ok(err)
	r.ok(tx.Commit())
	return first
}

func TestOnceTellsKeysApartByTheirBytes(t *testing.T) {
	each(t, func(r *rig) {
		long := strings.Repeat("k", 511)
		keys := []string{"key", "KEY", "key ", "kéy", "😀", "😁", "007", "7", `'; --?`, long + "a", long + "b"}
		for _, want := range []bool{true, false} {
			for _, key := range keys {
				expect.Equal(r.t, fmt.Sprintf("whether %.20q is new", key), r.once(key), want)
			}
		}
		tx := r.begin()
		for key, want := range map[string]error{"": dueq.ErrInvalid, "a\x00": dueq.ErrInvalid, "\xff": dueq.ErrInvalid, long + "ab": dueq.ErrTooLarge} {
			r.refuses(errOf(r.Once(r.ctx, tx, key)), want, "key")
		}
	})
}

func TestOnceIsFirstOnlyOnceAmongOpenTransactions(t *testing.T) {
	each(t, func(r *rig) {
		r.exec("CREATE TABLE bookings (n integer)")
		book := func(ctx context.Context, key string, commits bool) error {
			tx, err := r.db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer tx.Rollback() //nolint:errcheck // It fails after a commit.
			first, err := r.Once(ctx, tx, key)
			if first {
				_, err = tx.ExecContext(ctx, "INSERT INTO bookings VALUES (1)")
			}
			if err != nil || !commits {
				return err
			}
			return tx.Commit()
		}
		const keys = 20
		for key := range keys {
			var waits []func() error
			for attempt := range 2 {
				commits := attempt == 1 || key%2 == 0
				waits = append(waits, r.start(func(ctx context.Context) error { return book(ctx, fmt.Sprint(key), commits) }))
			}
			for _, wait := range waits {
				r.ok(wait())
			}
		}
		expect.Equal(r.t, "the bookings", r.number("SELECT count(*) FROM bookings"), keys)
	})
}

func TestRunForgetsKeysAfterTheirOwnRetention(t *testing.T) {
	each(t, func(r *rig) {
		shortLived := r.with(r.db, sqloutbox.Config{Dialect: r.dialect, KeyRetention: time.Millisecond})
		tx := r.begin()
		for i := range 600 {
			r.ok(errOf(shortLived.Once(r.ctx, tx, fmt.Sprint(i))))
		}
		r.ok(tx.Commit())
		r.once("default")
		r.with(r.db, sqloutbox.Config{Dialect: r.dialect, KeyRetention: dueq.Forever}).once("forever")
		if r.dialect != sqloutbox.SQLite {
			r.ok(errOf(shortLived.Once(r.ctx, r.begin(), "in an open transaction")))
		}

		shortLived.background(shortLived.Run)
		r.until("the short-lived keys are gone", func() bool { return r.number("SELECT count(*) FROM dueq_outbox_keys") == 2 })
		expect.Equal(r.t, "which keys are new", fmt.Sprint(r.once("0"), r.once("default"), r.once("forever")), "true false false")
	})
}
