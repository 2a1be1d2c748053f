package httpapi_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/httpapi"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/store"
)

const fullTask = `{"type": "a", "id": 7, "shard_key": "s/ &", "group": "acme", "payload": [1], "headers": {"h": "<v>"},
	"run_at": "2099-01-31T02:00:00Z", "timeout": "forever", "max_attempts": 3, "backoff": "fixed(5s)", "priority": -1,
	"retention": "1h", "failed_retention": "2h", "policy": "limit(3)", "executor": "gpu", "ignore_after": "5m",
	"depends_on": [{"type": "b", "id": "1", "any_outcome": true}], "on_failure": {"type": "c", "delay": "1m"}}`

// array returns an array of count tasks, whose IDs are their indexes.
func array(count int) string {
	tasks := make([]string, count)
	for i := range tasks {
		tasks[i] = fmt.Sprintf(`{"type":"a","id":%d}`, i)
	}
	return "[" + strings.Join(tasks, ",") + "]"
}

func TestOutcomes(t *testing.T) {
	each(t, httpapi.Config{}, func(r *rig) {
		r.register("\ufeff\n"+`{"type": "a", "id": "0"}`).is(http.StatusCreated).has("outcome", `"created"`).has("id", `"0"`)
		r.register(`{"type": "a", "id": "0"}`).is(http.StatusOK).has("outcome", `"duplicate"`)
		r.register(array(1)).is(http.StatusOK).has("0.outcome", `"duplicate"`)
		r.register(" "+array(2)).is(http.StatusCreated).has("0.outcome", `"duplicate"`).has("1.outcome", `"created"`)
		r.register(array(2)).is(http.StatusOK)
		expect.Equal(r.t, "the answer to no tasks", r.register("[]").is(http.StatusOK).text, "[]\n")

		for mode, outcome := range map[string]string{"merge(1h)": `"merged"`, `update("k")`: `"updated"`} {
			task := fmt.Sprintf(`{"type": "b", "mode": %q}`, mode)
			id := r.register(task).is(http.StatusCreated).at("id")
			r.register(task).is(http.StatusOK).has("outcome", outcome).has("id", id)
			r.get("/v1/task?type=b&id=" + strings.Trim(id, `"`)).is(http.StatusOK)
		}
		r.expectTasks(4)
	})
}

func TestEverySettingArrives(t *testing.T) {
	each(t, httpapi.Config{}, func(r *rig) {
		r.register(fullTask).is(http.StatusCreated)
		status := r.get("/v1/task?type=a&id=7&shard_key=s%2F+%26").is(http.StatusOK).has("state", `"blocked"`).has("due_at", `"2099-01-31T02:00:00Z"`)
		sent := answer{text: fullTask}
		for path := range strings.FieldsSeq(`shard_key group payload headers.h timeout max_attempts backoff priority retention
			failed_retention policy executor ignore_after depends_on.0.any_outcome on_failure.delay`) {
			status.has(path, sent.at(path))
		}
	})
}

func TestNumbersStayExact(t *testing.T) {
	const numbers = `[9007199254740993,-9223372036854775808,123456789012345678901234567890,19.90,0.1000000000000000055511151231257827,1e400]`
	each(t, httpapi.Config{}, func(r *rig) {
		r.register(`{"type": "a", "id": 9007199254740993, "payload": `+numbers+`}`).has("id", `"9007199254740993"`)
		r.attempt("a", "9007199254740993", func(_ context.Context, a *dueq.Attempt) error {
			var payload []json.Number
			return errors.Join(a.Decode(&payload), a.SetResult(payload))
		})
		r.get("/v1/task?type=a&id=9007199254740993").has("payload", numbers).has("result", numbers)

		r.post("/v1/task/resolve", `{"type": "event", "id": 1, "result": `+numbers+`}`)
		r.get("/v1/task?type=event&id=1").has("result", numbers)
	})
}

