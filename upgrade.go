package dueq

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

const (
	// oldClaimPatience is how long Upgrade waits for the first release to let go of its
	// tasks. It outlasts the default lease.
	oldClaimPatience = defaultLease + takeoverLease
	oldClaimPoll     = 250 * time.Millisecond
)

// Upgrade moves a namespace that dueq's first release has created to format 2, which
// package sqloutbox needs. It rewrites no task, and cannot be undone. On a namespace that
// has format 2, as every new one does, it does nothing.
//
// It returns ErrWrongState while a worker of the first release is running. If a process of
// that release holds tasks, it waits up to 20 seconds for them to end or for their leases to
// run out, and then returns ErrWrongState too. After any error it can be called again.
//
// Processes of this release go on without a restart. The first release can no longer open
// the namespace, and where it has it open, it can neither register nor claim.
func (q *Queue) Upgrade(ctx context.Context) error { return errs.Wrap("upgrade", q.upgrade(ctx)) }

func (q *Queue) upgrade(ctx context.Context) error {
	for began := time.Now(); ; {
		oldClaims, err := q.tryUpgrade(ctx)
		if oldClaims == 0 || err != nil {
			return err
		}
		if time.Since(began) > oldClaimPatience {
			return fmt.Errorf("%w: a process of the first release still holds tasks; stop it, and let its leases run out", ErrWrongState)
		}
		// Their holder may be dead, with no worker to take them back.
		if err := cmp.Or(q.recoverLostTasks(ctx), async.Sleep(ctx, oldClaimPoll)); err != nil {
			return err
		}
	}
}

// recoverLostTasks is Compensate without the ticks, which it leaves to the workers and
// their Config.Prepare.
func (q *Queue) recoverLostTasks(ctx context.Context) error {
	for partition := range q.store.Partitions() {
		for more := true; more; {
			swept, err := q.store.Sweep(ctx, partition, takeoverLease)
			if err = cmp.Or(err, q.recoverTasks(ctx, swept.Expired, &Report{})); err != nil {
				return err
			}
			more = swept.More
		}
	}
	return nil
}

// tryUpgrade upgrades the namespace, unless the first release holds claims. It returns their number.
func (q *Queue) tryUpgrade(ctx context.Context) (oldClaims int, err error) {
	if upgraded, err := q.store.Upgraded(ctx); upgraded || err != nil {
		return 0, err
	}
	if err := q.refuseOldWorkers(ctx); err != nil {
		return 0, err
	}
	// Looking first keeps a refusal from leaving some of the partitions fenced.
	if oldClaims, err = q.store.OldClaims(ctx); oldClaims > 0 || err != nil {
		return oldClaims, err
	}
	return q.store.Upgrade(ctx)
}

func (q *Queue) refuseOldWorkers(ctx context.Context) error {
	presences, err := q.presences(ctx)
	var old []string
	for _, w := range presences {
		if w.Format < store.Format {
			old = append(old, fmt.Sprintf("%q (process %d)", w.Host, w.PID))
		}
	}
	if len(old) == 0 {
		return err
	}
	const shown = 5
	if len(old) > shown {
		old = append(old[:shown], fmt.Sprintf("and %d more", len(old)-shown))
	}
	return fmt.Errorf("%w: the first release still has workers, on %s; stop them first", ErrWrongState, strings.Join(old, ", "))
}
