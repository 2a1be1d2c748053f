package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
)

// stepKind counts the steps of all seeds.
const stepKind = "step"

// requiredKinds returns what must have happened in a run of the oracle test, so that a change to its
// generator cannot make it pass by comparing little.
func requiredKinds() []string {
	kinds := []string{
		"duplicate", "delayed", "batch on two pages", "batch over few lanes", "batch over many lanes", "batch over many mode keys",
		"claimed plain", "claimed retry", "claimed priority", "claimed executor", "claimed URL", "claimed large content",
		"claimed MergeBy's payloads", "claimed several types", "claimed two pages", "claimed many lanes", "claimed during a pause",
		"mixed lane", "predecessor runs", "superseded", "ignored: taken", "ignored: expired", "told to stop",
		"blocked", "released", "message between partitions", "pinned", "pinned and ended", "unpin",
		"refused outcome", "result", "large result", "checkpoint", "renewal",
		"claim: ok", "claim: taken", "cancel: ok", "complete: ok", "delete: ok", "rerun: ok", "reschedule: ok", "action: changed", "action: missing",
		"sweep: expired lease", "sweep: trimmed", "sweep: ignored", "sweep: pin",
		"resent register", "resent exchange", "resent sweep",
	}
	for _, p := range oraclePolicies {
		kinds = append(kinds, "held by "+p.name, "claimed under "+p.name)
	}
	for _, name := range modeNames {
		kinds = append(kinds, "joined "+name, "joined "+name+" in a lane", "claimed "+name)
	}
	for _, verdict := range []Verdict{Succeed, Fail, Retry, Snooze, HandBack} {
		kinds = append(kinds, "verdict "+string(verdict), "verdict "+string(verdict)+" in a lane")
	}
	return kinds
}

// coverage counts what has happened. The subtests of all seeds share it, and mu guards counts.
type coverage struct {
	mu     sync.Mutex
	counts map[string]int
}

func (v *coverage) add(kinds ...string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, kind := range kinds {
		v.counts[kind]++
	}
}

func (v *coverage) addIf(happened bool, kind string) {
	if happened {
		v.add(kind)
	}
}

// check fails the test for each kind that is missing from a run of at least the default length.
func (v *coverage) check(t *testing.T) {
	if t.Failed() || v.counts[stepKind] < defaultOracleSeeds*defaultOracleSteps {
		return
	}
	var counts []string
	for _, kind := range requiredKinds() {
		counts = append(counts, fmt.Sprint(kind, " ", v.counts[kind]))
		if v.counts[kind] == 0 {
			t.Errorf("no step had the kind %q", kind)
		}
	}
	t.Log(strings.Join(counts, ", "))
}

// policyNames maps a policy's stored form to its name.
var policyNames = sync.OnceValue(func() map[string]string {
	names := map[string]string{}
	for _, p := range oraclePolicies {
		var s Settings
		s.SetLane("lane", p.rule)
		names[s.rule] = p.name
	}
	return names
})

func policyNameOf(t *Task) string {
	_, rest, _ := strings.Cut(t.text, sep+"y")
	rule, _, _ := strings.Cut(rest, sep)
	return policyNames()[rule]
}

func isPinned(t *Task) bool { return strings.Contains(t.text, "#") }

// observe reads the stored tasks from today's keys, and counts what the step has done to them.
func (c *comparison) observe(keys snapshot) {
	before := map[cell]*Task{}
	for _, t := range c.stored {
		before[cell{t.Partition, "records:" + page(t.Seq), t.Seq}] = t
	}
	c.stored = nil
	newPages := map[int]string{}
	for at, record := range keys {
		c.seen.addIf(strings.HasPrefix(at.key, "outbox:") && at.key != fmt.Sprint("outbox:", at.partition), "message between partitions")
		c.seen.addIf(strings.HasPrefix(at.key, "parts:k:"), "checkpoint")
		if !strings.HasPrefix(at.key, "records:") {
			continue
		}
		t := before[at]
		if t == nil {
			c.seen.addIf(cmp.Or(newPages[at.partition], at.key) != at.key, "batch on two pages")
			newPages[at.partition] = at.key
		}
		if t == nil || t.text != record {
			t = &Task{Record: parseRecord(record), Partition: at.partition, Seq: at.field}
			t.readBody(keys[cell{at.partition, "bodies:" + page(at.field), at.field}])
			c.observeChange(before[at], t)
		}
		c.stored = append(c.stored, t)
	}
	slices.SortFunc(c.stored, func(a, b *Task) int { return cmp.Or(cmp.Compare(a.Seq, b.Seq), a.Partition-b.Partition) })

	policyOfLane := map[string]string{}
	for _, t := range c.stored {
		if t.Lane != "" && !t.State.Ended() {
			name := policyNameOf(t)
			c.seen.addIf(cmp.Or(policyOfLane[t.Lane], name) != name, "mixed lane")
			policyOfLane[t.Lane] = name
		}
	}
}

