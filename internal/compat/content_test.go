package compat

import (
	"encoding/json"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

// varied has a value in every field of replica.Payload.
var varied = payload{
	Text: "naïve <\"text\">\n\x00", Int: math.MinInt64, Uint: math.MaxUint64, Float: 0.1, Flag: true,
	Bytes: []byte{0, 0x1f, 0xff}, Time: new(time.Date(2024, 2, 29, 1, 2, 3, 4, time.UTC)), Span: time.Minute,
	Counts: map[string]int32{"a": 1, "b": -200, "c": 70000},
	Items:  []payload{{Int: 1}, {Items: []payload{{Float: 2}}}},
}

func TestValuesReachTheOtherVersion(t *testing.T) {
	eachWay(t, func(t *testing.T, n *namespace, a, b *process) {
		headers := map[string]string{"Trace": "a-b", "Empty": ""}
		b.start(dueq.WorkerConfig{})
		for i, value := range []payload{{}, varied, large} {
			ref := a.enqueue(n.taskIn(i, strconv.Itoa(i)), carrying(value), func(t *dueq.Task) { t.Headers = headers })
			running := b.nextIs(ref)
			expectSame(t, "the payload", running.Payloads, []payload{value})
			expectSame(t, "the headers", running.Headers, headers)
			running.end(outcome{Result: &value})
			expectSame(t, "the result", a.await(ref, dueq.Complete, "").Result, &value)
		}
	})
}

func TestSettingsReachTheOtherVersion(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *namespace, a, b *process) {
		task := dueq.Task{
			Type: "täsk:{1}", ID: "id *", ShardKey: "shard", Headers: map[string]string{"A": "b"},
			Timeout: time.Minute, MaxAttempts: 7, Backoff: policy.Steps(time.Second, time.Minute), Priority: -1,
			Retention: time.Hour, Policy: policy.Limit(3).Rate(5, time.Minute).Per("key"), Executor: "gpu",
			IgnoreAfter: time.Hour, DependsOn: []dueq.Dependency{{Type: "other", ID: "1", IfExists: true, AnyOutcome: true}},
		}
		expectSame(t, "the task", b.get(a.enqueue(task, later)).Task, task)
		b.send("Enqueue", task).failsWith(dueq.ErrDuplicate)
	})
}

func TestExecutorsAndURLsRouteTasks(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *namespace, a, b *process) {
		const url = "https://billing.example/charge"
		special := a.enqueue(job("special"), func(t *dueq.Task) { t.Executor = "gpu" })
		hook := a.enqueue(dueq.Task{Type: "hook", URL: url, Payload: varied})
		b.send("ExecuteNext").failsWith(dueq.ErrNotFound)
		b.send("Execute", special).failsWith(dueq.ErrInvalid)

		b.start(dueq.WorkerConfig{Executor: "gpu"})
		b.nextIs(special).end(success)
		a.await(special, dueq.Complete, "")
		b.do("Stop")

		b.do("NewWorker", replica.WorkerConfig{URLs: true})
		b.do("Start")
		running := b.nextIs(hook)
		expect.Equal(t, "the URL", running.URL, url)
		expectSame[any](t, "the body", json.RawMessage(running.JSON), varied)
		running.end(success)
		a.await(hook, dueq.Complete, "")
	})
}
