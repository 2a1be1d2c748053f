package faults

import (
	"slices"
	"sort"
	"time"

	"github.com/dueq/dueq"
)

// longestWait is for how many working seconds a group may start none of its due tasks of a type. It allows for
// the shares of crashed workers to come back, and for an audit after a failover.
const longestWait = 15

// paused reports whether a claim's group may have been paused at some time in an interval, and whether it was so throughout.
func (c *checker) paused(cl claim, when interval) (possibly, certainly bool) {
	key := pauseKey{cl.Group, c.PartitionOf(cl.Ref)}
	if c.pauses[key] == nil {
		c.pauses[key] = c.timeline("", key.group, func(written interval) bool { return c.inDoubtIn(key.partition, written) })
	}
	certainly = true
	for ch := range c.pauses[key].during(when) {
		possibly, certainly = possibly || ch.Kind == groupPaused, certainly && ch.Kind == groupPaused
	}
	return possibly, certainly
}

// A pauseKey identifies a group's pause in one partition, which a failover can undo by itself.
type pauseKey struct {
	group     string
	partition int
}

func (c *checker) checkPauses(claims []claim) {
	for _, cl := range claims {
		if _, certainly := c.paused(cl, interval{cl.at, cl.at.add(rounding)}); certainly {
			c.report(pauseHolds, "attempt %d of %v was claimed at %d, while %s was paused", cl.attempt, cl.Ref, cl.at, cl.Group)
		}
	}
}

// checkTurns checks that no group was left with a waiting task, and that none was passed over for long.
func (c *checker) checkTurns(claims []claim) {
	for _, f := range c.Finals {
		if f.State == dueq.Waiting && slices.Contains(tenantTypes, f.Type) {
			c.report(groupsGoOn, "%v of group %q still waits, with the cause %s", f.Ref, f.Group, f.Cause)
		}
	}
	lines, working := map[line][]claim{}, c.workingSeconds()
	for _, cl := range claims {
		lines[cl.line()] = append(lines[cl.line()], cl)
	}
	for _, turns := range lines {
		// oldest has been due the longest of the tasks that wait before a turn.
		oldest := turns[len(turns)-1]
		for i, turn := range slices.Backward(turns) {
			if turn.due < oldest.due {
				oldest = turn
			}
			wait := interval{oldest.due, turn.at}
			if i > 0 {
				wait.From = max(wait.From, turns[i-1].at)
			}
			if wait.To < wait.From.add(longestWait*time.Second) {
				continue
			}
			if n := c.secondsPassedOver(oldest, wait, working, c.turnsAhead(oldest, wait, claims)); n > longestWait {
				c.report(groupsGoOn, "group %q started no %s in %d working seconds of %v, while %v was due", oldest.Group, oldest.Type, n, wait, oldest.Ref)
			}
		}
	}
}

// turnsAhead returns the seconds of a wait in which a turn went to a rival that was ahead. Each line of
// each partition is ahead once, if it shares a meter with the waiting task and was due when the wait began.
func (c *checker) turnsAhead(waiting claim, wait interval, claims []claim) map[instant]bool {
	type rival struct {
		line
		partition int
	}
	seconds, served := map[instant]bool{}, map[rival]bool{}
	from := sort.Search(len(claims), func(i int) bool { return claims[i].at >= wait.From })
	to := sort.Search(len(claims), func(i int) bool { return claims[i].at > wait.To })
	for _, cl := range claims[from:to] {
		if cl.due > wait.From {
			continue
		}
		if r := (rival{cl.line(), c.PartitionOf(cl.Ref)}); !served[r] && shareMeter(waiting.line(), r.line) {
			served[r], seconds[secondOf(cl.at)] = true, true
		}
	}
	return seconds
}

func shareMeter(a, b line) bool {
	return slices.ContainsFunc(a.meters(), func(m meter) bool { return slices.Contains(b.meters(), m) })
}

// A partitionSecond is one second in one partition.
type partitionSecond struct {
	partition int
	from      instant
}

func secondOf(i instant) instant { return i - i%instant(time.Second.Microseconds()) }

// workingSeconds has the seconds in which a partition started a task of any type, which leaves out the outages. Those
// that are false were stalled: every worker had a stall on its way to that partition or to the ledger. A plain task needs one round
// trip, and can start even then. A task under a quota needs three in a row, within the second for which its grant is valid.
func (h *history) workingSeconds() map[partitionSecond]bool {
	stalled := map[string]map[partitionSecond]bool{}
	for _, p := range h.Pings {
		if stalled[p.Worker] == nil {
			stalled[p.Worker] = map[partitionSecond]bool{}
		}
	}
	for _, s := range h.stalls() {
		for from := secondOf(s.From); from < s.To; from = from.add(time.Second) {
			stalled[s.Victim][partitionSecond{s.Partitions[0], from}] = true
		}
	}
	working := map[partitionSecond]bool{}
	for _, f := range h.Finals {
		second := partitionSecond{h.PartitionOf(f.Ref), secondOf(f.Claimed)}
		working[second] = len(stalled) == 0
		for _, ofWorker := range stalled {
			working[second] = working[second] || !ofWorker[second] && !ofWorker[partitionSecond{ledger, second.from}]
		}
	}
	return working
}

// secondsPassedOver counts the seconds of a wait in which the task's partition and the
// ledger's both worked, no master was failing over, its group was not paused, and no rival was ahead of it.
func (c *checker) secondsPassedOver(cl claim, wait interval, working map[partitionSecond]bool, ahead map[instant]bool) (n int) {
	for from := secondOf(wait.From).add(time.Second); from.add(time.Second) <= wait.To; from = from.add(time.Second) {
		second := interval{from, from.add(time.Second)}
		paused, _ := c.paused(cl, second)
		if !paused && !c.isFailingOver(second) && !ahead[from] && working[partitionSecond{c.PartitionOf(cl.Ref), from}] && working[partitionSecond{ledger, from}] {
			n++
		}
	}
	return n
}

// isFailingOver reports whether some partition had no master. Its tasks keep their shares
// meanwhile, and so can fill a quota for the partitions that work.
func (c *checker) isFailingOver(when interval) bool {
	return slices.ContainsFunc(c.Failovers, when.overlaps)
}
