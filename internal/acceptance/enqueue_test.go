package acceptance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

func nestedPayload(depth int) (v any) {
	for range depth {
		v = []any{v}
	}
	return v
}

func TestEnqueueKeepsEverySetting(t *testing.T) {
	each(t, func(r *rig) {
		task := dueq.Task{
			Type: "job", ID: "1", ShardKey: "eu", Payload: map[string]int{"n": 7}, Headers: map[string]string{"a": "b\n", "empty": ""},
			RunAt: time.Now().Add(time.Hour).Truncate(time.Millisecond), Timeout: time.Minute, MaxAttempts: 3,
			Backoff: policy.Steps(time.Second, time.Minute), Priority: -2, Retention: 90 * time.Minute,
		}
		receipt, err := r.Enqueue(r.ctx, task)
		r.ok(err)
		expect.Equal(r.t, "receipt", receipt, dueq.Receipt{Ref: dueq.Ref{Type: "job", ID: "1", ShardKey: "eu"}, Outcome: dueq.Created})

		s := r.get(receipt.Ref)
		expect.Equal(r.t, "due", s.Due.UTC(), task.RunAt.UTC())
		expect.Equal(r.t, "cause", s.Cause, dueq.CauseScheduled)
		expect.Equal(r.t, "started or ended", s.StartedAt.IsZero() && s.EndedAt.IsZero(), true)
		payload, err := s.PayloadJSON()
		r.ok(err)
		expect.Equal(r.t, "payload", string(payload), `{"n":7}`)
		task.Payload, task.RunAt = nil, time.Time{}
		expect.Equal(r.t, "settings", fmt.Sprintf("%+v", s.Task), fmt.Sprintf("%+v", task))
	})
}

func TestEnqueueFillsInTheDefaults(t *testing.T) {
	each(t, func(r *rig) {
		first, second := r.enqueue(dueq.Task{Type: "job"}), r.enqueue(dueq.Task{Type: "job"})
		if first.ID == "" || first.ID == second.ID {
			r.t.Fatalf("generated the IDs %q and %q", first.ID, second.ID)
		}
		s := r.get(first)
		expect.Equal(r.t, "timeout", s.Task.Timeout, 30*time.Minute)
		expect.Equal(r.t, "max attempts", s.Task.MaxAttempts, 20)
		expect.Equal(r.t, "backoff", s.Task.Backoff.String(), policy.Exponential(time.Second, time.Hour).String())
		expect.Equal(r.t, "cause", s.Cause, dueq.CauseDue)
	})
}

