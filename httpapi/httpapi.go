// Package httpapi lets programs in any language register, await, cancel and resolve tasks over HTTP.
//
// [New] returns a handler with these routes. To mount it under a prefix, use [http.StripPrefix].
//
//	POST /v1/tasks          registers one task or an array of them
//	GET  /v1/task           returns a task's status, and can wait for its end
//	POST /v1/task/cancel    cancels a task
//	POST /v1/task/resolve   stores an outside event for the tasks that await it
//	GET  /v1/openapi.json   describes all this
//
// Tasks have the JSON of the command's task files, and answers that of its --json. Errors are
// RFC 9457 problems. docs/http.md has examples and the limits.
package httpapi

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/operate"
	"github.com/dueq/dueq/internal/validate"
)

// Config configures the handler that New returns. It needs either Tokens or NoAuth.
type Config struct {
	// Tokens are the bearer tokens that callers may present. Give two while one is being replaced.
	// A token is printable ASCII without spaces.
	Tokens []string

	// NoAuth admits every caller, for an application that authenticates requests before they reach the handler.
	NoAuth bool

	// Types are the task types that callers may name, on every route and in on_failure and depends_on. If it
	// is empty, they may name any.
	Types []string

	// Prepare may change each task that a caller registers, for example to set its Policy or Group. It is called
	// concurrently, after Types has been checked and before anything is validated or stored. The task's Payload is
	// a json.RawMessage or nil, and its Headers are never nil. The request's body has been read.
	//
	// An error refuses the whole request, and the caller sees its text. The status is 400 if the error matches
	// [dueq.ErrInvalid], and otherwise 403.
	//
	// If Prepare is nil, a task with a URL is refused. Otherwise it must check the URL of the task, and of
	// each task in its chain of OnFailure.
	Prepare func(*http.Request, *dueq.Task) error
}

func (c Config) validate() error {
	switch {
	case c.NoAuth && len(c.Tokens) > 0:
		return errs.Invalid("NoAuth", "Tokens is set too")
	case !c.NoAuth && len(c.Tokens) == 0:
		return errs.Invalid("Tokens", "give at least one, or set NoAuth if the application authenticates requests")
	}
	for i, token := range c.Tokens {
		if err := operate.CheckToken(fmt.Sprintf("Tokens[%d]", i), token); err != nil {
			return err
		}
	}
	for i, taskType := range c.Types {
		if err := validate.RequiredName(fmt.Sprintf("Types[%d]", i), taskType); err != nil {
			return err
		}
	}
	return nil
}

// A handler is what New returns. A server's requests share it. The fields that change after the first
// request are those of the last group, and each of them guards itself.
type handler struct {
	queue    *dueq.Queue
	log      *slog.Logger
	tokens   []string // empty with NoAuth
	types    []string
	prepare  func(*http.Request, *dueq.Task) error
	defaults operate.Defaults
	limits   limits

	logLimiter async.LogLimiter
	// heldBytes counts what the requests under way have taken of limits.sharedBytes, and waits those that wait for a task.
	heldBytes, waits atomic.Int64
	// shutdowns maps each *http.Server to a context that ends when it shuts down.
	shutdowns sync.Map
}

// New returns the HTTP API of a queue. If cfg is invalid, the error matches [dueq.ErrInvalid].
//
// The handler sets its own deadlines for reading a body and for writing an answer, so a middleware's
// ResponseWriter should have the Unwrap method that [http.ResponseController] needs. Headers are read
// before any handler runs, so give the server a ReadHeaderTimeout and an IdleTimeout.
// [http.Server.Shutdown] ends the requests that wait for a task.
func New(q *dueq.Queue, cfg Config) (http.Handler, error) {
	err := cfg.validate()
	if q == nil {
		err = errs.Invalid("queue", "it is nil")
	}
	if err != nil {
		return nil, fmt.Errorf("httpapi: %w", err)
	}
	return &handler{
		queue: q, log: bridge.Open(q).Log, tokens: slices.Clone(cfg.Tokens),
		types: slices.Clone(cfg.Types), prepare: cfg.Prepare, limits: defaultLimits,
	}, nil
}

// UseDefaults makes the handler an operate.DefaultsUser.
func (h *handler) UseDefaults(defaults operate.Defaults) { h.defaults = defaults }

// An answer is a status, and the value whose JSON is the body.
type answer struct {
	status int
	body   any
}

// A route serves one path. The body that it gets is valid JSON if its method is POST.
type route struct {
	method string
	serve  func(h *handler, r *http.Request, body json.RawMessage) (answer, error)
}

var routes = map[string]route{
	"/v1/tasks":        {http.MethodPost, (*handler).register},
	"/v1/task":         {http.MethodGet, (*handler).status},
	"/v1/task/cancel":  {http.MethodPost, (*handler).cancel},
	"/v1/task/resolve": {http.MethodPost, (*handler).resolve},
	"/v1/openapi.json": {http.MethodGet, (*handler).describe},
}

//go:embed openapi.json
var description []byte

func (*handler) describe(*http.Request, json.RawMessage) (answer, error) {
	return answer{http.StatusOK, json.RawMessage(description)}, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A server reports its shutdown only if it was asked beforehand, so every request asks, not only one that waits.
	h.shutdownOf(r)
	t := h.beginTransfer(w, r)
	defer t.end()
	a, err := h.serve(t, r)
	if err != nil {
		a = h.problemOf(r, err).answer(w.Header())
	}
	t.write(a)
}

func (h *handler) serve(t *transfer, r *http.Request) (answer, error) {
	if err := h.admit(r); err != nil {
		return answer{}, err
	}
	// A prefix that was stripped with its slash leaves a path without one.
	route, found := routes["/"+strings.TrimPrefix(r.URL.Path, "/")]
	switch {
	case !found:
		return answer{}, newProblem(http.StatusNotFound, "there is no route %.80q; /v1/openapi.json lists the routes", r.URL.Path)
	case r.Method != route.method:
		t.header().Set("Allow", route.method)
		return answer{}, newProblem(http.StatusMethodNotAllowed, "this route takes only %s", route.method)
	}
	// Until a body has been read, even that of a GET, the server does not notice that its client has gone.
	body, err := t.read()
	if err == nil && route.method == http.MethodPost {
		body, err = asJSON(body)
	}
	if err != nil {
		return answer{}, err
	}
	return route.serve(h, r, body)
}
