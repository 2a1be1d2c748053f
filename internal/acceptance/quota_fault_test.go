package acceptance

import (
	"strconv"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/store"
)

// eachWithTickets runs a test under a quota of one task of the type job at a time. job is such a task, and is not in the ledger's partition.
func eachWithTickets(t *testing.T, test func(r *rig, job dueq.Task)) {
	t.Helper()
	eachWith(t, dueq.Config{Partitions: 2}, func(r *rig) {
		r.ok(r.SetQuota(r.ctx, dueq.Quota{Name: "bank", Types: []string{"job"}, Running: 1}))
		test(r, r.inPartition1(dueq.Task{Type: "job", Group: "a"}))
	})
}

func (r *rig) inPartition1(task dueq.Task) dueq.Task {
	for i := 0; bridge.Open(r.Queue).Store.PartitionOf(store.Ref{Type: task.Type, ShardKey: task.ShardKey}) != 1; i++ {
		task.ShardKey = strconv.Itoa(i)
	}
	return task
}

func TestAShareComesBackWithItsLease(t *testing.T) {
	eachWithTickets(t, func(r *rig, job dueq.Task) {
		job.MaxAttempts = 1
		first, second := r.enqueue(job), r.enqueue(job)
		r.leaveRunning(1, "job")
		r.work(dueq.WorkerConfig{}, succeed, "job")
		r.until("the second task is held back", func() bool { return r.get(second).Cause == dueq.CauseQuota })
		r.rawPartition(1).expireLeases()
		r.await(first, dueq.Failed)
		r.completedOnce(second)
	})
}

func TestAGrantAndATurnComeBackIfTheirWorkerDies(t *testing.T) {
	eachWithTickets(t, func(r *rig, job dueq.Task) {
		for _, job.Group = range []string{"a", "b"} {
			r.enqueueFor(job.Group, 1, job)
		}
		r.loadScript("grant")
		doomed, proxy := r.behindProxy(dueq.Config{})
		isGrant := redistest.CallsScript("grant")
		proxy.WatchReplies(func(args, _ []string) {
			if isGrant(args) {
				_ = doomed.Close()
			}
		})
		r.is(doomed.worker(dueq.WorkerConfig{Concurrency: 1}, succeed, "job").Run(r.ctx), dueq.ErrClosed)
		r.check()
		r.rawPartition(1).expireLeases()
		r.compensateOnce()
		expect.Equal(r.t, "the order", r.runOneByOne("job"), "a0 b0")
	})
}

func TestAGrantIsMadeOnceIfItsReplyIsLost(t *testing.T) {
	eachWithTickets(t, func(r *rig, job dueq.Task) {
		r.loadScript("grant")
		remote, proxy := r.behindProxy(dueq.Config{})
		dropped := proxy.DropReply(redistest.CallsScript("grant"))
		refs := r.enqueueN(3, job)
		remote.work(dueq.WorkerConfig{}, succeed, "job")
		receive(r.t, dropped)
		r.completedOnce(refs[2])
		r.awaitUse("bank 0 false")
	})
}

func TestExecuteAsksAgainAfterALateGrant(t *testing.T) {
	t.Parallel()
	for name, delay := range map[string]func(r *rig){
		"it is over a second old": func(*rig) { <-time.After(1010 * time.Millisecond) },
		"its ticket has run out": func(r *rig) {
			r.rawPartition(1).expireLeases()
			r.compensateOnce()
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachWithTickets(t, func(r *rig, job dueq.Task) {
				remote, proxy := r.behindPatientProxy(dueq.Config{})
				reached, release := holdScript(r.t, proxy, "grant")
				ref, executed := r.enqueue(job), make(chan error, 1)
				w := remote.worker(dueq.WorkerConfig{}, succeed, "job")
				go func() { executed <- errOf(w.Execute(r.ctx, ref)) }()
				receive(r.t, reached)
				delay(r)
				release()
				r.ok(receive(r.t, executed))
				r.awaitUse("bank 0 false")
			})
		})
	}
}

