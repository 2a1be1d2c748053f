package httpapi_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/httpapi"
	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/redistest"
)

// beginWait registers a task, and returns once a request waits for its end.
func (r *rig) beginWait(proxy *redistest.Proxy) func() answer {
	r.register(`{"type": "a", "id": "1"}`)
	watching := async.NewSignal()
	proxy.Watch(func(args []string) {
		if redistest.CallsScript("watch")(args) {
			watching.Raise()
		}
	})
	answer := r.begin(http.MethodGet, "/v1/task?type=a&id=1&wait=5m", nil)
	<-watching
	return answer
}

func TestAWaitEndsWithItsTask(t *testing.T) {
	r, proxy := proxied(t)
	answer := r.beginWait(proxy)
	r.attempt("a", "1", func(_ context.Context, a *dueq.Attempt) error { return a.SetResult("done") })
	answer().is(http.StatusOK).has("state", `"complete"`).has("result", `"done"`)
}

func TestAWaitThatRunsOutGivesTheStatus(t *testing.T) {
	const short = 100 * time.Millisecond
	r := quick(t, httpapi.Config{}, func(s *http.Server) {
		s.ReadHeaderTimeout, s.ReadTimeout, s.WriteTimeout = time.Minute, 2*short, 2*short
		httpapi.SetPatience(s.Handler, time.Minute, 2*short)
	})
	_, err := r.q.Enqueue(r.ctx, dueq.Task{Type: "a", ID: "1"})
	ok(t, err)
	began := time.Now()
	r.get("/v1/task?type=a&id=1&wait=300ms").is(http.StatusOK).has("state", `"waiting"`).has("ended_at", "null").
		require(time.Since(began) >= 3*short, "a wait that outlasts the timeouts for reading and writing")
}

func TestAWaitEndsWhenItsServerShutsDown(t *testing.T) {
	r, proxy := proxied(t)
	answer := r.beginWait(proxy)
	ok(t, r.server.Config.Shutdown(r.ctx))
	answer().is(http.StatusOK).has("state", `"waiting"`)
}

func TestAWaitThatBeginsDuringAShutdownEndsAtOnce(t *testing.T) {
	arrived, shuttingDown := make(chan struct{}), make(chan struct{})
	r := quick(t, httpapi.Config{}, func(s *http.Server) {
		s.RegisterOnShutdown(func() { close(shuttingDown) })
		api := s.Handler
		s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("wait") {
				close(arrived)
				<-shuttingDown
			}
			api.ServeHTTP(w, r)
		})
	})
	r.register(`{"type": "a", "id": "1"}`)
	answer := r.begin(http.MethodGet, "/v1/task?type=a&id=1&wait=5m", nil)
	<-arrived
	ok(t, r.server.Config.Shutdown(r.ctx))
	answer().is(http.StatusOK).has("state", `"waiting"`)
}

func TestWaitsAreLimitedAndEndWithTheirClients(t *testing.T) {
	returned := make(chan struct{}, 4)
	r, proxy := proxied(t, func(s *http.Server) { httpapi.SetCapacity(s.Handler, 0, 1) }, onReturn(returned))
	leaving := *r
	ctx, leave := context.WithCancel(r.ctx)
	leaving.ctx = ctx
	leaving.beginWait(proxy)
	r.get("/v1/task?type=a&id=1&wait=1ms").refuses(http.StatusServiceUnavailable, "", "too many")
	leave()
	for range 3 {
		<-returned
	}
	r.get("/v1/task?type=a&id=1&wait=1ms").is(http.StatusOK)
}

