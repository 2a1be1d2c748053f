package acceptance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

// only returns the name of the one key that matches a pattern.
func (d *rawData) only(pattern string) string {
	d.rig.t.Helper()
	keys := d.keys(pattern)
	expect.Equal(d.rig.t, "keys like "+pattern, len(keys), 1)
	return strings.TrimPrefix(keys[0], d.prefix)
}

func (d *rawData) needs(ref dueq.Ref) string { return "needs:" + d.seq(ref) }
func (d *rawData) edges(ref dueq.Ref) string { return d.only("edges:*" + ref.Type + "*") }

func TestCheckFindsDamageToDependenciesAndTheMailbox(t *testing.T) {
	t.Parallel()
	var none dueq.Ref
	for _, c := range []struct {
		kind, name string
		ref        dueq.Ref
		damage     func(d *rawData)
	}{
		{"dependency", "no needs", downstream, func(d *rawData) { d.do("del", d.needs(downstream)) }},
		{"dependency", "needs while waiting", upstream, func(d *rawData) { d.do("zadd", d.needs(upstream), -1, "") }},
		{"dependency", "needs of no task", none, func(d *rawData) { d.do("zadd", "needs:"+absentSeq, -1, "") }},
		{"dependency", "never asked for", downstream, func(d *rawData) { d.do("zadd", d.needs(downstream), -1, "") }},
		{"dependency", "no edge", downstream, func(d *rawData) { d.do("del", d.edges(upstream)) }},
		{"dependency", "stray edge", upstream, func(d *rawData) { d.do("zadd", d.edges(upstream), 0, "0000 "+absentSeq+" 1") }},
		{"dependency", "garbage edge", upstream, func(d *rawData) { d.do("zadd", d.edges(upstream), 0, "garbage") }},
		{"dependency", "unmarked target", upstream, func(d *rawData) {
			d.record(upstream).set(strings.Replace(d.record(upstream).get(), "+", "", 1))
		}},
		{"dependency", "ended target", upstream, func(d *rawData) { d.record(upstream).set("C" + d.record(upstream).get()[1:]) }},
		{"dependency", "unmarked absence", midstream, func(d *rawData) { d.id(midstream).remove() }},
		{"dependency", "garbage list", downstream, func(d *rawData) { d.attachment(downstream, "d").set("garbage\n") }},
		{"part", "missing list", downstream, func(d *rawData) { d.attachment(downstream, "d").remove() }},
		{"id", "absence that none awaits", midstream, func(d *rawData) { d.do("del", d.edges(midstream)) }},
		{"outbox", "unlisted", none, func(d *rawData) { d.do("zadd", "outbox:0", 1, "1 bx") }},
		{"outbox", "without a timer", none, func(d *rawData) { d.do("hset", "outboxes", 0, 0) }},
		{"outbox", "jobs without a timer", none, func(d *rawData) { d.do("rpush", "jobs", "bx") }},
		{"outbox", "set without a job", none, func(d *rawData) { d.do("zadd", "job:1.1", 0, "x") }},
		{"outbox", "batch without a timer", none, func(d *rawData) { d.do("rpush", "batch:x", "x") }},
		{"timer", "of no batch", none, func(d *rawData) { d.do("zadd", "timers", 1, "Bx") }},
		{"timer", "of no pin", none, func(d *rawData) { d.do("zadd", "timers", 1, "P"+absentSeq) }},
	} {
		t.Run(c.kind+" "+c.name, func(t *testing.T) {
			eachWith(t, onePartition, func(r *rig) {
				r.enqueueAll(needing(upstream), needing(downstream, upstream, midstream))
				r.damaged = true
				c.damage(r.rawData())
				problems, err := r.Check(r.ctx)
				r.ok(err)
				if !slices.ContainsFunc(problems, func(p dueq.Problem) bool { return p.Kind == c.kind && p.Ref == c.ref }) {
					r.t.Errorf("Check found %v, want a problem of kind %s for %v", problems, c.kind, c.ref)
				}
			})
		})
	}
}

// insertMessage adds an entry to the mailbox, so that all later messages must queue behind it.
func (d *rawData) insertMessage(score any, entry string) {
	d.do("zadd", "outbox:0", score, entry)
	d.do("hset", "outboxes", 0, 0)
}

// stillReleases checks that dependants are still released, and that the mailbox empties.
func (d *rawData) stillReleases() {
	r := d.rig
	r.t.Helper()
	for i := range 2 {
		target := dueq.Ref{Type: "healthy", ID: fmt.Sprint(time.Now().UnixNano())}
		if i > 0 {
			d.insertMessage(1, "1 bx")
		}
		dependant := r.enqueue(needing(withID(target, target.ID+" dependant"), target))
		r.blocked(dependant)
		r.ok(r.MarkComplete(r.ctx, target))
		r.ok(errOf(r.Compensate(r.ctx)))
		r.wantState(dependant, dueq.Waiting, dueq.CauseDue)
	}
	wantList(r.t, "left in the mailbox", slices.Concat(d.keys("outbox*"), d.keys("job*")))
}

