package dueq

import (
	"slices"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// maxRejections is how often a script may fail on an outcome's own data before the outcome is given up.
const maxRejections = 5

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

// reject sets aside the first n unstored outcomes, which Redis has answered with err. It gives
// an outcome up only if scripts keep failing on its data. Its lease then runs out, and its
// task is recovered.
func (p *pump) reject(n int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &p.rejected
	outcomes := p.unstored[:n]
	p.unstored, p.claiming = p.unstored[n:], false
	if r.resending {
		r.resending, r.retryAt = false, time.Now().Add(store.PollInterval)
		o := &outcomes[0]
		if store.IsBadData(err) {
			o.rejections++
		}
		if o.rejections >= maxRejections {
			p.queue.log.Error("dueq: gave up an outcome on which Redis's script keeps failing", append(logTask(o.Task), "error", err)...)
			if o.execution != nil {
				o.execution.release()
			}
			return
		}
	}
	r.queue = append(r.queue, outcomes...)
}
