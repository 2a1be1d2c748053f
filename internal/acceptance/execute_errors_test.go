package acceptance

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

func TestExecutesErrorDistinguishesSnoozedFromPermanent(t *testing.T) {
	each(t, func(r *rig) {
		for _, c := range []struct {
			returned           error
			snoozed, permanent bool
		}{
			{dueq.Snooze(time.Hour), true, false},
			{dueq.Permanent(errOnPurpose), false, true},
			{fmt.Errorf("wrapped: %w", dueq.Permanent(errOnPurpose)), false, true},
			{dueq.RetryAfter(time.Hour, errOnPurpose), false, false},
			{errOnPurpose, false, false},
		} {
			_, err := r.executeWith(r.enqueue(dueq.Task{Type: "job"}), returning(c.returned))
			expect.Equal(r.t, fmt.Sprint(err, " is ErrSnoozed"), errors.Is(err, dueq.ErrSnoozed), c.snoozed)
			expect.Equal(r.t, fmt.Sprint(err, " is ErrPermanent"), errors.Is(err, dueq.ErrPermanent), c.permanent)
			expect.Equal(r.t, fmt.Sprint(err, " is its cause"), errors.Is(err, errOnPurpose), !c.snoozed)
		}
	})
}
