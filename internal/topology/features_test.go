package topology_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

// These type names would break a key if a name were taken for a hash tag or a separator.
const (
	plain     = "{plain}:a"
	merged    = "merged:{}"
	updated   = "{updated"
	laned     = "}laned{:"
	dependent = "{a}{b}:dependent"
	ticked    = "tick:{ed}"
	limited   = "limited:{q}"
	managed   = "managed:{x}"
)

func TestEveryFeatureWorksWithoutPubSubMessages(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Real(t))
	proxy.DropMessages(true)
	open(t, proxy.URL(), dueq.Config{Partitions: 4}).useEveryFeature()
}

// useEveryFeature exercises each feature of a Queue once. It needs an empty namespace.
func (r *rig) useEveryFeature() {
	r.t.Helper()
	r.runEveryKindOfTask()
	r.manageTasks()
	r.runUnderQuotas()
	must(r.t, r.WithLock(r.ctx, "{lock}:a", func(context.Context) error {
		if err := r.TryWithLock(r.ctx, "{lock}:a", func(context.Context) error { return nil }); !errors.Is(err, dueq.ErrLocked) {
			return errors.Join(errors.New("a held lock was not refused"), err)
		}
		return nil
	}))
	_, err := r.Compensate(r.ctx)
	must(r.t, err)
	r.check()
}

func (r *rig) runEveryKindOfTask() {
	t := r.t
	plains := r.spread(40, dueq.Task{Type: plain})
	last := r.enqueue(dueq.Task{Type: dependent, ID: "{last}", DependsOn: dueq.Needs(plains...)})
	explanation, err := r.Explain(r.ctx, last)
	must(t, err)
	expect.Equal(t, "the dependant's state", explanation.Status.State, dueq.Blocked)
	// An edge between partitions travels as a message, which Enqueue may leave to Compensate.
	_, err = r.Compensate(r.ctx)
	must(t, err)
	var dependants []dueq.Ref
	for status, err := range r.Dependants(r.ctx, plains[0]) {
		must(t, err)
		dependants = append(dependants, status.Ref)
	}
	expect.Equal(t, "the dependants", fmt.Sprint(dependants), fmt.Sprint([]dueq.Ref{last}))

	merge := dueq.Task{Type: merged, Mode: dueq.MergeBy("{k}:1", time.Hour), Payload: 1}
	update := dueq.Task{Type: updated, Mode: dueq.Update("{k}:1"), Payload: 1}
	refs := []dueq.Ref{last, r.enqueue(merge), r.enqueue(update)}
	expect.Equal(t, "the task merged into", r.enqueue(merge), refs[1])
	expect.Equal(t, "the task updated", r.enqueue(update), refs[2])
	must(t, r.RunNow(r.ctx, refs[1]))
	var lane []string
	for i := range 5 {
		lane = append(lane, fmt.Sprintf("{%d}:", 9-i))
		refs = append(refs, r.enqueue(dueq.Task{Type: laned, ID: lane[i], Policy: policy.Queue()}))
	}
	lanes, err := r.Lanes(r.ctx)
	must(t, err)
	expect.Equal(t, "busy lanes", len(lanes), 1)
	must(t, r.SetSchedule(r.ctx, dueq.Schedule{Name: "{every}:second", Cron: "* * * * * *", Tasks: []dueq.Task{{Type: ticked}}}))

	var mu sync.Mutex
	ran := map[string][]string{}
	stop := r.work(func(ctx context.Context, a *dueq.Attempt) error {
		mu.Lock()
		if !slices.Contains(ran[a.Type], a.ShardKey+a.ID) {
			ran[a.Type] = append(ran[a.Type], a.ShardKey+a.ID)
		}
		if a.Type == dependent && len(ran[plain]) != len(plains) {
			t.Errorf("the dependant started after %d of %d dependencies", len(ran[plain]), len(plains))
		}
		mu.Unlock()
		return errors.Join(a.Checkpoint(ctx, 1), a.SetProgress(ctx, 1, 1), a.SetResult("done"))
	}, plain, merged, updated, laned, dependent, ticked)
	r.await(dueq.Complete, refs...)
	r.until("a tick has run and the worker is listed", func() bool {
		ticks, err := r.Count(r.ctx, dueq.Filter{Type: ticked, State: dueq.Complete})
		must(t, err)
		workers, err := r.Workers(r.ctx)
		must(t, err)
		return ticks > 0 && len(workers) == 1
	})
	must(t, stop())
	expect.Equal(t, "the lane's order", fmt.Sprint(ran[laned]), fmt.Sprint(lane))

	schedules, err := r.Schedules(r.ctx)
	must(t, err)
	expect.Equal(t, "schedules", len(schedules), 1)
	must(t, r.DeleteSchedule(r.ctx, schedules[0].Name))
	listed := 0
	for _, err := range r.List(r.ctx, dueq.Filter{Type: plain, State: dueq.Complete}) {
		must(t, err)
		listed++
	}
	expect.Equal(t, "listed tasks", listed, len(plains))
	stats, err := r.Stats(r.ctx)
	must(t, err)
	expect.Equal(t, "counted tasks", stats.Type(plain).Complete, len(plains))
	r.until("the activity is reported", func() bool {
		activity, err := r.Activity(r.ctx, time.Hour)
		must(t, err)
		return len(activity.Types[plain]) > 0
	})
}

