package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/dueq/dueq/internal/lane"
)

// TestRunsAgainstRelease is the oracle test for tasks that look alike, and that must not be treated
// as a run after all. Random steps seldom come to that. The task that differs is never the first.
func TestRunsAgainstRelease(t *testing.T) {
	today, released := oracleScripts(t)
	queue, limit := lane.Rule{Kind: lane.Queue}, lane.Rule{Kind: lane.Limit, Limit: 1}
	ignore, cancel := lane.Rule{Kind: lane.IgnoreIfRunning}, lane.Rule{Kind: lane.CancelRunning}

	for name, steps := range map[string]func(c *comparison){
		"an arrival is due when a holder ends": func(c *comparison) {
			c.sendRegistrations(c.inLane("a", queue, 0), c.inLane("b", queue, 0), c.inLane("c", queue, 0))
			c.endAndClaim(Succeed)
			c.sendRegistrations(c.inLane("b", ignore, time.Second), c.inLane("c", cancel, time.Second))
			c.advance(2 * time.Second)
			c.endAndClaim(Succeed)
		},
		"an arrival is due at the claim": func(c *comparison) {
			c.sendRegistrations(c.inLane("a", queue, 0), c.inLane("b", queue, 0), c.inLane("b", cancel, time.Second))
			c.advance(2 * time.Second)
			c.endAndClaim(Succeed)
		},
		"a resting holder takes a lane in the same claim": func(c *comparison) {
			c.sendRegistrations(c.inLane("b", queue, 0))
			c.endAndClaim(Succeed)
			c.sendExchange(c.exchangeEnding(Retry, 0))
			c.advance(time.Second)
			c.sendRegistrations(c.inLane("a", limit, 0), c.inLane("b", limit, 0))
			c.endAndClaim(Succeed)
		},
		"the next in a lane is not due": func(c *comparison) {
			c.sendRegistrations(c.inLane("a", queue, 0), c.inLane("b", queue, 0))
			c.endAndClaim(Succeed)
			c.sendRegistrations(c.inLane("a", queue, 0), c.inLane("b", queue, time.Minute))
			c.endAndClaim(Succeed)
		},
		"only one Update has a predecessor": func(c *comparison) {
			c.sendRegistrations(c.updateOf("b"))
			c.endAndClaim(Succeed)
			c.sendRegistrations(c.updateOf("a"), c.updateOf("b"))
		},
		"a task of a run has a second outcome": func(c *comparison) {
			c.sendRegistrations(c.withID("id-1"), c.withID("id-2"))
			c.endAndClaim(Succeed)
			x := c.exchangeEnding(Succeed, 0)
			x.Outcomes = append(x.Outcomes, Outcome{Task: x.Outcomes[1].Task, Verdict: Retry})
			c.sendExchange(x)
		},
		"a duplicate is pinned before a lane ends a new task": func(c *comparison) {
			c.sendRegistrations(c.inLane("a", queue, 0))
			c.endAndClaim(Succeed)
			shy, pinned := c.inLane("a", ignore, 0), c.withID("id-1")
			shy.Settings.Retention, pinned.Pin = Discard, time.Minute
			c.sendRegistrations(shy, pinned, pinned, shy)
		},
		"a waiting task is updated beside a new run": func(c *comparison) {
			update := func() Registration {
				r := c.updateOf("a")
				r.Settings.SetLane(shortDigest("a"), queue)
				r.Settings.IgnoreAfter = time.Hour
				return r
			}
			c.sendRegistrations(update())
			c.advance(time.Second)
			c.sendRegistrations(update(), c.inLane("b", queue, 0), c.inLane("c", queue, 0))
		},
		"tasks are trimmed while others wait for them": func(c *comparison) {
			for _, id := range []string{"id-1", "id-2"} {
				c.sendRegistrations(c.withID(id), c.withID("after "+id, Dependency{Ref: Ref{Type: "b", ID: id}}))
			}
			c.endAndClaim(Succeed)
			c.endAndClaim(Fail)
			c.advance(31 * day)
			c.sweep()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newComparison(t, today, released, &coverage{counts: map[string]int{}}, 0)
			steps(c)
			c.endAndClaim(Succeed)
		})
	}
}

func (c *comparison) withID(id string, dependencies ...Dependency) Registration {
	return Registration{Ref: Ref{Type: "b", ID: id}, Settings: Settings{Type: "b"}, Content: []byte(id), DependsOn: dependencies}
}

func (c *comparison) inLane(name string, rule lane.Rule, delay time.Duration) Registration {
	r := c.withID(c.generateID())
	r.Settings.SetLane(shortDigest(name), rule)
	r.Delay = delay
	return r
}

func (c *comparison) updateOf(key string) Registration {
	r := c.withID(c.generateID())
	r.Settings.SetMode(Update, key, shortDigest(key))
	r.UpdateOrder = fmt.Sprint("process--1", c.next())
	return r
}

// exchangeEnding returns an exchange that ends every attempt with a verdict.
func (c *comparison) exchangeEnding(verdict Verdict, slots int) Exchange {
	x := Exchange{Slots: slots, RetrySlots: slots, Lease: time.Hour, Types: []string{"b"}, Class: Class{TypesDigest: "b"}}
	for _, t := range c.claimed {
		x.Outcomes = append(x.Outcomes, Outcome{Task: t, Verdict: verdict})
	}
	c.claimed = nil
	return x
}

func (c *comparison) endAndClaim(verdict Verdict) { c.sendExchange(c.exchangeEnding(verdict, 10)) }