func TestABadTaskIsNamedAndNothingIsStored(t *testing.T) {
	r := quick(t, httpapi.Config{Prepare: func(*http.Request, *dueq.Task) error { return nil }})
	long := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	for _, c := range []struct {
		fields, field, detail string
		status                int
	}{
		// The decoder refuses these.
		{`"tiemout": "1s"`, "tiemout", "unknown field", 400},
		{`"type": "b"`, "type", "given twice", 400},
		{`"timeout": 30`, "timeout", "bare number", 400},
		{`"payload": {"k": 1, "k": 2}`, "payload", "given twice", 400},
		{`"run_at": "2027-01-31 02:00"`, "run_at", "no offset", 400},
		{`"policy": "limit(0)"`, "policy", "limit", 400},
		{`"mode": "marge"`, "mode", "marge", 400},
		{`"on_failure": {"type": "b", "delay": "soon"}`, "on_failure.delay", "no duration", 400},
		{`"depends_on": [{"type": "b", "id": 1}, {"type": "b", "id": 1.5}]`, "depends_on[1].id", "whole number", 400},
		{`"depends_on": [7]`, "depends_on[0]", "want an object", 400},
		// The library refuses these.
		{`"priority": 3`, "priority", "priority: 3 is not between", 400},
		{`"max_attempts": -1`, "max_attempts", "negative", 400},
		{`"id": "invalid Group: \n"`, "id", "control character", 400},
		{`"url": "ftp://example.com"`, "url", "http://", 400},
		{`"delay": "1s", "run_at": "now"`, "delay", "set too", 400},
		{`"on_failure": {}`, "on_failure.type", "empty", 400},
		{`"on_failure": {"type": "b", "on_failure": {"type": "c", "id": 1}}`, "on_failure.on_failure.id", "generated", 400},
		{`"depends_on": [{"type": "b", "id": 1}, {"type": "b"}]`, "depends_on[1].id", "empty", 400},
		{`"depends_on": [{"type": "b", "id": 1, "previous_tick": true}]`, "depends_on[0].previous_tick", "Schedule", 400},
		{`"id": "x", "depends_on": [{"type": "a", "id": "x"}]`, "depends_on[0]", "itself", 400},
		{`"shard_key": ` + long(513), "shard_key", "512 bytes", 413},
		{`"headers": {"h": ` + long(16<<10) + `}`, "headers", "too large", 413},
		{`"policy": "queue().per(\"` + strings.Repeat("x", 513) + `\")"`, "policy", "512 bytes", 413},
		{`"payload": ` + long(1<<20+1), "payload", "1048576 bytes", 413},
	} {
		task := `{"type": "a", ` + c.fields + `}`
		r.register(task).refuses(c.status, c.field, c.detail).has("index", "")
		r.register(`[{"type": "good"}, `+task+`]`).refuses(c.status, c.field, c.detail).has("index", "1")
	}
	r.register(`[{}]`).refuses(400, "type", "empty").has("index", "0")
	r.register(`[{"type": "a"}, null]`).refuses(400, "", "want an object").has("index", "1")
	r.register(`[{"type": "a", "id": 1, "depends_on": [{"type": "a", "id": 2}]}, {"type": "a", "id": 2, "depends_on": [{"type": "a", "id": 1}]}]`).
		refuses(400, "depends_on", "a cycle").has("index", "0")
	r.expectTasks(0)
}

func TestABodyMustBeOneJSONValue(t *testing.T) {
	r := quick(t, httpapi.Config{})
	for _, path := range []string{"/v1/tasks", "/v1/task/cancel", "/v1/task/resolve"} {
		for body, detail := range map[string]string{
			"": "not one JSON value", "type=a": "line 1, column 2", `[{"type": "a"}`: "unexpected end", `{"type": "a"} {"type": "b"}`: "not one JSON value",
			"{\"type\": \"\xff\"}": "not UTF-8", "null": "want an object", strings.Repeat("[", 20_000): "depth",
		} {
			r.post(path, body).refuses(http.StatusBadRequest, "", detail)
		}
	}
	r.expectTasks(0)
}

func TestConcurrentCallersShareRoundTrips(t *testing.T) {
	const callers = 50
	var prepared sync.WaitGroup
	prepared.Add(callers)
	t.Parallel()
	proxy := redistest.Real(t).Proxy(t)
	r := newRig(t, proxy.URL(), httpapi.Config{Prepare: func(*http.Request, *dueq.Task) error { prepared.Done(); return nil }})
	var calls atomic.Int64
	proxy.Watch(func(args []string) {
		if redistest.BeginsCall(args) && redistest.CallsScript("register")(args) {
			calls.Add(1)
			prepared.Wait()
		}
	})
	var answers []func() answer
	for i := range callers {
		answers = append(answers, r.begin(http.MethodPost, "/v1/tasks", strings.NewReader([]string{`{"type": "a"}`, `[{"type": "a"}]`}[i%2])))
	}
	for _, answer := range answers {
		answer().is(http.StatusCreated)
	}
	r.expectTasks(callers)
	if n := calls.Load(); n == 0 || n > callers/5 {
		t.Fatalf("%d callers made %d calls", callers, n)
	}
}

