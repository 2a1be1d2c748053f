package acceptance

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

// interrupting returns a context that is canceled once a bulk operation has changed a task.
func (r *rig) interrupting() context.Context {
	ctx, stop := context.WithCancel(r.ctx)
	r.t.Cleanup(stop)
	return dueq.WithBulkReport(ctx, func(changed int) {
		if changed > 0 {
			stop()
		}
	})
}

func TestAFilterForWaitingTasksTakesTheDependantsThatItWouldRelease(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"CancelMany", "DeleteMany"} {
		t.Run(name, func(t *testing.T) {
			eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
				// The chain begins at the only Waiting task, and runs in reverse order of registration.
				chain := make([]dueq.Task, 5)
				for i := range chain {
					chain[i] = dueq.Task{Type: "job", ID: "x" + strconv.Itoa(i), ShardKey: strconv.Itoa(i)}
				}
				for i := range 4 {
					chain[i].DependsOn = onAnyEnd(chain[i+1])
				}
				chain[4].Delay = time.Hour
				chain[0].DependsOn = append(chain[0].DependsOn, onAnyEnd(chain[4])...)
				strict := dueq.Task{Type: "job", ID: "x strict", DependsOn: dueq.Needs(refOf(chain[4]))}
				partly := dueq.Task{Type: "job", ID: "x partly", DependsOn: append(onAnyEnd(chain[4]), onAnyEnd(strict)...)}
				unmatched := dueq.Task{Type: downstream.Type, ID: downstream.ID, DependsOn: onAnyEnd(chain[0])}
				r.enqueueAll(append(chain, strict, partly, unmatched)...)

				f := dueq.Filter{State: dueq.Waiting, IDPrefix: "x"}
				first, err := bulkEndOperations[name](r.Queue, r.interrupting(), f)
				r.is(err, context.Canceled)
				rest, err := bulkEndOperations[name](r.Queue, r.forbiddingStarts("job"), f)
				r.ok(err)
				expect.Equal(r.t, "changed", first+rest, len(chain))
				expect.Equal(r.t, "left Waiting", r.count(f), 0)
				r.blocked(refOf(strict))
				r.blocked(refOf(partly))
				r.wantState(downstream, dueq.Waiting, dueq.CauseDue)
			})
		})
	}
}

func TestAnInterruptedBulkOperationReleasesDependantsIfNoBlockedTaskMatches(t *testing.T) {
	eachBulkEnd(t, dueq.Config{}, func(r *rig, end bulkOperation) {
		target := needing(upstream)
		r.enqueueAll(target, dueq.Task{Type: downstream.Type, ID: downstream.ID, DependsOn: onAnyEnd(target)})
		r.is(errOf(end(r.interrupting(), dueq.Filter{Type: upstream.Type})), context.Canceled)
		r.wantState(downstream, dueq.Waiting, dueq.CauseDue)
	})
}

func TestARepeatedBulkOperationReleasesWhatTheInterruptedOneCouldNot(t *testing.T) {
	eachBulkEnd(t, dueq.Config{Partitions: 4}, func(r *rig, end bulkOperation) {
		target := needing(upstream, midstream)
		r.enqueueAll(target, dueq.Task{Type: downstream.Type, ID: downstream.ID, DependsOn: onAnyEnd(target)})
		r.nextMillisecond()
		for i := range 8 {
			r.enqueue(dueq.Task{Type: upstream.Type, ShardKey: strconv.Itoa(i), Policy: policy.Queue(), DependsOn: onAnyEnd(target)})
		}
		f := dueq.Filter{Type: upstream.Type}
		first, err := end(r.interrupting(), f)
		r.is(err, context.Canceled)
		r.blocked(downstream)
		rest, err := end(r.forbiddingStarts(upstream.Type), f)
		r.ok(err)
		expect.Equal(r.t, "changed", first+rest, 9)
		r.wantState(downstream, dueq.Waiting, dueq.CauseDue)
	})
}
