package dueq

import (
	"slices"
	"time"

	"github.com/dueq/dueq/internal/store"
)

const (
	// maxBadData is how often a script may fail on an outcome's own data before the outcome is given up.
	maxBadData = 5
	// maxRejectedLeases is for how many Leases an outcome is resent after any other error. Its lease
	// is renewed meanwhile, so without a limit one that a proxy never passes would run for ever.
	maxRejectedLeases = 10
)

// rejections is what an outcome has met when it was resent alone.
type rejections struct {
	first   time.Time
	badData int
}

// add notes an error, and reports whether it is time to give the outcome up.
func (r *rejections) add(err error, lease time.Duration) (giveUp bool) {
	if r.first.IsZero() {
		r.first = time.Now()
	}
	if store.IsBadData(err) {
		r.badData++
	}
	return r.badData >= maxBadData || time.Since(r.first)/maxRejectedLeases >= lease
}

// rejectedOutcomes are the outcomes of calls that Redis has answered with an error other than
// an outage. Any one of them may have caused it, so they are resent one at a time, between
// the pump's other calls. The shift's mutex guards them.
type rejectedOutcomes struct {
	queue   []ending
	retryAt time.Time
	// resending says that the first of the pump's unstored outcomes came from queue.
	resending bool
}

// pending counts the outcomes that the pump has yet to store.
func (p *pump) pending() int { return len(p.unstored) + len(p.rejected.queue) }

// resendRejected puts a rejected outcome first in line, if it is time for one. It reports
// whether the first in line is such an outcome, which must have a call to itself.
func (p *pump) resendRejected(now time.Time) bool {
	r := &p.rejected
	if !r.resending && len(r.queue) > 0 && !now.Before(r.retryAt) {
		p.unstored = slices.Insert(p.unstored, 0, r.queue[0])
		r.queue, r.resending = r.queue[1:], true
	}
	return r.resending
}

// reject sets aside the first n unstored outcomes, which Redis has answered with err. If it
// gives one up, its lease runs out and its task is recovered.
func (p *pump) reject(n int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &p.rejected
	outcomes := p.unstored[:n]
	p.unstored, p.claiming = p.unstored[n:], false
	if r.resending {
		r.resending, r.retryAt = false, time.Now().Add(store.PollInterval)
		if o := &outcomes[0]; o.rejections.add(err, p.cfg.Lease) {
			p.queue.log.Error("dueq: gave up an outcome that Redis keeps rejecting", append(logTask(o.Task), "error", err)...)
			if o.execution != nil {
				o.execution.release()
			}
			return
		}
	}
	r.queue = append(r.queue, outcomes...)
}
