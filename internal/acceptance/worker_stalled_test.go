package acceptance

import (
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

func TestAWorkerReportsThatAbandonedHandlersHaveStalledIt(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 2}, func(r *rig) {
		var log logBuffer
		replica := r.replica(r.server.URL(), dueq.Config{Logger: log.logger()})
		h, started := r.parking()
		w := replica.worker(dueq.WorkerConfig{Concurrency: 1, Lease: time.Second}, h, "job")
		w.Handle("other", succeed)
		expect.Equal(r.t, "stalled before Run", w.Stalled(), false)
		stop := replica.run(w)
		wantWorker := func(abandoned int, stalled bool) {
			r.t.Helper()
			r.until("Workers has the abandoned handlers", func() bool {
				workers := r.workerList()
				return len(workers) == 1 && workers[0].Abandoned == abandoned && workers[0].Stalled == stalled
			})
			expect.Equal(r.t, "Stalled", w.Stalled(), stalled)
		}

		r.enqueueN(2, dueq.Task{Type: "job", Timeout: time.Millisecond, MaxAttempts: 1})
		first, second := receive(r.t, started), receive(r.t, started)
		wantWorker(2, true)
		other := r.enqueue(dueq.Task{Type: "other"})
		expect.Equal(r.t, "filled slots", r.workerList()[0].Running, 0)
		r.until("the stall is logged", func() bool { return strings.Contains(log.String(), "stopped claiming") })
		expect.Equal(r.t, "attempts at the other task", r.get(other).Attempts, 0)

		first.finish <- nil
		r.await(other, dueq.Complete)
		wantWorker(1, false)
		r.ok(stop())
		second.finish <- nil
		for _, line := range []string{"stopped claiming", "claims again"} {
			expect.Equal(r.t, "log lines with "+line, strings.Count(log.String(), line), 1)
		}
	})
}
