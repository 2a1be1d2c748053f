package compare

import (
	"slices"
	"time"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
)

// A metric is a kind of figure. Its text is its unit.
type metric string

const (
	rate       metric = "tasks/s"
	cpu        metric = "µs"
	size       metric = "B"
	p50        metric = "ms (p50)"
	p99        metric = "ms (p99)"
	early      metric = "early"
	seconds    metric = "s"
	scripts    metric = "scripts/s"
	commands   metric = "commands/s"
	statements metric = "statements/s"
)

// figures are what one run has measured.
type figures map[metric]float64

// backlog registers every task, and then drains them.
func backlog(t *rig.Trial) figures {
	t.WarmUp()
	t.Open()
	enqueued := t.Fill()
	drained := t.Drain()
	t.Finish()
	return figures{rate: drained.Rate, cpu: enqueued.CPU + drained.CPU}
}

// registerAndRun registers tasks while they are being run.
func registerAndRun(t *rig.Trial) figures {
	t.WarmUp()
	t.Open()
	p := t.EndToEnd()
	t.Finish()
	return figures{rate: p.Rate, cpu: p.CPU}
}

// enqueue registers tasks, and leaves them waiting.
func enqueue(t *rig.Trial) figures {
	t.WarmUpProducer()
	t.Open()
	p := t.Enqueue()
	t.Producer.Finish(agent.Counts{Unfinished: t.Spec.Tasks})
	return figures{rate: p.Rate, size: p.Bytes}
}

// waits measures each task's wait, from the moment when it could start to its handler's start.
func waits(t *rig.Trial) figures {
	t.WarmUp()
	t.Open()
	waits := t.EndToEnd().Waits
	t.Finish()
	slices.Sort(waits)
	negative, _ := slices.BinarySearch(waits, 0)
	return figures{p50: quantile(waits, 0.5), p99: quantile(waits, 0.99), early: float64(negative)}
}

// rerun kills a worker in the middle of a task, and measures how soon a second worker starts that task.
func rerun(t *rig.Trial) figures {
	victim, hanging := t.Producer, t.Spec
	hanging.Hang = true
	victim.Open(hanging)
	victim.Do(agent.Enqueue)
	victim.Do(agent.Work)
	victim.Do(agent.AwaitFirst)

	t.Worker.Open(t.Spec)
	t.Worker.Do(agent.Work)
	killed := time.Now()
	victim.Kill()
	started := time.UnixMicro(t.Worker.Do(agent.AwaitAll).Began)
	t.Worker.Finish(agent.Counts{Complete: 1})
	return figures{seconds: started.Sub(killed).Seconds()}
}

// idle counts the scripts and commands that a worker without tasks sends to Redis after its start-up.
func idle(t *rig.Trial) figures {
	t.Worker.Open(t.Spec)
	t.Worker.Do(agent.Work)
	t.Sleep(idleSettle)
	before := t.Server.Usage()
	t.Sleep(idleWindow)
	used := t.Server.Usage().Since(before)
	t.Worker.Finish(agent.Counts{})
	return figures{scripts: used.Scripts / idleWindow.Seconds(), commands: used.Commands / idleWindow.Seconds()}
}

// fleet counts the statements that replicas without tasks send to Postgres after their start-up.
func fleet(t *rig.Trial) figures {
	replicas := []*rig.Agent{t.Producer, t.Worker}
	for len(replicas) < fleetSize {
		replicas = append(replicas, t.StartAgent(t.Contender))
	}
	for _, replica := range replicas {
		replica.Open(t.Spec)
		replica.Do(agent.Work)
	}
	t.Sleep(idleSettle)
	count := t.Connect(t.Spec.Database).Statements(func() { t.Sleep(idleWindow) })
	for _, replica := range replicas {
		replica.Finish(agent.Counts{})
	}
	return figures{statements: count / idleWindow.Seconds()}
}

// quantile returns the q-quantile of sorted values, interpolating between the two nearest.
func quantile(sorted []float64, q float64) float64 {
	position := q * float64(len(sorted)-1)
	below := int(position)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (position-float64(below))*(sorted[above]-sorted[below])
}
