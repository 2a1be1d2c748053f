package acceptance

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

// laneSpecimens is a lane and two mode keys for a test to damage, with one task in each role.
type laneSpecimens struct {
	*rawData
	holder, queued, arriving, predecessor, successor, collector dueq.Ref
	lane                                                        string
}

func newLaneSpecimens(r *rig) *laneSpecimens {
	s := &laneSpecimens{holder: r.enqueue(inLane(policy.Queue(), "holder")), predecessor: r.enqueueNew(update(1))}
	r.leaveRunning(2, "job")
	s.queued, s.successor = r.enqueue(inLane(policy.Queue(), "queued")), r.enqueueNew(update(2))
	s.arriving = r.enqueue(dueq.Task{Type: "job", Policy: policy.CancelRunning(), Delay: time.Hour})
	s.collector = r.enqueueNew(dueq.Task{Type: "job", Mode: dueq.MergeBy("other key", time.Hour)})
	s.rawData = r.rawData()
	s.lane = strings.TrimPrefix(s.keys("lane:*")[0], s.prefix+"lane:")
	return s
}

// entry returns the entry of a task's mode key.
func (s *laneSpecimens) entry(ref dueq.Ref) rawValue {
	_, key, _ := strings.Cut(s.record(ref).get(), "\x1fk,")
	return rawValue{s.rawData, "modes:" + key[1:5], key[1:]}
}

func TestCheckFindsDamageToLanesAndModes(t *testing.T) {
	t.Parallel()
	type s = *laneSpecimens
	for name, damage := range map[string]func(s){
		"lane without its state":      func(s s) { s.do("del", "lane:"+s.lane) },
		"lane without its holder":     func(s s) { s.do("hdel", "lane:"+s.lane, s.seq(s.holder)) },
		"lane with a false holder":    func(s s) { s.do("hset", "lane:"+s.lane, absentSeq, "running", "running", 2) },
		"lane miscounted":             func(s s) { s.do("hset", "lane:"+s.lane, "resting", 1) },
		"lane with a false front":     func(s s) { s.do("hset", "lane:"+s.lane, "front", s.seq(s.queued)) },
		"lane without its queue":      func(s s) { s.do("del", "line:"+s.lane) },
		"lane with a stranger":        func(s s) { s.do("zadd", "line:"+s.lane, 9e12, s.seq(s.collector)) },
		"lane with an unsorted queue": func(s s) { s.do("zadd", "line:"+s.lane, "+inf", s.seq(s.queued)) },
		"lane without its arrivals":   func(s s) { s.do("del", "arrivals:"+s.lane) },
		"lane without its timer":      func(s s) { s.do("zrem", "timers", "L"+s.lane) },
		"lane with a late timer":      func(s s) { s.do("zadd", "timers", 9e12, "L"+s.lane) },
		"lane that is idle":           func(s s) { s.do("hset", "lane:idle", "running", 0) },
		"timer of no lane":            func(s s) { s.do("zadd", "timers", 1, "Lidle") },
		"key of starts for ever":      func(s s) { s.do("lpush", "starts:"+s.lane, "1 1 1") },
		"mode without its entry":      func(s s) { s.entry(s.successor).remove() },
		"mode with garbage":           func(s s) { s.entry(s.collector).set("garbage") },
		"mode of another task":        func(s s) { s.entry(s.collector).set(s.seq(s.queued) + " 0 1 id") },
		"mode without predecessor":    func(s s) { s.entry(s.successor).set(s.seq(s.successor) + " 0 1 id") },
		"mode with stray digests":     func(s s) { s.do("hset", "seen:"+absentSeq, "bytes", 1) },
		"mode without its digests":    func(s s) { s.do("del", "seen:"+s.seq(s.collector)) },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(r *rig) {
				specimens := newLaneSpecimens(r)
				r.check()
				r.damaged = true
				damage(specimens)
				problems, err := r.Check(r.ctx)
				r.ok(err)
				kind := strings.Fields(name)[0]
				if !slices.ContainsFunc(problems, func(p dueq.Problem) bool { return p.Kind == kind }) {
					r.t.Errorf("Check found %v, want a problem of kind %s", problems, kind)
				}
			})
		})
	}
}

func TestADamagedRecordBlocksNoLaneAndNoSuccessor(t *testing.T) {
	t.Parallel()
	queued := func(id string) dueq.Task { return inLane(policy.Queue(), id) }
	running := func(r *rig, task dueq.Task) dueq.Ref {
		ref := r.enqueue(task)
		r.leaveRunning(1, "job")
		return ref
	}
	for name, arrange := range map[string]func(r *rig) (victim, next dueq.Ref){
		"holder": func(r *rig) (_, _ dueq.Ref) { return running(r, queued("a")), r.enqueue(queued("b")) },
		"front":  func(r *rig) (_, _ dueq.Ref) { return r.enqueue(queued("a")), r.enqueue(queued("b")) },
		"retrying holder": func(r *rig) (_, _ dueq.Ref) {
			return r.holdOpen(r.enqueue(queued("a"))).end(dueq.RetryAfter(0, nil)).Ref, r.enqueue(queued("b"))
		},
		"in the queue": func(r *rig) (_, _ dueq.Ref) {
			r.enqueue(queued("front"))
			return r.enqueue(queued("a")), r.enqueue(queued("b"))
		},
		"arrival": func(r *rig) (_, _ dueq.Ref) {
			task := dueq.Task{Type: "job", Policy: policy.CancelRunning(), Delay: 50 * time.Millisecond}
			return r.enqueue(task), r.enqueue(dueq.Task{Type: "job", Policy: policy.Queue(), Delay: task.Delay})
		},
		"predecessor": func(r *rig) (_, _ dueq.Ref) { return running(r, update(1)), r.enqueueNew(update(2)) },
		"predecessor in a lane": func(r *rig) (_, _ dueq.Ref) {
			return running(r, updateWithPolicy(policy.Queue(), 1)), r.enqueueNew(updateWithPolicy(policy.Queue(), 2))
		},
	} {
		for how, damage := range map[string]func(rawValue){"garbage": func(v rawValue) { v.set("garbage") }, "missing": rawValue.remove} {
			t.Run(name+" "+how, func(t *testing.T) {
				each(t, func(r *rig) {
					victim, next := arrange(r)
					d := r.rawData()
					damage(d.record(victim))
					d.expireLeases()
					r.workOnReplicas(succeed, "job")
					r.completedOnce(next)
					r.wantState(victim, dueq.Failed, dueq.CauseDamaged)
				})
			})
		}
	}
}

func TestARegistrationJoinsNoDamagedTask(t *testing.T) {
	each(t, func(r *rig) {
		for _, task := range []dueq.Task{{Type: "job", Mode: dueq.Merge(0)}, {Type: "job", Mode: dueq.MergeBy("k", 0)}, update(1)} {
			victim := r.enqueueNew(task)
			r.rawData().record(victim).set("garbage")
			r.holdOpen(r.enqueueNew(task)).end(nil)
			r.wantState(victim, dueq.Failed, dueq.CauseDamaged)
		}
		r.check()

		r.damaged = true
		r.rawData().body(r.enqueueNew(update(1))).set("garbage")
		wantList(r.t, "payload", payloadsOf[int](r, r.get(r.enqueue(update(2)))), 2)
		expect.Equal(r.t, "waiting", r.count(dueq.Filter{State: dueq.Waiting}), 1)
	})
}
