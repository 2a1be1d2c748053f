package acceptance

import (
	"slices"
	"strings"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

func (r *rig) explained(ref dueq.Ref) *dueq.Explanation {
	r.t.Helper()
	r.ok(errOf(r.Compensate(r.ctx)))
	e, err := r.Explain(r.ctx, ref)
	r.ok(err)
	expect.Equal(r.t, "the task explained", e.Status.Ref, ref)
	return e
}

func TestExplainFollowsChainsToEachRootOnce(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		absent, sibling := withID(upstream, "absent"), withID(midstream, "sibling")
		done := r.taskIn(dueq.Complete, needing(withID(upstream, "done")))
		r.taskIn(dueq.Failed, needing(upstream))
		r.enqueueAll(needing(midstream, upstream, done), needing(sibling, upstream), needing(downstream, midstream, sibling, absent))

		e := r.explained(downstream)
		expect.Equal(r.t, "roots", len(e.Roots), 2)
		slices.SortFunc(e.Roots, func(a, b dueq.Root) int { return strings.Compare(a.ID, b.ID) })
		failed, missing := e.Roots[0], e.Roots[1]
		expect.Equal(r.t, "the failed root", failed.Ref, upstream)
		expect.Equal(r.t, "its state", failed.Status.State, dueq.Failed)
		if !slices.Equal(failed.Path, []dueq.Ref{downstream, sibling}) {
			wantList(r.t, "its path", failed.Path, downstream, midstream)
		}
		expect.Equal(r.t, "the missing root", missing.Ref, absent)
		expect.Equal(r.t, "its status", missing.Status, nil)
		wantList(r.t, "its path", missing.Path, downstream)
		wantWords(r.t, e.String(), "is blocked", errOnPurpose.Error(), "is not registered", "waits for it")
		expect.Equal(r.t, "lines", strings.Count(e.String(), "\n"), 2)

		expect.Equal(r.t, "roots of a task that is not blocked", len(r.explained(upstream).Roots), 0)
		r.is(errOf(r.Explain(r.ctx, absent)), dueq.ErrNotFound)
		r.is(errOf(r.Explain(r.ctx, dueq.Ref{})), dueq.ErrInvalid)
	})
}

func TestTheReasonNamesTheFailedOneOfManyDependencies(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		targets := r.enqueueN(30, dueq.Task{Type: upstream.Type})
		r.enqueue(needing(downstream, targets...))
		r.blocked(downstream, upstream.Type, "which is waiting", "29 more")
		wantWords(r.t, r.listAll(dueq.Filter{State: dueq.Blocked})[0].Reason, upstream.Type, "29 more")
		r.ok(r.Delete(r.ctx, targets[10]))
		r.blocked(downstream, targets[10].ID, "which is not registered")
		r.ok(r.attemptFails(targets[20], dueq.Permanent(errOnPurpose)))
		r.blocked(downstream, targets[20].ID, "which is failed")
	})
}

func TestACycleAcrossCallsIsExplainedAndReported(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		outsider := r.enqueue(needing(withID(downstream, "outsider"), upstream))
		r.enqueue(needing(upstream, downstream))
		r.enqueue(needing(midstream, upstream))
		r.enqueue(needing(downstream, midstream))

		e := r.explained(outsider)
		expect.Equal(r.t, "roots", len(e.Roots), 1)
		expect.Equal(r.t, "root", e.Roots[0].Ref, upstream)
		expect.Equal(r.t, "cycle", e.Roots[0].Cycle, true)
		wantList(r.t, "path", e.Roots[0].Path, outsider, upstream, downstream, midstream)
		wantWords(r.t, e.String(), "closes a cycle")

		problems, err := r.Check(r.ctx)
		r.ok(err)
		expect.Equal(r.t, "problems", len(problems), 1)
		expect.Equal(r.t, "kind", problems[0].Kind, "cycle")
		wantWords(r.t, problems[0].Detail, upstream.Type, midstream.Type, downstream.Type)

		r.ok(r.MarkComplete(r.ctx, upstream))
		r.released(midstream)
		r.leavesNothing()
	})
}

func TestACycleThroughAMetDependencyIsNotReported(t *testing.T) {
	eachPartitioning(t, func(r *rig) {
		r.enqueue(ifExists(needing(upstream, downstream, midstream)))
		r.blocked(upstream, midstream.Type)
		r.enqueue(needing(downstream, upstream))
		e := r.explained(downstream)
		expect.Equal(r.t, "roots", len(e.Roots), 1)
		expect.Equal(r.t, "root", e.Roots[0].Ref, midstream)
		r.check()
	})
}
