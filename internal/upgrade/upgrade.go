// Package upgrade moves a namespace to the newest format, once no process of the first release works on it.
package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/compensate"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/worker"
)

const (
	// oldClaimTimeout is how long Run waits for the first release's claims to end. It outlasts a default lease.
	oldClaimTimeout      = worker.DefaultLease + compensate.TakeoverLease
	oldClaimPollInterval = 250 * time.Millisecond
)

// Run upgrades a namespace, as dueq.Queue.Upgrade describes.
func Run(ctx context.Context, s *store.Store, compensator *compensate.Compensator) error {
	for began := time.Now(); ; {
		oldClaims, err := try(ctx, s)
		if oldClaims == 0 || err != nil {
			return err
		}
		if time.Since(began) > oldClaimTimeout {
			return fmt.Errorf("%w: a process of the first release still holds tasks; stop it, and let its leases run out", errs.ErrWrongState)
		}
		// The claims' owner may be dead, and there may be no worker to recover its tasks.
		// Ticks are left to the workers, since this process may lack their Config.Prepare.
		if err := cmp.Or(compensator.RecoverAll(ctx), async.Sleep(ctx, oldClaimPollInterval)); err != nil {
			return err
		}
	}
}

// try upgrades the namespace, unless the first release holds claims. It returns their number.
func try(ctx context.Context, s *store.Store) (oldClaims int, err error) {
	if upgraded, err := s.Upgraded(ctx); upgraded || err != nil {
		return 0, err
	}
	if err := refuseOldWorkers(ctx, s); err != nil {
		return 0, err
	}
	// Counting first keeps a refusal from leaving only some of the partitions fenced.
	if oldClaims, err = s.OldClaims(ctx); oldClaims > 0 || err != nil {
		return oldClaims, err
	}
	return s.Upgrade(ctx)
}

func refuseOldWorkers(ctx context.Context, s *store.Store) error {
	presences, err := worker.Presences(ctx, s)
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
	return fmt.Errorf("%w: the first release still has workers, on %s; stop them first", errs.ErrWrongState, strings.Join(old, ", "))
}
