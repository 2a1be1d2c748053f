package fleet

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/content"
	"github.com/dueq/dueq/internal/store"
)

const (
	scheduleDelay = 5 * time.Millisecond
	lostLease     = 2 * time.Second
)

func (s study) burst(ctx context.Context) error {
	count := s.scaled(10_000)
	defer fmt.Fprintf(s.out, "\n%s schedules with CatchUpNone, %v from Redis. A lease runs out 0.1 s after their tick.\n", table.Count(count), scheduleDelay)
	titles := []string{"Seconds until all have fired", "Ticks skipped", "Redis CPU for each, with its task, µs", "Seconds to recover the lease"}
	return s.eachSize(ctx, titles, func(r *rig.Run, workers int) []string {
		server := r.StartServer()
		n := newNamespace(r, server.URL(), 1)
		n.url = server.StartProxy(scheduleDelay)
		n.startWorkers(workers, defaultSlots, succeed, "report")
		tick := time.Now().Add(10 * time.Second).UTC().Truncate(time.Second)
		n.setSchedules(count, dueq.Schedule{Cron: tick.Format("5 4 15 2 1 ? 2006"), CatchUp: dueq.CatchUpNone})

		r.Sleep(time.Until(tick.Add(100*time.Millisecond - lostLease)))
		recovery := n.loseLease()
		r.Sleep(time.Until(tick))
		before := server.Usage()
		n.until(func() bool { return n.count(dueq.Filter{Type: "report"}) >= count })
		fired := time.Since(tick)
		n.until(func() bool { return n.count(dueq.Filter{Type: "report", State: dueq.Complete}) >= count })
		cpu := float64(server.Usage().Since(before).CPU.Microseconds()) / float64(count)
		return []string{seconds(fired), table.Count(n.skippedTicks()), table.Figure(cpu), seconds(recovery())}
	})
}

func (s study) catchUp(ctx context.Context) error {
	const behind, watched = 7 * time.Hour, 10 * time.Second
	count := s.scaled(100)
	defer fmt.Fprintf(s.out, "\n%d schedules that tick every second with CatchUpAll, and one that is not behind, for %v and %v from Redis.\n",
		count, watched, scheduleDelay)
	titles := []string{"Ticks a second", "The neighbour's latest tick, seconds late", "Seconds to recover a lease"}
	return s.eachSize(ctx, titles, func(r *rig.Run, workers int) []string {
		server := r.StartServer()
		n := newNamespace(r, server.URL(), 1)
		n.setSchedules(count, dueq.Schedule{Cron: "@every 1s", CatchUp: dueq.CatchUpAll})
		n.rewindSchedules(behind)
		n.url = server.StartProxy(scheduleDelay)
		n.startWorkers(workers, defaultSlots, succeed, "other")
		r.Check(n.queue.SetSchedule(ctx, dueq.Schedule{Name: "neighbour", Cron: "@every 1s", Tasks: []dueq.Task{{Type: "neighbour"}}}))

		before, began := n.count(dueq.Filter{Type: "report"}), time.Now()
		recovery := n.loseLease()
		r.Sleep(watched)
		rate := float64(n.count(dueq.Filter{Type: "report"})-before) / time.Since(began).Seconds()
		var latest time.Duration
		if ticks := n.count(dueq.Filter{Type: "neighbour"}); ticks < int(watched.Seconds())-2 {
			r.Check(fmt.Errorf("the neighbour has ticked only %d times", ticks))
		}
		for task, err := range n.queue.List(ctx, dueq.Filter{Type: "neighbour"}) {
			r.Check(err)
			latest = max(latest, task.CreatedAt.Sub(task.Due))
		}
		return []string{table.Figure(rate), seconds(latest), seconds(recovery())}
	})
}

// setSchedules stores copies of a schedule, each with a task of the type "report".
func (n *namespace) setSchedules(count int, s dueq.Schedule) {
	s.Tasks = []dueq.Task{{Type: "report", Payload: make([]byte, rig.PayloadBytes)}}
	errs := make([]error, count)
	async.Each(count, 8, func(i int) {
		named := s
		named.Name = "customer-" + strconv.Itoa(i)
		errs[i] = n.queue.SetSchedule(n.Context(), named)
	})
	n.Check(errors.Join(errs...))
}

// rewindSchedules leaves all schedules as an outage would. Redis's clock cannot be set, so it writes their cursors.
func (n *namespace) rewindSchedules(outage time.Duration) {
	s := bridge.Open(n.queue).Store
	all, err := s.Schedules(n.Context())
	n.Check(err)
	next := time.Now().Add(-outage).Truncate(time.Second)
	cursor, err := codec.Append(nil, struct{ Next time.Time }{next}, content.LargestLimit)
	n.Check(err)
	for i := range all {
		_, err := s.ChangeSchedules(n.Context(), []*store.ScheduleChange{{Of: &all[i], State: cursor, Timer: next}})
		n.Check(err)
	}
}

func (n *namespace) skippedTicks() (skipped int) {
	statuses, err := n.queue.Schedules(n.Context())
	n.Check(err)
	for _, s := range statuses {
		skipped += s.Skipped
	}
	return skipped
}

// loseLease starts a task in a Queue that is closed at once. The function that it returns
// waits for the task to be recovered, and says how long after the lease's end that was.
func (n *namespace) loseLease() (recovery func() time.Duration) {
	receipt, err := n.queue.Enqueue(n.Context(), dueq.Task{Type: "lost", MaxAttempts: 1})
	n.Check(err)
	doomed := n.open(dueq.Config{})
	w := n.newWorker(doomed, dueq.WorkerConfig{Lease: lostLease}, func(context.Context, *dueq.Attempt) error { return doomed.Close() }, "lost")
	if _, err := w.Execute(n.Context(), receipt.Ref); !errors.Is(err, dueq.ErrClosed) {
		n.Check(fmt.Errorf("an attempt in a closed Queue has ended with the error %v", err)) //nolint:errorlint // It may be nil.
	}
	return func() time.Duration {
		status, err := n.queue.Wait(n.Context(), receipt.Ref)
		n.Check(err)
		return status.EndedAt.Sub(status.StartedAt) - lostLease
	}
}