func TestAQueryIsReadStrictly(t *testing.T) {
	each(t, httpapi.Config{}, func(r *rig) {
		r.register(`{"type": "a", "id": "1"}`)
		r.get("/v1/task?type=a&id=1&shard_key=&wait=").is(http.StatusOK)
		r.get("/v1/task?type=a&id=2").refuses(http.StatusNotFound, "", "not found")
		r.get("/v1/task?type=a&id=1&shard_key=s&wait=5m").refuses(http.StatusNotFound, "", "not found")
		for _, c := range []struct{ query, field, detail string }{
			{"id=1", "type", "empty"},
			{"type=a&wait=1s", "id", "empty"},
			{"type=a&id=%ff", "id", "UTF-8"},
			{"type=a&id=%", "", "malformed"},
			{"type=a&id=1&id=2", "id", "twice"},
			{"type=a&id=1&shardkey=s", "shardkey", "unknown"},
			{"type=a&id=1&wait=30", "wait", "no duration"},
			{"type=a&id=1&wait=-1s", "wait", "negative"},
			{"type=a&id=1&wait=5m1s", "wait", "the limit is 5m"},
		} {
			r.get("/v1/task?"+c.query).refuses(http.StatusBadRequest, c.field, c.detail)
		}
	})
}

func TestResolveReleasesTheTaskThatAwaitsIt(t *testing.T) {
	each(t, httpapi.Config{}, func(r *rig) {
		sale := func(ctx context.Context, a *dueq.Attempt) error {
			_, err := dueq.Step(ctx, a, "reserve", func(context.Context) (int, error) { return 42, nil })
			if err == nil {
				err = a.Await(ctx, "payment", time.Hour, dueq.Dependency{Type: "bank", ID: "1"})
			}
			if err == nil {
				err = dueq.Permanent(errors.New("declined"))
			}
			return err
		}
		r.register(`{"type": "sale", "id": "1", "on_failure": {"type": "release"}}`)
		r.attempt("sale", "1", sale)
		r.get("/v1/task?type=sale&id=1").has("steps.0.value", "42").has("steps.1.state", `"open"`).has("met.total", "1")

		r.post("/v1/task/resolve", `{"type": "bank", "id": "1", "result": "first"}`).is(http.StatusCreated).has("outcome", `"created"`)
		r.post("/v1/task/resolve", `{"type": "bank", "id": "1", "result": "second"}`).is(http.StatusOK).has("outcome", `"duplicate"`)
		r.get("/v1/task?type=bank&id=1").has("result", `"first"`)

		r.attempt("sale", "1", sale)
		followUp := r.get("/v1/task?type=sale&id=1&wait=1m").has("state", `"failed"`).has("failures.0.attempt", "1").at("follow_up.id")
		r.get("/v1/task?type=release&id="+strings.Trim(followUp, `"`)).has("follow_up_of.type", `"sale"`)

		r.post("/v1/task/resolve", `{"type": "bank", "id": "2"}`).is(http.StatusCreated)
		r.post("/v1/task/resolve", `{"type": "bank"}`).refuses(http.StatusBadRequest, "id", "empty")
		r.post("/v1/task/resolve", `{"type": "bank", "id": "3", "result": {"k": 1, "k": 2}}`).refuses(http.StatusBadRequest, "result", "twice")
		r.post("/v1/task/resolve", `{"type": "bank", "id": "3", "result": "`+strings.Repeat("x", 1<<20+1)+`"}`).
			refuses(http.StatusRequestEntityTooLarge, "result", "too large")
	})
}

func TestCancel(t *testing.T) {
	each(t, httpapi.Config{}, func(r *rig) {
		const task = `{"type": "a", "id": 1, "shard_key": "s"}`
		r.register(task)
		r.post("/v1/task/cancel", `{"type": "a", "id": 1}`).refuses(http.StatusNotFound, "", "not found")
		r.post("/v1/task/cancel", `{"type": "a", "id": 1, "result": 1}`).refuses(http.StatusBadRequest, "result", "unknown field")
		r.post("/v1/task/cancel", task).is(http.StatusOK).has("changed", "1")
		r.get("/v1/task?type=a&id=1&shard_key=s").has("state", `"canceled"`)
		r.post("/v1/task/cancel", task).refuses(http.StatusConflict, "", "it is canceled")
	})
}
