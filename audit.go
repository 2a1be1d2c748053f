package dueq

import (
	"cmp"
	"context"
	"time"

	"github.com/dueq/dueq/internal/store"
)

const (
	// auditSoon is how long after a restart of Redis an audit begins, or after one that had
	// to leave questions open. The messages that were under way have been delivered by then.
	auditSoon = 3 * time.Second
	// Otherwise the rest between two audits grows with their work, so that Redis is left nearly idle.
	leastAuditRest   = 30 * time.Second
	auditRestPerNeed = 10 * time.Millisecond
	mostAuditRest    = time.Hour
)

// audit mends the dependencies of some partitions' Blocked tasks, where Redis has lost a message about them.
func (q *Queue) audit(ctx context.Context, partitions []int) (store.AuditResult, error) {
	mended := 0
	audited, err := q.store.Audit(ctx, partitions, func(lost []store.LostNeed) error {
		mended += len(lost)
		return q.store.AskAgain(ctx, lost)
	})
	if mended > 0 {
		q.log.Warn("dueq: asked again for dependencies, since Redis had lost messages about them", "count", mended)
	}
	return audited, err
}

// auditInTurns audits the namespace from time to time, in turns with the other workers, until ctx ends.
func (q *Queue) auditInTurns(ctx context.Context) {
	timer := time.NewTimer(auditSoon)
	defer timer.Stop()
	for {
		wait, err := auditSoon, error(nil)
		select {
		case <-ctx.Done():
			return
		case <-q.store.Restarts():
			err = q.store.SetAuditTurn(ctx, wait)
		case <-timer.C:
			wait, err = q.auditInTurn(ctx)
		}
		if err != nil && ctx.Err() == nil {
			q.log.Warn("dueq: the audit of dependencies failed, and will be tried again", "error", err)
		}
		timer.Reset(wait)
	}
}

// auditInTurn audits unless another worker has done so lately, and returns the wait until the next turn.
func (q *Queue) auditInTurn(ctx context.Context) (time.Duration, error) {
	if wait, err := q.store.TakeAuditTurn(ctx, leastAuditRest); wait > 0 || err != nil {
		return cmp.Or(wait, auditSoon), err
	}
	audited, err := q.audit(ctx, q.store.AllPartitions())
	rest := min(leastAuditRest+time.Duration(audited.Needs)*auditRestPerNeed, mostAuditRest)
	if audited.Unsure || err != nil {
		rest = max(rest/10, auditSoon)
	}
	return rest, cmp.Or(q.store.SetAuditTurn(ctx, rest), err)
}