func TestBadTasksAreRefusedAndWriteNothing(t *testing.T) {
	cycle := map[string]any{}
	cycle["self"] = cycle
	cases := []struct {
		task  dueq.Task
		want  error
		field string
	}{
		{dueq.Task{}, dueq.ErrInvalid, "Type"},
		{dueq.Task{Type: strings.Repeat("t", 129)}, dueq.ErrTooLarge, "Type"},
		{dueq.Task{Type: strings.Repeat("é", 65)}, dueq.ErrTooLarge, "Type"},
		{dueq.Task{Type: "a\x1fb"}, dueq.ErrInvalid, "Type"},
		{dueq.Task{Type: "a\xff"}, dueq.ErrInvalid, "Type"},
		{dueq.Task{Type: "t", ID: strings.Repeat("i", 513)}, dueq.ErrTooLarge, "ID"},
		{dueq.Task{Type: "t", ID: "a\x00"}, dueq.ErrInvalid, "ID"},
		{dueq.Task{Type: "t", ID: "a\u0085"}, dueq.ErrInvalid, "ID"},
		{dueq.Task{Type: "t", ShardKey: strings.Repeat("k", 1<<20)}, dueq.ErrTooLarge, "ShardKey"},
		{dueq.Task{Type: "t", ShardKey: "a\r\n"}, dueq.ErrInvalid, "ShardKey"},
		{dueq.Task{Type: "t", Payload: make([]byte, 1<<20+1)}, dueq.ErrTooLarge, "Payload"},
		{dueq.Task{Type: "t", Payload: []string{strings.Repeat("p", 1<<20)}}, dueq.ErrTooLarge, "Payload"},
		{dueq.Task{Type: "t", Payload: nestedPayload(101)}, dueq.ErrInvalid, "Payload"},
		{dueq.Task{Type: "t", Payload: cycle}, dueq.ErrInvalid, "Payload"},
		{dueq.Task{Type: "t", Payload: make(chan int)}, dueq.ErrInvalid, "Payload"},
		{dueq.Task{Type: "t", Headers: map[string]string{"h": strings.Repeat("v", 16<<10)}}, dueq.ErrTooLarge, "Headers"},
		{dueq.Task{Type: "t", Headers: map[string]string{"": "v"}}, dueq.ErrInvalid, "Headers"},
		{dueq.Task{Type: "t", RunAt: time.Now(), Delay: time.Second}, dueq.ErrInvalid, "Delay"},
		{dueq.Task{Type: "t", RunAt: time.Unix(1<<40, 0)}, dueq.ErrInvalid, "RunAt"},
		{dueq.Task{Type: "t", Delay: -1}, dueq.ErrInvalid, "Delay"},
		{dueq.Task{Type: "t", Timeout: -time.Second}, dueq.ErrInvalid, "Timeout"},
		{dueq.Task{Type: "t", Timeout: dueq.Discard}, dueq.ErrInvalid, "Timeout"},
		{dueq.Task{Type: "t", MaxAttempts: -1}, dueq.ErrInvalid, "MaxAttempts"},
		{dueq.Task{Type: "t", Backoff: policy.Exponential(time.Hour, time.Second)}, dueq.ErrInvalid, "Backoff"},
		{dueq.Task{Type: "t", Priority: 3}, dueq.ErrInvalid, "Priority"},
		{dueq.Task{Type: "t", Priority: -3}, dueq.ErrInvalid, "Priority"},
		{dueq.Task{Type: "t", Retention: -time.Hour}, dueq.ErrInvalid, "Retention"},
	}
	each(t, func(r *rig) {
		before := r.keyNames()
		for _, c := range cases {
			receipt, err := r.Enqueue(r.ctx, c.task)
			r.refuses(err, c.want, c.field)
			expect.Equal(r.t, "outcome", receipt.Outcome, 0)
			expect.Equal(r.t, "the message about "+c.field+" is short", len(err.Error()) < 1000, true)

			receipts, err := r.EnqueueMany(r.ctx, []dueq.Task{{Type: "good"}, c.task})
			r.refuses(err, c.want, c.field, "tasks[1]")
			wantList(r.t, "receipts", receipts, dueq.Receipt{}, dueq.Receipt{})
		}
		wantList(r.t, "keys", r.keyNames(), before...)
	})
}

func TestTasksAtTheLimitsRun(t *testing.T) {
	each(t, func(r *rig) {
		taskType, payload := strings.Repeat("t", 128), bytes.Repeat([]byte{0, 0x1f, 0x1e, 0xff}, 1<<18)
		headers := map[string]string{"h": strings.Repeat("v", 16<<10-1)}
		large := r.enqueue(dueq.Task{
			Type: taskType, ID: strings.Repeat("i", 512), ShardKey: strings.Repeat("k", 512), Payload: payload, Headers: headers,
			Timeout: dueq.Forever, Retention: dueq.Forever - 1, MaxAttempts: 1<<31 - 1, Priority: 2,
		})
		deep := r.enqueue(dueq.Task{Type: taskType, Payload: nestedPayload(100)})
		r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
			if a.Ref == deep {
				return a.Decode(new(any))
			}
			var got []byte
			if err := a.Decode(&got); err != nil || !bytes.Equal(got, payload) || !maps.Equal(a.Headers, headers) {
				return dueq.Permanent(errors.Join(errors.New("the content has changed"), err))
			}
			return nil
		}, taskType)
		r.await(large, dueq.Complete)
		r.await(deep, dueq.Complete)
	})
}

func TestMaxValueBytesMovesTheLimit(t *testing.T) {
	eachWith(t, dueq.Config{MaxValueBytes: 3 << 20}, func(r *rig) {
		r.is(errOf(r.Enqueue(r.ctx, dueq.Task{Type: "job", Payload: make([]byte, 3<<20+1)})), dueq.ErrTooLarge)
		ref := r.enqueue(dueq.Task{Type: "job", Payload: make([]byte, 3<<20)})

		strict := r.replica(r.server.URL(), dueq.Config{MaxValueBytes: 10})
		r.is(errOf(strict.Enqueue(r.ctx, dueq.Task{Type: "job", Payload: "eleven long"})), dueq.ErrTooLarge)
		strict.work(dueq.WorkerConfig{}, succeed, "job")
		var payload []byte
		r.ok(strict.await(ref, dueq.Complete).DecodePayload(&payload))
		expect.Equal(r.t, "payload length", len(payload), 3<<20)
	})
}