func TestReceiptsSayHowFarAnArrayCame(t *testing.T) {
	const count = 1500
	r, proxy := proxied(t)
	r.register(`{"type": "a", "id": "loads the script"}`)
	var calls atomic.Int64
	proxy.Answer(func(args []string) string {
		if redistest.CallsScript("register")(args) && calls.Add(1) > 1 {
			return "-OOM command not allowed when used memory > 'maxmemory'"
		}
		return ""
	})
	failed := r.register(array(count)).refuses(http.StatusServiceUnavailable, "", "try again").
		has("receipts.0.outcome", `"created"`).has("receipts.1499.outcome", `"unconfirmed"`)
	r.expectTasks(1 + strings.Count(failed.text, `"created"`))
	expect.Equal(t, "whether the log has the cause", r.log.has("maxmemory"), true)

	proxy.Answer(func([]string) string { return "" })
	r.register(array(count)).is(http.StatusCreated).has("0.outcome", `"duplicate"`).has("1499.outcome", `"created"`)
	r.expectTasks(1 + count)
}

func TestEveryRouteAsksForARetryInAnOutage(t *testing.T) {
	r, proxy := proxied(t)
	const task = `{"type": "a", "id": "1"}`
	proxy.Cut()
	for _, answer := range []func() answer{
		r.begin(http.MethodPost, "/v1/tasks", strings.NewReader(task)),
		r.begin(http.MethodPost, "/v1/tasks", strings.NewReader(array(2))),
		r.begin(http.MethodPost, "/v1/task/cancel", strings.NewReader(task)),
		r.begin(http.MethodPost, "/v1/task/resolve", strings.NewReader(task)),
		r.begin(http.MethodGet, "/v1/task?type=a&id=1", nil),
		r.begin(http.MethodGet, "/v1/task?type=a&id=1&wait=5m", nil),
	} {
		a := answer().refuses(http.StatusServiceUnavailable, "", "try again")
		a.require(!strings.Contains(a.text, proxy.Addr()), "no address of Redis")
	}
	proxy.Restore()
	// A refused call may still be on its way, so this is another task.
	r.register(`{"type": "a", "id": "after"}`).is(http.StatusCreated)
}

func TestAnIDWithHalfACharacterIsRefused(t *testing.T) {
	each(t, httpapi.Config{}, func(r *rig) {
		r.register(`{"type": "a", "id": "\ud800"}`).refuses(http.StatusBadRequest, "id", "surrogate")
		r.register(`{"type": "a", "id": "\ud83d\ude00 \uFFFD"}`).is(http.StatusCreated)
	})
}

func TestANamespaceThatIsBeingMovedAsksForARetry(t *testing.T) {
	each(t, httpapi.Config{}, func(r *rig) {
		const task = `{"type": "a", "id": "1"}`
		r.register(task)
		s, closed := bridge.Open(r.q).Store, store.Move{Stage: store.MoveClosed, ID: "1", To: "elsewhere"}
		ok(r.t, s.SetMove(r.ctx, store.Move{}, closed))

		r.register(`{"type": "a", "id": "2"}`).refuses(http.StatusServiceUnavailable, "", "being moved")
		r.register(array(2)).refuses(http.StatusServiceUnavailable, "", "being moved")
		r.post("/v1/task/resolve", `{"type": "b", "id": "1"}`).refuses(http.StatusServiceUnavailable, "", "being moved")
		r.post("/v1/task/cancel", task).refuses(http.StatusServiceUnavailable, "", "being moved")
		r.get("/v1/task?type=a&id=1&wait=1ms").is(http.StatusOK).has("state", `"waiting"`)
		r.expectTasks(1)

		ok(r.t, s.SetMove(r.ctx, closed, store.Move{Stage: store.MoveDecided, ID: "1", To: "elsewhere"}))
		r.get("/v1/task?type=a&id=1").refuses(http.StatusServiceUnavailable, "", "being moved")
		r.get("/v1/task?type=a&id=only-in-the-target").refuses(http.StatusServiceUnavailable, "", "being moved")
	})
}
