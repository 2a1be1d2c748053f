package acceptance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

func (r *rig) listAll(f dueq.Filter) (all []*dueq.Status) {
	r.t.Helper()
	for s, err := range r.List(r.ctx, f) {
		r.ok(err)
		all = append(all, s)
	}
	return all
}

// listStepwise lists size tasks at a time, resuming from the cursor of the last task each time.
func (r *rig) listStepwise(f dueq.Filter, size int) (all []*dueq.Status) {
	r.t.Helper()
	for n := size; n == size; {
		n = 0
		for s, err := range r.List(r.ctx, f) {
			r.ok(err)
			all, f.Cursor = append(all, s), s.Cursor
			if n++; n == size {
				break
			}
		}
	}
	return all
}

func listedIDs(statuses []*dueq.Status) (ids []string) {
	for _, s := range statuses {
		ids = append(ids, s.ID)
	}
	return ids
}

// callsOnAFilter makes each call that takes a Filter, and returns the errors by name.
func callsOnAFilter(ctx context.Context, q *dueq.Queue, f dueq.Filter) map[string]error {
	var listErr error
	for _, err := range q.List(ctx, f) {
		listErr = errors.Join(listErr, err)
	}
	return map[string]error{
		"List":             listErr,
		"Count":            errOf(q.Count(ctx, f)),
		"RerunMany":        errOf(q.RerunMany(ctx, f, dueq.RerunOptions{})),
		"CancelMany":       errOf(q.CancelMany(ctx, f)),
		"DeleteMany":       errOf(q.DeleteMany(ctx, f)),
		"RunNowMany":       errOf(q.RunNowMany(ctx, f)),
		"RescheduleMany":   errOf(q.RescheduleMany(ctx, f, time.Now())),
		"MarkCompleteMany": errOf(q.MarkCompleteMany(ctx, f)),
	}
}

// nextMillisecond waits until the clock has moved on, so that times stored before and after the call differ.
func (r *rig) nextMillisecond() {
	then := time.Now()
	r.until("the clock moves on", func() bool { return time.Since(then) > 2*time.Millisecond })
}

func TestListGoesByTypeStateAndTimeUnderEveryFilter(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		ended := map[string]time.Time{}
		for _, c := range []struct {
			state dueq.State
			task  dueq.Task
		}{
			{dueq.Failed, dueq.Task{Type: "b", ID: "b-failed"}},
			{dueq.Complete, dueq.Task{Type: "a", ID: "done1", Retention: time.Hour}},
			{dueq.Canceled, dueq.Task{Type: "a", ID: "canceled"}},
			{dueq.Complete, dueq.Task{Type: "a", ID: "done2"}},
			{dueq.Failed, dueq.Task{Type: "a", ID: "failed"}},
			{dueq.Complete, dueq.Task{Type: "a", ID: "done3", Retention: dueq.Forever}},
			{dueq.Running, dueq.Task{Type: "a", ID: "running"}},
			{dueq.Waiting, dueq.Task{Type: "a", ID: "w3", Delay: 3 * time.Hour, Priority: 2}},
			{dueq.Waiting, dueq.Task{Type: "a", ID: "w1", Priority: -2}},
			{dueq.Waiting, dueq.Task{Type: "b", ID: "b-waiting"}},
		} {
			c.task.ShardKey = c.task.ID
			ended[c.task.ID] = r.get(r.taskIn(c.state, c.task)).EndedAt
			r.nextMillisecond()
		}
		retry := r.enqueue(dueq.Task{Type: "a", ID: "w2"})
		for _, text := range []string{"an earlier error", "100% [full]"} {
			err := dueq.RetryAfter(time.Hour, errors.New(text))
			r.is(errOf(r.executeWith(retry, returning(err))), err)
		}

		for _, c := range []struct {
			filter dueq.Filter
			want   string
		}{
			{dueq.Filter{}, "w1 w2 w3 running done3 done2 done1 failed canceled b-waiting b-failed"},
			{dueq.Filter{Type: "b"}, "b-waiting b-failed"},
			{dueq.Filter{Type: "absent"}, ""},
			{dueq.Filter{State: dueq.Failed}, "failed b-failed"},
			{dueq.Filter{State: dueq.Running}, "running"},
			{dueq.Filter{State: dueq.Ignored}, ""},
			{dueq.Filter{Type: "a", State: dueq.Waiting}, "w1 w2 w3"},
			{dueq.Filter{IDPrefix: "done"}, "done3 done2 done1"},
			{dueq.Filter{IDPrefix: "d*"}, ""},
			{dueq.Filter{ErrorContains: "purpose"}, "failed b-failed"},
			{dueq.Filter{ErrorContains: "% [f"}, "w2"},
			{dueq.Filter{ErrorContains: "earlier"}, ""},
			{dueq.Filter{EndedAfter: ended["done2"]}, "done3 failed"},
			{dueq.Filter{EndedAfter: ended["done2"].Add(-time.Microsecond)}, "done3 done2 failed"},
			{dueq.Filter{EndedBefore: ended["done2"]}, "done1 canceled b-failed"},
			{dueq.Filter{EndedBefore: ended["done2"].Add(time.Microsecond)}, "done2 done1 canceled b-failed"},
			{dueq.Filter{EndedAfter: ended["done1"], EndedBefore: ended["done3"]}, "done2 failed canceled"},
			{dueq.Filter{EndedAfter: ended["done3"], EndedBefore: ended["done1"]}, ""},
			{dueq.Filter{EndedBefore: time.Now().Add(24 * time.Hour), State: dueq.Waiting}, ""},
			{dueq.Filter{Type: "a", State: dueq.Failed, IDPrefix: "f", ErrorContains: "on", EndedAfter: ended["done1"]}, "failed"},
		} {
			what, want := fmt.Sprintf("%+v", c.filter), strings.Fields(c.want)
			wantList(r.t, what, listedIDs(r.listAll(c.filter)), want...)
			wantList(r.t, "stepwise "+what, listedIDs(r.listStepwise(c.filter, 1)), want...)
			expect.Equal(r.t, "count of "+what, r.count(c.filter), len(want))
		}
		all := r.listAll(dueq.Filter{})
		for i, s := range all {
			r.unchanged(s)
			expect.Equal(r.t, "count after "+s.ID, r.count(dueq.Filter{Cursor: s.Cursor}), len(all)-i-1)
		}
	})
}