func TestOddNamesNeverCollide(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 2}, func(r *rig) {
		names := []string{"a", "A", "a:", ":a", "a:a", "{a}", "}{", "a a", " ", "a/a", "*", "[a]", "%3A", ":", `"\`, "1", "01", "1e0", "é", "e\u0301", "a,a", "a|a"}
		var tasks []dueq.Task
		for _, name := range names {
			tasks = append(tasks,
				dueq.Task{Type: name, ID: "id"}, dueq.Task{Type: name, ID: "a:id"},
				dueq.Task{Type: "a", ID: name}, dueq.Task{Type: "a", ID: "id", ShardKey: name})
		}
		for i := range tasks {
			tasks[i].Payload = i
		}
		receipts, err := r.EnqueueMany(r.ctx, tasks)
		r.ok(err)
		r.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error { return a.SetResult(a.Ref) }, names...)

		perType := map[string]int{}
		for i, receipt := range receipts {
			expect.Equal(r.t, fmt.Sprintf("outcome of %q", receipt.Ref), receipt.Outcome, dueq.Created)
			var (
				payload int
				seen    dueq.Ref
			)
			s := r.await(receipt.Ref, dueq.Complete)
			r.ok(errors.Join(s.DecodePayload(&payload), s.DecodeResult(&seen)))
			expect.Equal(r.t, "payload", payload, i)
			expect.Equal(r.t, "the handler's ref", seen, receipt.Ref)
			perType[receipt.Type]++
		}
		for name, n := range perType {
			expect.Equal(r.t, "tasks of "+name, len(r.listStepwise(dueq.Filter{Type: name}, 5)), n)
		}
	})
}

func TestADuplicateInAnyStateChangesNothing(t *testing.T) {
	each(t, func(r *rig) {
		for _, state := range reachableStates {
			ref := r.taskIn(state, dueq.Task{Type: "job", Payload: "first", ID: state.String()})
			before := r.get(ref)
			receipt, err := r.Enqueue(r.ctx, dueq.Task{Type: "job", ID: ref.ID, Payload: "second", Priority: 2})
			r.refuses(err, dueq.ErrDuplicate, "job", ref.ID)
			expect.Equal(r.t, "receipt", receipt, dueq.Receipt{Ref: ref, Outcome: dueq.Duplicate})
			r.unchanged(before)
		}
	})
}

func TestOneOfManyConcurrentRegistrationsWins(t *testing.T) {
	each(t, func(r *rig) {
		replicas := []*rig{r, r.replica(r.server.URL(), dueq.Config{})}
		var (
			wg      sync.WaitGroup
			winners [20]atomic.Int64
		)
		for caller := range int64(16) {
			wg.Go(func() {
				for id := range winners {
					_, err := replicas[caller%2].Enqueue(r.ctx, dueq.Task{Type: "job", ID: strconv.Itoa(id), Payload: caller + 1})
					if err == nil && winners[id].Swap(caller+1) != 0 || err != nil && !errors.Is(err, dueq.ErrDuplicate) {
						r.t.Errorf("task %d has a winner, or will have, yet got error %v", id, err)
					}
				}
			})
		}
		wg.Wait()
		for id := range winners {
			var payload int64
			r.ok(r.get(dueq.Ref{Type: "job", ID: strconv.Itoa(id)}).DecodePayload(&payload))
			expect.Equal(r.t, "payload", payload, winners[id].Load())
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), len(winners))
	})
}

// A registrationGate holds each registration call on its way to Redis until the test lets it pass.
type registrationGate struct {
	arrived chan []string
	pass    chan struct{}
}

// behindGate returns a replica whose registrations go through a registrationGate.
func (r *rig) behindGate(cfg dueq.Config) (*rig, *registrationGate) {
	proxy := r.server.Proxy(r.t)
	replica := r.replica(proxy.URL(), cfg)
	r.loadScript("register")
	s := &registrationGate{arrived: make(chan []string, 1000), pass: make(chan struct{})}
	isRegister := redistest.CallsScript("register")
	proxy.Watch(func(args []string) {
		if isRegister(args) {
			s.arrived <- args
			select {
			case <-s.pass:
			case <-r.t.Context().Done():
			}
		}
	})
	return replica, s
}

func TestConcurrentRegistrationsShareRoundTrips(t *testing.T) {
	each(t, func(r *rig) {
		const callers = 200
		var prepared atomic.Int32
		replica, gate := r.behindGate(dueq.Config{Prepare: func(context.Context, *dueq.Task) { prepared.Add(1) }})
		errs := make(chan error, callers)
		for range callers {
			go func() { errs <- errOf(replica.Enqueue(r.ctx, dueq.Task{Type: "job"})) }()
		}
		r.until("all have called", func() bool { return prepared.Load() == callers })
		close(gate.pass)
		for range callers {
			r.ok(receive(r.t, errs))
		}
		if calls := len(gate.arrived); calls > callers/4 {
			r.t.Errorf("%d registrations took %d calls", callers, calls)
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{Type: "job"}), callers)

		before := len(gate.arrived)
		replica.enqueue(dueq.Task{Type: "job"})
		expect.Equal(r.t, "calls for a lone registration", len(gate.arrived)-before, 1)
	})
}

func TestOneCallersCanceledContextAffectsNoOther(t *testing.T) {
	eachWith(t, onePartition, func(r *rig) {
		const pairs = 10
		var prepared atomic.Int32
		replica, gate := r.behindGate(dueq.Config{Prepare: func(context.Context, *dueq.Task) { prepared.Add(1) }})
		left, stayed := make(chan error, pairs), make(chan error, pairs)
		call := func(ctx context.Context, taskType string, errs chan<- error) {
			errs <- errOf(replica.Enqueue(ctx, dueq.Task{Type: taskType}))
		}

		first, cancelFirst := context.WithCancel(r.ctx)
		defer cancelFirst()
		go call(first, "left", left)
		receive(r.t, gate.arrived)
		others, cancelOthers := context.WithCancel(r.ctx)
		defer cancelOthers()
		for range pairs {
			go call(others, "left", left)
			go call(r.ctx, "stayed", stayed)
		}
		r.until("all have called", func() bool { return prepared.Load() == 1+2*pairs })

		// The first caller gives up on a call of its own. The others then give up on a call that they
		// share with callers who stay.
		cancelFirst()
		r.is(receive(r.t, left), context.Canceled)
		receive(r.t, gate.arrived)
		cancelOthers()
		for range pairs {
			r.is(receive(r.t, left), context.Canceled)
		}
		close(gate.pass)
		for range pairs {
			r.ok(receive(r.t, stayed))
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{Type: "stayed"}), pairs)
	})
}

func TestEnqueueManyKeepsOrderAndReportsDuplicates(t *testing.T) {
	each(t, func(r *rig) {
		receipts, err := r.EnqueueMany(r.ctx, nil)
		r.ok(err)
		expect.Equal(r.t, "receipts for no tasks", len(receipts), 0)

		r.enqueue(dueq.Task{Type: "job", ID: "old", Payload: -1})
		var tasks []dueq.Task
		for i, id := range []string{"z", "old", "a", "z", "m"} {
			tasks = append(tasks, dueq.Task{Type: "job", ID: id, Payload: i})
		}
		receipts, err = r.EnqueueMany(r.ctx, tasks)
		r.ok(err)
		for i, want := range []dueq.Outcome{dueq.Created, dueq.Duplicate, dueq.Created, dueq.Duplicate, dueq.Created} {
			expect.Equal(r.t, "receipt", receipts[i], dueq.Receipt{Ref: dueq.Ref{Type: "job", ID: tasks[i].ID}, Outcome: want})
		}
		var payload int
		r.ok(r.get(receipts[3].Ref).DecodePayload(&payload))
		expect.Equal(r.t, "payload of the ID given twice", payload, 0)
		wantList(r.t, "order", r.startOrder(4, "job"), "old", "z", "a", "m")
	})
}

func TestEnqueueManyKeepsEachTypesOrderAmongOthers(t *testing.T) {
	each(t, func(r *rig) {
		var tasks []dueq.Task
		for _, id := range []string{"z", "a", "z", "m"} {
			tasks = append(tasks, dueq.Task{Type: "second", ID: id}, dueq.Task{Type: "first", ID: id + id})
		}
		receipts, err := r.EnqueueMany(r.ctx, tasks)
		r.ok(err)
		for i, task := range tasks {
			expect.Equal(r.t, "Ref", receipts[i].Ref, dueq.Ref{Type: task.Type, ID: task.ID})
			expect.Equal(r.t, "whether it is a duplicate", receipts[i].Outcome == dueq.Duplicate, i == 4 || i == 5)
		}
		wantList(r.t, "order", r.startOrder(3, "first"), "zz", "aa", "mm")
		wantList(r.t, "order", r.startOrder(3, "second"), "z", "a", "m")
	})
}

func TestEnqueueManyTakesAnyNumber(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{})
	tasks := slices.Repeat([]dueq.Task{{Type: "job"}}, 12_000)
	for i := range 8 {
		tasks[i*100].Payload = make([]byte, 1<<20)
	}
	receipts, err := r.EnqueueMany(r.ctx, tasks)
	r.ok(err)
	listed := r.listAll(dueq.Filter{})
	expect.Equal(t, "tasks", len(listed), len(tasks))
	for i, s := range listed {
		expect.Equal(t, "receipt", receipts[i], dueq.Receipt{Ref: s.Ref, Outcome: dueq.Created})
	}
}

func TestAfterAnErrorTheReceiptsSayWhatIsConfirmed(t *testing.T) {
	each(t, func(r *rig) {
		replica, gate := r.behindGate(dueq.Config{})
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		go func() {
			<-gate.arrived
			gate.pass <- struct{}{}
			<-gate.arrived
			cancel()
		}()
		tasks := slices.Repeat([]dueq.Task{{Type: "job", Payload: make([]byte, 1<<20)}}, 6)
		receipts, err := replica.EnqueueMany(ctx, tasks)
		r.is(err, context.Canceled)
		confirmed := slices.IndexFunc(receipts, func(receipt dueq.Receipt) bool { return receipt.Outcome == 0 })
		expect.Equal(r.t, "some are confirmed", confirmed > 0, true)
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{Type: "job"}), confirmed)
		for i, receipt := range receipts {
			expect.Equal(r.t, "created", receipt.Outcome == dueq.Created, i < confirmed)
			expect.Equal(r.t, "stored", errOf(r.Get(r.ctx, receipt.Ref)) == nil, i < confirmed)
		}
	})
}

func TestPrepareChangesACopyBeforeValidation(t *testing.T) {
	type traceKey struct{}
	prepare := func(ctx context.Context, task *dueq.Task) {
		task.Headers["trace"], _ = ctx.Value(traceKey{}).(string)
		if task.Type == "urgent" {
			task.Priority = 9
		}
	}
	eachWith(t, dueq.Config{Prepare: prepare}, func(r *rig) {
		ctx, mine := context.WithValue(r.ctx, traceKey{}, "abc"), map[string]string{"mine": "1"}
		one, err := r.Enqueue(ctx, dueq.Task{Type: "job"})
		r.ok(err)
		many, err := r.EnqueueMany(ctx, []dueq.Task{{Type: "job", Headers: mine}})
		r.ok(err)
		expect.Equal(r.t, "headers", fmt.Sprint(r.get(one.Ref).Task.Headers), "map[trace:abc]")
		expect.Equal(r.t, "headers", fmt.Sprint(r.get(many[0].Ref).Task.Headers), "map[mine:1 trace:abc]")
		expect.Equal(r.t, "the caller's headers", fmt.Sprint(mine), "map[mine:1]")
		r.refuses(errOf(r.Enqueue(ctx, dueq.Task{Type: "urgent"})), dueq.ErrInvalid, "Priority")
	})
}

func TestEnqueueManyStoresEachPayloadAsItsOwnPrepareLeftIt(t *testing.T) {
	eachWith(t, dueq.Config{Prepare: func(_ context.Context, task *dueq.Task) {
		task.Payload.(map[string]string)["id"] = task.ID
	}}, func(r *rig) {
		shared := map[string]string{}
		receipts, err := r.EnqueueMany(r.ctx, []dueq.Task{{Type: "job", ID: "1", Payload: shared}, {Type: "job", ID: "2", Payload: shared}})
		r.ok(err)
		for _, receipt := range receipts {
			var stored map[string]string
			r.ok(r.get(receipt.Ref).DecodePayload(&stored))
			expect.Equal(r.t, "the ID in the payload", stored["id"], receipt.ID)
		}
	})
}