func TestDamagedMessagesAndJobsStopNothingElse(t *testing.T) {
	texts := []string{"", "\n", "x\ny", "1 2\n3", "+0000 1 1\n0", strings.Repeat("9", 400) + "\nkey", strings.Repeat("9", 400) + ":", "1:a1:b0:0:0"}
	t.Parallel()
	for name, damage := range map[string]func(d *rawData){
		"messages": func(d *rawData) {
			for i, text := range texts {
				for j, kind := range "abmprwuz" {
					d.insertMessage(10*i+j+2, fmt.Sprintf("%d %c%s", 10*i+j+2, kind, text))
				}
			}
		},
		"no number":           func(d *rawData) { d.insertMessage(1, "garbage") },
		"number out of place": func(d *rawData) { d.insertMessage(1, "9000000000000000 bx") },
		"number never issued": func(d *rawData) { d.insertMessage("9000000000000000", "9000000000000000 bx") },
		"score of infinity":   func(d *rawData) { d.insertMessage("+inf", "1 bx") },
		"no such partition": func(d *rawData) {
			for _, partition := range []string{"7", "00", "x"} {
				d.do("zadd", "outbox:"+partition, 1, "1 bx")
				d.do("hset", "outboxes", partition, 0)
			}
		},
		"jobs": func(d *rawData) {
			for _, text := range texts {
				d.do("rpush", "jobs", text, "a"+text, "b"+text, "r"+text, "w"+text)
			}
		},
		"sets of jobs": func(d *rawData) {
			d.do("set", "job:1", "text")
			d.do("set", "batch:1", "text")
			d.do("zadd", "job:2", "+inf", "x", 0.5, "y", 9, "z")
			d.do("rpush", "jobs", "r1\nx", "b1", "w2\nx")
		},
		"edges of the wrong type": func(d *rawData) {
			d.do("set", d.edges(upstream), "text")
			d.rig.enqueue(needing(midstream, upstream))
			d.do("set", d.edges(upstream), "text")
			d.rig.executeToCompletion(upstream)
		},
		"needs of the wrong type": func(d *rawData) {
			d.do("set", d.needs(downstream), "text")
			d.rig.executeToCompletion(upstream)
			d.rig.blocked(downstream)
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachWith(t, onePartition, func(r *rig) {
				r.enqueueAll(needing(upstream), needing(downstream, upstream))
				r.damaged = true
				d := r.rawData()
				damage(d)
				d.stillReleases()
			})
		})
	}
}

func TestADamagedRegistrationInAMailboxCostsNoOtherTask(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		earlier := r.enqueue(dueq.Task{Type: "job", Payload: "earlier"})
		d := r.rawData()
		d.insertMessage(1, "1 rgarbage")
		d.stillReleases()
		wantList(r.t, "payload", payloadsOf[string](r, r.get(earlier)), "earlier")
	})
}

func TestATaskWithADamagedListOfDependenciesIsSetAside(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		r.damaged = true
		var d *rawData
		for name, damage := range map[string]func(list rawValue){
			"missing":    func(list rawValue) { list.remove() },
			"garbage":    func(list rawValue) { list.set(strings.Repeat("x", 100_000)) },
			"cut":        func(list rawValue) { list.set(list.get()[:len(list.get())-1]) },
			"bad line":   func(list rawValue) { list.set(list.get() + "garbage\n") },
			"partition":  func(list rawValue) { list.set(strings.Repeat("9", 400) + list.get()) },
			"wrong type": func(list rawValue) { list.remove(); d.do("rpush", list.name, "x") },
		} {
			for _, size := range []int{1, 5} {
				ref := withID(downstream, fmt.Sprint(name, size))
				r.taskIn(dueq.Canceled, needing(ref, slices.Repeat([]dueq.Ref{withID(upstream, strings.Repeat("x", 500))}, size)...))
				d = r.rawData()
				list := d.attachment(ref, "d")
				if name == "wrong type" && list.field != "" {
					continue
				}
				damage(list)
				r.ok(r.Rerun(r.ctx, ref, dueq.RerunOptions{}))
				r.ok(errOf(r.Compensate(r.ctx)))
				r.wantState(ref, dueq.Failed, dueq.CauseDamaged)
			}
		}
		d.stillReleases()
		wantList(r.t, "edges left", d.keys("edges:*"))
	})
}
