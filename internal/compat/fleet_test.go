package compat

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/content"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/store"
)

func TestTheReleasesWorkersAreToldOfTasksThatNoOtherWorkerIsIdleFor(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.new.start(dueq.WorkerConfig{Concurrency: 1})
	n.new.nextIs(n.new.enqueue(job("fills the slot")))

	notices := n.rdb.Subscribe(t.Context(), namespaceName+":wake")
	defer notices.Close()
	_, err := notices.Receive(t.Context())
	must(t, err)
	// The full worker may still be in an idle list, and so take the first notice in each partition.
	until(t, "a notice has gone to all", func() bool {
		n.new.do("Delete", n.new.enqueue(job("waits")))
		message, _ := notices.ReceiveTimeout(t.Context(), 50*time.Millisecond)
		return strings.Contains(fmt.Sprint(message), "route")
	})
	expect.Equal(t, "the problems that the release finds beside idle lists", len(ask[[]dueq.Problem](n.old, "Check")), 0)
}

func TestTheReleaseGoesOnWithAScheduleThatHasSkippedTicks(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	name := n.scheduleIn(0)
	n.new.do("SetSchedule", schedule{Name: name, Cron: everySecond, CatchUp: dueq.CatchUpNone, Tasks: []dueq.Task{job("tick")}})
	stored, err := n.store.Schedule(t.Context(), name)
	must(t, err)
	outage := time.Now().Add(-time.Hour).Truncate(time.Second)
	cursor, err := codec.Append(nil, struct{ Next time.Time }{outage}, content.LargestLimit)
	must(t, err)
	_, err = n.store.ChangeSchedules(t.Context(), []*store.ScheduleChange{{Of: &stored, State: cursor, Timer: outage}})
	must(t, err)

	expect.Equal(t, "whether ticks were skipped", ask[dueq.Report](n.new, "Compensate").Skipped > 0, true)
	until(t, "the release has fired a tick", func() bool { return ask[dueq.Report](n.old, "Compensate").Fired > 0 })
}
