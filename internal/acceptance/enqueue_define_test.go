package acceptance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

type parcel struct {
	Customer string `json:"customer"`
	Grams    uint8  `json:"grams,omitempty"`
	Note     string `json:"-"`
}

func TestADefinitionGivesProducerAndWorkerOnePayloadType(t *testing.T) {
	ship := dueq.Define[parcel](dueq.Task{Type: "ship", ShardKey: "eu", MaxAttempts: 3, Timeout: time.Minute})
	each(t, func(r *rig) {
		expect.Equal(r.t, "ref", r.enqueue(ship.Task("1", parcel{"ada", 200, "private"})), ship.Ref("1"))
		got := make(chan parcel, 1)
		w := r.worker(dueq.WorkerConfig{}, nil)
		ship.Handle(w, func(_ context.Context, _ *dueq.Attempt, p parcel) error {
			got <- p
			return nil
		})
		r.run(w)
		expect.Equal(r.t, "payload", receive(r.t, got), parcel{Customer: "ada", Grams: 200})

		s := r.await(ship.Ref("1"), dueq.Complete)
		expect.Equal(r.t, "max attempts", s.Task.MaxAttempts, 3)
		expect.Equal(r.t, "timeout", s.Task.Timeout, time.Minute)
		payload, err := s.PayloadJSON()
		r.ok(err)
		expect.Equal(r.t, "payload as JSON", string(payload), `{"customer":"ada","grams":200}`)
		expect.Equal(r.t, "has a generated ID", r.enqueue(ship.Task("", parcel{})).ID != "", true)
	})
}

func TestShapesApplyInOrderAndLeaveTheDefaultsAlone(t *testing.T) {
	t.Parallel()
	ship := dueq.Define(dueq.Task{Type: "ship", Headers: map[string]string{"team": "post"}},
		func(p parcel, task *dueq.Task) { task.ShardKey = p.Customer },
		func(_ parcel, task *dueq.Task) { task.Headers[task.ShardKey] = task.ID },
	)
	first, second := ship.Task("1", parcel{Customer: "ada"}), ship.Task("2", parcel{Customer: "bob"})
	expect.Equal(t, "shard key", first.ShardKey, "ada")
	expect.Equal(t, "first headers", fmt.Sprint(first.Headers), "map[ada:1 team:post]")
	expect.Equal(t, "second headers", fmt.Sprint(second.Headers), "map[bob:2 team:post]")
	expect.Equal(t, "ref", ship.Ref("1"), dueq.Ref{Type: "ship", ID: "1"})
}

func TestAPayloadThatDoesNotDecodeFailsPermanently(t *testing.T) {
	ship := dueq.Define[parcel](dueq.Task{Type: "ship"})
	each(t, func(r *rig) {
		w := r.worker(dueq.WorkerConfig{}, nil)
		ship.Handle(w, func(context.Context, *dueq.Attempt, parcel) error { return nil })
		r.run(w)
		for _, payload := range []any{"text", map[string]int{"grams": 256}, map[string]int{"grams": -1}, map[string]float64{"grams": 1.5}} {
			s := r.await(r.enqueue(dueq.Task{Type: "ship", Payload: payload}), dueq.Failed)
			expect.Equal(r.t, "cause and attempts", fmt.Sprint(s.Cause, " ", s.Attempts), "permanent 1")
			wantWords(r.t, s.Reason, "payload")
		}
	})
}

func TestShapesAndPrepareShareNoDependenciesBetweenTasks(t *testing.T) {
	// The slice has spare capacity, so that even an append would be shared if the slice were not copied.
	needs := append(make([]dueq.Dependency, 0, 4), dueq.Dependency{Type: "extract"})
	load := dueq.Define(dueq.Task{Type: "load", DependsOn: needs}, func(day string, task *dueq.Task) {
		task.DependsOn[0].ID = day
		task.DependsOn = append(task.DependsOn, dueq.Dependency{Type: "rates", ID: day})
	})
	needs[0].Type = "changed afterwards"
	prepare := func(_ context.Context, task *dueq.Task) { task.DependsOn[0].ShardKey += task.ID }
	eachWith(t, dueq.Config{Prepare: prepare}, func(r *rig) {
		tasks := []dueq.Task{load.Task("1", "monday"), load.Task("2", "tuesday"), {}}
		tasks[2] = tasks[0]
		tasks[2].ID = "3"
		r.ok(errOf(r.EnqueueMany(r.ctx, tasks)))
		for id, day := range map[string]string{"1": "monday", "2": "tuesday", "3": "monday"} {
			wantList(r.t, "the dependencies of "+id, r.get(load.Ref(id)).Task.DependsOn,
				dueq.Dependency{Type: "extract", ID: day, ShardKey: id}, dueq.Dependency{Type: "rates", ID: day})
		}
		expect.Equal(r.t, "the caller's dependency", tasks[0].DependsOn[0], dueq.Dependency{Type: "extract", ID: "monday"})
	})
}