// observeChange counts a task whose record has changed. before is nil for a new task.
func (c *comparison) observeChange(before, t *Task) {
	c.seen.addIf(t.State == Waiting && t.Attempts == 0 && t.Due.After(c.now), "delayed")
	c.seen.addIf(t.State == Held, "held by "+policyNameOf(t))
	c.seen.addIf(t.PredecessorRunning, "predecessor runs")
	c.seen.addIf(t.State == Canceled && t.Cause == "superseded", "superseded")
	c.seen.addIf(t.State == Ignored, "ignored: "+t.Cause)
	c.seen.addIf(t.State == Running && t.Cause != "", "told to stop")
	c.seen.addIf(t.State == Blocked, "blocked")
	c.seen.addIf(before != nil && before.State == Blocked && t.State.Public() == Waiting, "released")
	c.seen.addIf(isPinned(t), "pinned")
	c.seen.addIf(isPinned(t) && t.State.Ended(), "pinned and ended")
}

func inALane(s Settings) string {
	if s.Lane == "" {
		return ""
	}
	return " in a lane"
}

func (c *comparison) observeRegistrations(batch []Registration) {
	lanes, modeKeys := map[string]int{}, map[string]int{}
	for _, r := range batch {
		c.seen.addIf(r.Outcome == Duplicate, "duplicate")
		c.seen.addIf(r.Outcome == Merged || r.Outcome == Updated, "joined "+modeNames[r.Settings.Mode]+inALane(r.Settings))
		lanes[r.Settings.Lane]++
		modeKeys[r.Settings.modeKey]++
	}
	delete(lanes, "")
	c.seen.addIf(len(lanes) > 0 && slices.Max(slices.Collect(maps.Values(lanes))) >= 10, "batch over few lanes")
	c.seen.addIf(len(lanes) >= 10, "batch over many lanes")
	c.seen.addIf(len(modeKeys) >= 10, "batch over many mode keys")
}

func (c *comparison) observeOutcomes(outcomes []Outcome, states []State) {
	for i, o := range outcomes {
		if states[i] == Refused {
			c.seen.add("refused outcome")
			continue
		}
		c.seen.add("verdict " + string(o.Verdict) + inALane(o.Task.Settings))
		c.seen.addIf(o.hasResult(), "result")
		c.seen.addIf(len(o.Result) > largeBytes, "large result")
	}
}

func (c *comparison) observeClaim(tasks []Task) {
	lanes := map[string]bool{}
	for _, t := range inSeqOrder(tasks) {
		lanes[t.Lane] = true
		c.seen.add("claimed under "+policyNameOf(t), "claimed "+modeNames[t.Mode])
		c.seen.addIf(t.Type == plainType, "claimed plain")
		c.seen.addIf(t.Attempts > 1, "claimed retry")
		c.seen.addIf(t.Priority != 0, "claimed priority")
		c.seen.addIf(t.Executor != "", "claimed executor")
		c.seen.addIf(t.URL, "claimed URL")
		c.seen.addIf(len(t.Content) > largeBytes, "claimed large content")
		c.seen.addIf(t.Attachment(Collected) != "", "claimed MergeBy's payloads")
		c.seen.addIf(t.Type != tasks[0].Type, "claimed several types")
		c.seen.addIf(page(t.Seq) != page(tasks[0].Seq), "claimed two pages")
		c.seen.addIf(c.today.server.Exists(c.today.partitions[t.Partition].prefix+"pauses"), "claimed during a pause")
	}
	c.seen.addIf(len(lanes) >= 10, "claimed many lanes")
}
