package compensate

import (
	"cmp"
	"context"
	"time"

	"github.com/dueq/dueq/internal/store"
)

const (
	// auditDelay is the wait for an audit after Redis has restarted, or after an audit that was
	// inconclusive. The messages that were under way have been delivered by then.
	auditDelay = 3 * time.Second

	// The usual interval between two audits grows with their work, so that they leave Redis nearly idle.
	minAuditInterval     = 30 * time.Second
	auditIntervalPerNeed = 10 * time.Millisecond
	maxAuditInterval     = time.Hour
)

// RunAudits audits the namespace from time to time, taking turns with the other workers, until ctx ends.
func (c *Compensator) RunAudits(ctx context.Context) {
	timer := time.NewTimer(auditDelay)
	defer timer.Stop()
	for {
		wait, err := auditDelay, error(nil)
		select {
		case <-ctx.Done():
			return
		case <-c.store.Restarts():
			err = c.store.SetAuditTurn(ctx, wait)
		case <-timer.C:
			wait, err = c.auditIfDue(ctx)
		}
		if err != nil && c.goesOn(ctx) {
			c.log.Warn("dueq: the audit failed, and will be tried again", "error", err)
		}
		timer.Reset(wait)
	}
}

// auditIfDue audits unless another worker has done so lately, and returns the wait until the next audit.
func (c *Compensator) auditIfDue(ctx context.Context) (time.Duration, error) {
	if wait, err := c.store.TakeAuditTurn(ctx, minAuditInterval); wait > 0 || err != nil {
		return cmp.Or(wait, auditDelay), err
	}
	result, err := c.audit(ctx, c.store.AllPartitions())
	interval := min(minAuditInterval+time.Duration(result.Needs)*auditIntervalPerNeed, maxAuditInterval)
	if result.Unsure || err != nil {
		interval = max(interval/10, auditDelay)
	}
	return interval, cmp.Or(c.store.SetAuditTurn(ctx, interval), err)
}

// audit finds the Blocked tasks of some partitions that nothing would release, because Redis
// has lost a message about them, and has them ask for their dependencies again. It audits the quotas too.
func (c *Compensator) audit(ctx context.Context, partitions []int) (store.AuditResult, error) {
	repaired := 0
	result, err := c.store.Audit(ctx, partitions, func(lost []store.LostNeed) error {
		repaired += len(lost)
		return c.store.AskAgain(ctx, lost)
	})
	if repaired > 0 {
		c.log.Warn("dueq: asked again for dependencies, since Redis had lost messages about them", "count", repaired)
	}
	examined, quotaErr := c.store.AuditQuotas(ctx, partitions)
	result.Needs += examined
	return result, cmp.Or(err, quotaErr)
}
