package main

import (
	"fmt"
	"testing"

	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

func TestTheAuditFindsEveryKindOfFault(t *testing.T) {
	t.Parallel()
	s := openShop(t, redistest.Real(t).URL())
	must(s.db.ExecContext(t.Context(), `
		INSERT INTO example_orders VALUES ('good', 1), ('booked twice', 2), ('charged twice', 3), ('stale', 250), ('unbooked', 5), ('unsettled', 6);
		INSERT INTO example_charges VALUES ('a', 'good', 1), ('b', 'booked twice', 2), ('c', 'charged twice', 3), ('d', 'charged twice', 3),
			('e', 'stale', 100), ('f', 'unbooked', 5), ('g', 'rolled back', 7);
		INSERT INTO example_bookings VALUES ('good', 1), ('booked twice', 2), ('booked twice', 2), ('charged twice', 3), ('stale', 100)`))
	expect.Equal(t, "the audit's error", fmt.Sprint(audit(t.Context(), s)), `audit: booked twice: committed [2], charged [2], booked [2 2]
charged twice: committed [3], charged [3 3], booked [3]
rolled back: committed [], charged [7], booked []
stale: committed [250], charged [100], booked [100]
unbooked: committed [5], charged [5], booked []
unsettled: committed [6], charged [], booked []`)
}