func (r *rig) manageTasks() {
	t := r.t
	must(t, r.Pause(r.ctx, dueq.Scope{Type: managed}))
	must(t, r.Resume(r.ctx, dueq.Scope{Type: managed}))
	refs := r.spread(10, dueq.Task{Type: managed, Delay: time.Hour})
	must(t, r.Reschedule(r.ctx, refs[0], time.Now().Add(time.Minute)))
	must(t, r.MarkComplete(r.ctx, refs[0]))
	canceled, err := r.CancelMany(r.ctx, dueq.Filter{Type: managed, State: dueq.Waiting})
	must(t, err)
	expect.Equal(t, "canceled tasks", canceled, len(refs)-1)

	must(t, r.Rerun(r.ctx, refs[1], dueq.RerunOptions{}))
	w, err := dueq.NewWorker(r.Queue, dueq.WorkerConfig{})
	must(t, err)
	w.Handle(managed, succeed)
	status, err := w.Execute(r.ctx, refs[1])
	must(t, err)
	expect.Equal(t, "the executed task's state", status.State, dueq.Complete)

	deleted, err := r.DeleteMany(r.ctx, dueq.Filter{Type: managed, State: dueq.Canceled})
	must(t, err)
	expect.Equal(t, "deleted tasks", deleted, len(refs)-2)
}

func (r *rig) runUnderQuotas() {
	const group = "{tenant}:a"
	t := r.t
	must(t, r.SetQuota(r.ctx, dueq.Quota{Name: "{bank}", Types: []string{limited}, Starts: 4, Period: 10 * time.Millisecond}))
	must(t, r.SetQuota(r.ctx, dueq.Quota{Name: "{each}", EachGroup: true, Running: 1}))
	must(t, r.SetQuota(r.ctx, dueq.Quota{Name: "{each}", Group: group, Running: 3}))
	must(t, r.PauseGroup(r.ctx, group))
	refs := r.spread(8, dueq.Task{Type: limited, Group: group})
	stop := r.work(func(context.Context, *dueq.Attempt) error { return nil }, limited)
	must(t, r.ResumeGroup(r.ctx, group))
	r.await(dueq.Complete, refs...)
	must(t, stop())

	quotas, err := r.Quotas(r.ctx)
	must(t, err)
	expect.Equal(t, "quotas and overrides", len(quotas), 3)
	deleted, err := r.DeleteMany(r.ctx, dueq.Filter{Group: group})
	must(t, err)
	expect.Equal(t, "the group's tasks", deleted, len(refs))
	must(t, r.DeleteQuota(r.ctx, "{each}", ""))
	must(t, r.DeleteQuota(r.ctx, "{bank}", ""))
}