func TestCursorsCrossEqualTimesAndPartitions(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		n, step := 90, 23
		if r.server.Real() {
			n, step = 1500, 331
		}
		at, tasks := time.Now().Add(time.Hour), make([]dueq.Task, n)
		for i := range tasks {
			tasks[i] = dueq.Task{Type: "job", ShardKey: strconv.Itoa(i % 16), RunAt: at, Priority: i % 2}
			if i%3 == 0 {
				tasks[i].ID = strconv.Itoa(i)
			}
		}
		r.ok(errOf(r.EnqueueMany(r.ctx, tasks)))
		for range 2 {
			ids := listedIDs(r.listAll(dueq.Filter{}))
			wantList(r.t, "stepwise", listedIDs(r.listStepwise(dueq.Filter{}, step)), ids...)
			expect.Equal(r.t, "listed", len(ids), n)
			slices.Sort(ids)
			expect.Equal(r.t, "distinct", len(slices.Compact(ids)), n)
			r.ok(errOf(r.CancelMany(r.ctx, dueq.Filter{})))
		}
	})
}

func TestACursorOutlivesItsTask(t *testing.T) {
	each(t, func(r *rig) {
		refs := r.enqueueN(4, dueq.Task{Type: "job"})
		r.ok(errOf(r.CancelMany(r.ctx, dueq.Filter{})))
		for range 2 {
			all := r.listAll(dueq.Filter{})
			r.ok(r.Delete(r.ctx, all[1].Ref))
			wantList(r.t, "the rest", listedIDs(r.listAll(dueq.Filter{Cursor: all[1].Cursor})), listedIDs(all[2:])...)
			r.ok(errOf(r.RerunMany(r.ctx, dueq.Filter{}, dueq.RerunOptions{})))
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), len(refs)-2)
	})
}

func TestListShowsEveryLargeTaskWhole(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 2}, func(r *rig) {
		const n = 7
		for i := range n {
			r.enqueue(dueq.Task{Type: "job", ID: strconv.Itoa(i), ShardKey: strconv.Itoa(i), Payload: strings.Repeat(strconv.Itoa(i), 1<<20)})
		}
		listed := r.listAll(dueq.Filter{})
		expect.Equal(r.t, "tasks", len(listed), n)
		for _, s := range listed {
			var payload string
			r.ok(s.DecodePayload(&payload))
			expect.Equal(r.t, "payload", strings.Count(payload, s.ID), 1<<20)
		}
	})
}

func TestABadFilterIsRefusedByName(t *testing.T) {
	each(t, func(r *rig) {
		before := r.get(r.enqueue(dueq.Task{Type: "job"}))
		for field, f := range map[string]dueq.Filter{
			"Type":        {Type: "a\n"},
			"State":       {State: 99},
			"IDPrefix":    {IDPrefix: "\x00"},
			"EndedAfter":  {EndedAfter: time.Unix(1<<40, 0)},
			"EndedBefore": {EndedBefore: time.Unix(1<<40, 0)},
			"Cursor":      {Cursor: "page2"},
		} {
			for _, err := range callsOnAFilter(r.ctx, r.Queue, f) {
				r.refuses(err, dueq.ErrInvalid, field)
			}
		}
		r.unchanged(before)
	})
}
