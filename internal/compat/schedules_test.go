package compat

import (
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/expect"
)

// A schedule is what SetSchedule takes. The replica reads it as a replica.Schedule.
type schedule struct {
	Name, Cron, Zone string
	Tasks            []dueq.Task
	CatchUp          dueq.CatchUp
}

const everySecond = "* * * * * *"

// refAt returns the Ref of a scheduled task at a tick, for a schedule in UTC.
func refAt(t dueq.Task, tick time.Time) dueq.Ref {
	t.ID += "@" + tick.UTC().Format(time.RFC3339)
	return refOf(t)
}

func (p *process) schedules() []replica.Schedule {
	p.t.Helper()
	return ask[[]replica.Schedule](p, "Schedules")
}

func TestScheduleGoesOnUnderTheOtherVersion(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		// Each tick's task waits for the one before, so they start in order.
		task := with(n.taskIn(1, "link"), carrying(varied), func(t *dueq.Task) { t.Retention = dueq.Discard })
		task.DependsOn = []dueq.Dependency{{Type: task.Type, ID: task.ID, ShardKey: task.ShardKey, PreviousTick: true}}
		name := n.scheduleIn(0)
		a.do("SetSchedule", schedule{Name: name, Cron: everySecond, Tasks: []dueq.Task{task}})

		var first time.Time
		for i, p := range []*process{b, a} {
			until(t, "a tick has fired", func() bool { return ask[dueq.Report](p, "Compensate").Fired > 0 })
			if i == 0 {
				first = ask[[]replica.Status](a, "List", dueq.Filter{State: dueq.Waiting})[0].Tick
			}
		}
		b.do("PauseSchedule", name)
		stored := a.schedules()[0]
		expect.Equal(t, "it is paused", stored.Paused, true)

		b.start(dueq.WorkerConfig{})
		for tick := first; !tick.After(stored.Last); tick = tick.Add(time.Second) {
			running := b.nextIs(refAt(task, tick))
			expectSame(t, "the payload", running.Payloads, []payload{varied})
			running.end(success)
		}
	})
}

func TestScheduleIsManagedByTheOtherVersion(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		first := n.taskIn(1, "first")
		second := with(n.taskIn(2, "second"), after(refOf(first)), carrying(large))
		s := schedule{Name: n.scheduleIn(0), Cron: yearly, Tasks: []dueq.Task{first, second}, CatchUp: dueq.CatchUpNone}
		a.do("SetSchedule", s)
		a.do("PauseSchedule", s.Name)
		b.do("SetSchedule", s)
		expect.Equal(t, "it is paused", b.schedules()[0].Paused, true)
		b.do("ResumeSchedule", s.Name)
		expect.Equal(t, "it is paused", a.schedules()[0].Paused, false)

		// One version builds the tick's registrations, and the other applies them.
		n.crashBeforeRelaying(b.version, "FireSchedule", s.Name, pastTick)
		expect.Equal(t, "the tick has arrived", a.exists(refAt(first, pastTick)), false)
		a.do("Compensate")
		a.do("FireSchedule", s.Name, pastTick)
		expect.Equal(t, "the tasks", b.count(0), 2)
		b.execute(refAt(first, pastTick)).end(success)
		a.await(refAt(second, pastTick), dueq.Waiting, dueq.CauseDue)

		a.do("SetSchedule", schedule{Name: "zoned", Cron: yearly, Zone: "Asia/Tokyo", Tasks: []dueq.Task{inMode(dueq.Update("key"), varied)}})
		b.do("DeleteSchedule", s.Name)
		left := b.schedules()
		expect.Equal(t, "the schedules", len(left), 1)
		expect.Equal(t, "the zone", left[0].Zone, "Asia/Tokyo")
	})
}

func TestATickOfTheOtherVersionIsOneTickInAnotherZone(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	s := schedule{Name: n.scheduleIn(0), Cron: "0 0 * 1 1 * 2020,2090", Tasks: []dueq.Task{n.taskIn(1, "step")}}
	n.old.do("SetSchedule", s)
	n.old.do("FireSchedule", s.Name, pastTick)
	s.Zone = "Asia/Shanghai"
	n.old.do("SetSchedule", s)
	n.new.do("FireSchedule", s.Name, pastTick)
	expect.Equal(t, "the tasks", n.new.count(0), 1)
	n.expectAgreement("Schedules")
}

func TestALiveTickWaitsForOneThatEitherVersionBackfilled(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		task := n.taskIn(1, "link")
		task.DependsOn = []dueq.Dependency{{Type: task.Type, ID: task.ID, ShardKey: task.ShardKey, PreviousTick: true}}
		name := n.scheduleIn(0)
		a.do("SetSchedule", schedule{Name: name, Cron: everySecond, Tasks: []dueq.Task{task}})
		first := a.schedules()[0].Next
		a.do("FireSchedule", name, first.Add(-time.Second))

		until(t, "a tick has fired", func() bool { return ask[dueq.Report](b, "Compensate").Fired > 0 })
		a.do("PauseSchedule", name)
		expect.Equal(t, "the waiting tasks", a.count(dueq.Waiting), 1)
		a.await(refAt(task, first), dueq.Blocked, dueq.CauseDependency)
	})
}

func TestTheReleaseReadsEveryExpressionThatIsStoredBesideIt(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	s := schedule{Name: n.scheduleIn(0), Cron: "0 /5 * L-0W * ?", Tasks: []dueq.Task{job("step")}}
	n.new.do("SetSchedule", s)
	expect.Equal(t, "the expression", n.old.schedules()[0].Cron, "0 */5 * LW * ?")

	s.Cron = "0 0 0 L-1W * ?"
	n.new.send("SetSchedule", s).failsSaying("write L-1 for that day")
	n.new.do("Upgrade")
	n.new.do("SetSchedule", s)
}
