package suite

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/move"
	"github.com/dueq/dueq/internal/redistest"
)

// moveTo moves the rig's namespace, and returns a replica on the target. It calls atStep as each step begins.
func (r *rig) moveTo(server *redistest.Server, namespace string, partitions int, atStep func(move.Step)) *rig {
	r.t.Helper()
	var last move.Step
	m := must(move.Open(r.ctx, move.Config{
		Source: bridge.Open(r.queue).Store, To: move.Side{URL: server.URL(), Namespace: namespace},
		Partitions: partitions, Log: slog.New(slog.DiscardHandler),
		Progress: func(step move.Step, _, _ int) {
			if step != last {
				last = step
				atStep(step)
			}
		},
	}))
	defer m.Close()
	r.ok(errOf(m.Survey(r.ctx)))
	r.ok(m.Run(r.ctx))
	target := r.replica(server.URL(), dueq.Config{Namespace: namespace, MustExist: true})
	target.server = server
	r.t.Cleanup(target.check)
	return target
}

// leaveRegisteredRows leaves the rows of commitTraceless in the table, after their tasks have run.
func (r *rig) leaveRegisteredRows() {
	r.t.Helper()
	crashing, hook := r.intercepted("register_rows")
	r.commitTraceless()
	hook.set(func(send func() error) error {
		_ = send()
		return errCrashed
	})
	r.refuses(crashing.Flush(r.ctx), errCrashed)
	r.runs(upTo(4))
	r.wantCounts(4, 0)
}

func TestARowThatWasRegisteredBeforeAMoveHasNoSecondEffect(t *testing.T) {
	each(t, func(r *rig) {
		r.leaveRegisteredRows()
		r = r.moveTo(redistest.Mini(r.t), "dueq", 7, func(move.Step) {})
		r = r.moveTo(redistest.Mini(r.t), "renamed", 1, func(move.Step) {})
		r.exec("UPDATE dueq_outbox SET namespace = 'renamed' WHERE namespace = 'dueq'")
		r.wantCounts(4, 0)
		r.flush()
		r.wantCounts(0, 0)
	})
}

func TestRowsWaitOutAMoveBesideARunningRelay(t *testing.T) {
	each(t, func(r *rig) {
		committed := 0
		commitMore := func(step move.Step) {
			for range 5 {
				r.commit(dueq.Task{Type: "a", ShardKey: fmt.Sprint(committed), Payload: committed})
				committed++
			}
			if step == move.Copy {
				r.refuses(r.Flush(r.ctx), errs.ErrMoving, "being moved")
			}
		}
		// The old relay goes on beside the new one, as it does during a deploy.
		r.background(r.Run)
		commitMore("")
		r.untilRelayed()
		target := r.moveTo(redistest.Real(r.t), "dueq", 3, commitMore)
		expect.Equal(r.t, "whether rows wait", r.rows() > 0, true)
		target.flush()

		target.wantCounts(0, committed)
		expect.Equal(r.t, "the payloads that ran", fmt.Sprint(slices.Sorted(slices.Values(target.drain("a")))), upTo(committed))
	})
}