func TestOtherTasksGoOnWhileTheLedgerDoesNotAnswer(t *testing.T) {
	eachWithTickets(t, func(r *rig, job dueq.Task) {
		remote, proxy := r.behindProxy(dueq.Config{})
		reached, release := holdScript(r.t, proxy, "grant")
		covered := r.enqueue(job)
		remote.work(dueq.WorkerConfig{Concurrency: 1}, succeed, "job", "mail")
		receive(r.t, reached)
		r.completedOnce(r.enqueue(r.inPartition1(dueq.Task{Type: "mail"})))
		expect.Equal(r.t, "the state of the covered task", r.get(covered).State, dueq.Waiting)
		release()
		r.completedOnce(covered)
	})
}

func TestTasksWithoutAGroupNeedNoLedgerUnderAnEachGroupQuota(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 2}, func(r *rig) {
		r.ok(r.SetQuota(r.ctx, dueq.Quota{Name: "tenant", EachGroup: true, Running: 1}))
		remote, proxy := r.behindProxy(dueq.Config{})
		reached, release := holdScript(r.t, proxy, "grant")
		covered := r.enqueue(r.inPartition1(dueq.Task{Type: "job", Group: "a"}))
		remote.work(dueq.WorkerConfig{}, succeed, "job")
		receive(r.t, reached)
		r.completedOnce(r.enqueue(r.inPartition1(dueq.Task{Type: "job"})))
		expect.Equal(r.t, "the state of the covered task", r.get(covered).State, dueq.Waiting)
		release()
		r.completedOnce(covered)
	})
}

func TestTicketsThatOverlapLeaveTheirQueueParked(t *testing.T) {
	eachWithTickets(t, func(r *rig, job dueq.Task) {
		running := r.holdOpen(r.enqueueN(3, job)[0])
		// Workers would overlap only by chance, so the test makes their calls.
		s := bridge.Open(r.Queue).Store
		claim := func(grant store.Grant) store.Ticket {
			return must(s.Exchange(r.ctx, &store.Exchange{
				Partition: 1, Slots: 1, Lease: time.Minute, Renew: true, Types: []string{"job"}, Grant: grant,
			})).Ticket
		}
		first, second := claim(store.NoGrant), claim(store.NoGrant)
		expect.Equal(r.t, "whether both have a ticket", first.IsIssued() && second.IsIssued(), true)
		for _, grant := range []store.Grant{must(s.Grant(r.ctx, first)), must(s.Grant(r.ctx, second))} {
			claim(grant)
		}
		r.ok(s.DrainMailbox(r.ctx, 1))
		r.ok(s.DrainMailbox(r.ctx, 0))
		expect.Equal(r.t, "whether the next claim asks again", claim(store.NoGrant).IsIssued(), false)
		running.end(nil)
	})
}

// Between partitions, the time that a ticket takes could outweigh so small a lead.
func TestAGroupThatComesLateStartsBeforeOneThatHasWaitedLess(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		r.ok(r.SetQuota(r.ctx, dueq.Quota{Name: "bank", Running: 1}))
		late := r.enqueue(dueq.Task{Type: "job", Group: "a"})
		running := r.holdOpen(r.enqueueN(2, dueq.Task{Type: "refund", Group: "b"})[0])
		expect.Equal(r.t, "what runs under the full quota", r.runOneByOne("refund"), "")
		running.end(nil)
		expect.Equal(r.t, "what runs while the share is kept for a refund", r.runOneByOne("job"), late.ID)
	})
}

func TestADamagedMeterStopsNoTask(t *testing.T) {
	eachWithTickets(t, func(r *rig, job dueq.Task) {
		refs := r.enqueueN(2, job)
		running := r.holdOpen(refs[0])
		expect.Equal(r.t, "what runs beside it", r.runOneByOne("job"), "")
		r.damaged = true
		r.ledger().do("hset", "meters", "1\x1f", "garbage")
		r.ledger().do("zadd", "reviews", 1, "Mgarbage")
		r.ledger().do("zadd", "timers", 1, "Q")
		running.end(nil)
		r.compensateOnce()
		expect.Equal(r.t, "what runs after the audit", r.runOneByOne("job"), refs[1].ID)
	})
}

func TestTheAuditRepairsWhatQuotasHaveLost(t *testing.T) {
	t.Parallel()
	// withLostMessages runs a function with a replica that relays nothing, and then drops a partition's messages.
	withLostMessages := func(r *rig, from *rawData, to string, run func(remote *rig)) {
		remote, proxy := r.behindProxy(dueq.Config{})
		refuseAtProxy("ERR this test allows no relay", redistest.CallsScript("relay"))(r, proxy)
		run(remote)
		r.ok(remote.Close())
		expect.Equal(r.t, "the mailboxes", len(from.keys("outbox:"+to)), 1)
		from.do("del", "outbox:"+to)
	}
	t.Run("a release", func(t *testing.T) {
		eachWithTickets(t, func(r *rig, job dueq.Task) {
			refs := r.enqueueN(2, job)
			withLostMessages(r, r.rawPartition(1), "0", func(remote *rig) { must(remote.executeWith(refs[0], succeed)) })
			expect.Equal(r.t, "what runs before", r.runOneByOne("job"), "")
			r.compensateOnce()
			expect.Equal(r.t, "what runs after", r.runOneByOne("job"), refs[1].ID)
		})
	})
	t.Run("a wake", func(t *testing.T) {
		eachWithTickets(t, func(r *rig, job dueq.Task) {
			refs := r.enqueueN(2, job)
			running := r.holdOpen(refs[0])
			expect.Equal(r.t, "what runs beside it", r.runOneByOne("job"), "")
			for _, name := range []string{"waiters", "waitlist:1\x1f"} {
				r.ledger().do("del", name)
			}
			running.end(nil)
			expect.Equal(r.t, "what runs before", r.runOneByOne("job"), "")
			r.compensateOnce()
			expect.Equal(r.t, "what runs after", r.runOneByOne("job"), refs[1].ID)
		})
	})
	t.Run("a definition", func(t *testing.T) {
		eachWithTickets(t, func(r *rig, _ dueq.Task) {
			withLostMessages(r, r.ledger(), "1", func(remote *rig) {
				err := remote.SetQuota(r.ctx, dueq.Quota{Name: "daily", Starts: 1, Period: 24 * time.Hour})
				expect.Equal(r.t, "whether SetQuota failed", err != nil, true)
			})
			r.compensateOnce()
			refs := r.enqueueN(2, r.inPartition1(dueq.Task{Type: "mail"}))
			expect.Equal(r.t, "what runs", r.runOneByOne("mail"), refs[0].ID)
		})
	})
}

func TestCheckFindsDamageToGroupsAndQuotas(t *testing.T) {
	t.Parallel()
	const queue, meter = "queue:" + jobReadyQueue + "\x1fa", "1\x1fa"
	for name, damage := range map[string][]any{
		"group without its members": {"del", "group:a"},
		"group with a stranger":     {"zadd", "group:a", 0, absentSeq},
		"group without its queue":   {"del", queue},
		"queue with a stranger":     {"zadd", queue, 1, absentSeq},
		"group without its turn":    {"del", "turns:" + jobReadyQueue},
		"turn without a task":       {"zadd", "turns:" + jobReadyQueue, -1, "b"},
		"group parked for ever":     {"del", "parked"},
		"garbage for the quotas":    {"set", "quotas", "garbage"},
		"meter miscounted":          {"hset", "meters", meter, `{"running":2,"waiting":1}`},
		"garbage for a meter":       {"hset", "meters", "1\x1fb", "garbage"},
		"total miscounted":          {"hset", "totals:1", "running", 2},
		"grant that is not listed":  {"del", "grants"},
		"grant without a claim":     {"hset", "grants", "nobody", 0},
		"meter without its waiters": {"del", "waitlist:" + meter},
	} {
		t.Run(name, func(t *testing.T) {
			eachWith(t, onePartition, func(r *rig) {
				r.ok(r.SetQuota(r.ctx, dueq.Quota{Name: "tenant", EachGroup: true, Running: 1}))
				r.enqueueFor("a", 2, dueq.Task{Type: "job"})
				r.leaveRunning(1, "job")
				r.runOneByOne("job")
				r.check()
				r.damaged = true
				r.ledger().do(damage[0].(string), damage[1].(string), damage[2:]...)
				expect.Equal(r.t, "whether Check finds it", len(must(r.Check(r.ctx))) > 0, true)
			})
		})
	}
}
