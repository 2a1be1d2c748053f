package trigger_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
	"github.com/dueq/dueq/trigger"
)

func TestPostsTheSignedPayloadWithItsHeaders(t *testing.T) {
	each(t, func(r *rig) {
		library, err := webhooks.NewWebhook(secret)
		ok(r.t, err)
		var req *http.Request
		var body []byte
		status := r.call(dueq.Task{
			URL: "/orders?page=2", Payload: map[string]int64{"n": math.MaxInt64},
			Headers: map[string]string{"authorization": "Bearer token"},
		}, func(_ http.ResponseWriter, received *http.Request) {
			req = received
			body, err = trigger.Verify(req, secret)
		})
		expect.Equal(r.t, "state", status.State, dueq.Complete)
		expect.Equal(r.t, "Verify", err, nil)
		expect.Equal(r.t, "the library's Verify", library.Verify(body, req.Header), nil)
		expect.Equal(r.t, "request", req.Method+" "+req.RequestURI, "POST /orders?page=2")
		expect.Equal(r.t, "body", string(body), `{"n":9223372036854775807}`)
		expect.Equal(r.t, "Content-Type", req.Header.Get("Content-Type"), "application/json")
		expect.Equal(r.t, "Authorization", req.Header.Get("Authorization"), "Bearer token")
	})
}

func TestSendsTheKeyButNoSignatureWithoutASecret(t *testing.T) {
	each(t, func(r *rig) {
		var header http.Header
		origin := r.serve(func(_ http.ResponseWriter, req *http.Request) { header = req.Header })
		status := r.attempt(trigger.Config{Allow: []string{origin}}, dueq.Task{URL: origin})
		expect.Equal(r.t, "state", status.State, dueq.Complete)
		expect.Equal(r.t, "has a key", header.Get("Idempotency-Key") != "", true)
		expect.Equal(r.t, "signature", header.Get("Webhook-Signature"), "")
	})
}

func TestSendsCollectedPayloadsAsAnArray(t *testing.T) {
	each(t, func(r *rig) {
		origin := r.serve(func(w http.ResponseWriter, req *http.Request) { _, _ = io.Copy(w, req.Body) })
		task := dueq.Task{URL: origin, Mode: dueq.MergeBy("key", time.Hour), Payload: "a"}
		r.enqueue(task)
		task.Payload = "b"
		echo, err := r.attempt(trigger.Config{Allow: []string{origin}}, task).ResultJSON()
		ok(r.t, err)
		expect.Equal(r.t, "body", string(echo), `["a","b"]`)
	})
}

func TestCallsOverTLSWithTheGivenClient(t *testing.T) {
	each(t, func(r *rig) {
		server := httptest.NewTLSServer(respond(http.StatusOK, ""))
		defer server.Close()
		status := r.attempt(trigger.Config{Allow: []string{server.URL}, Client: server.Client()}, dueq.Task{URL: server.URL})
		expect.Equal(r.t, "state", status.State, dueq.Complete)
	})
}

func TestRetryAfterALateAnswerCarriesTheSameKey(t *testing.T) {
	each(t, func(r *rig) {
		const tasks = 12
		var mu sync.Mutex
		keys := map[string][]string{} // by payload
		origin := r.serve(func(_ http.ResponseWriter, req *http.Request) {
			body, err := trigger.Verify(req, secret)
			if err != nil {
				return
			}
			mu.Lock()
			keys[string(body)] = append(keys[string(body)], req.Header.Get("Idempotency-Key"))
			first := len(keys[string(body)]) == 1
			mu.Unlock()
			if first {
				<-req.Context().Done()
			}
		})
		for range 3 {
			r.run(r.worker(trigger.Config{Allow: []string{origin}, Secret: secret}))
		}
		var refs []dueq.Ref
		for i := range tasks {
			refs = append(refs, r.enqueue(dueq.Task{
				URL: origin, Payload: i, Timeout: 500 * time.Millisecond, Backoff: policy.Fixed(10 * time.Millisecond),
			}))
		}
		for _, ref := range refs {
			status, err := r.Wait(r.ctx, ref)
			ok(r.t, err)
			if status.State != dueq.Complete || status.Attempts < 2 {
				r.t.Fatalf("%v after %d attempts, want complete after a retry", status.State, status.Attempts)
			}
			mentions(r.t, status.Failures[0].Error, dueq.ErrTimeout.Error())
		}

		mu.Lock()
		defer mu.Unlock()
		distinct := map[string]bool{}
		for payload, sent := range keys {
			distinct[sent[0]] = true
			expect.Equal(r.t, "called again for "+payload, len(sent) > 1, true)
			for _, key := range sent {
				expect.Equal(r.t, "key for "+payload, key, sent[0])
			}
		}
		expect.Equal(r.t, "distinct keys", len(distinct), tasks)
	})
}

func TestFollowsNoRedirectAndLeavesTheClientAlone(t *testing.T) {
	each(t, func(r *rig) {
		var followed atomic.Int32
		target := r.serve(func(http.ResponseWriter, *http.Request) { followed.Add(1) })
		own := &http.Client{}
		for _, client := range []*http.Client{nil, own} {
			for _, code := range []int{301, 302, 303, 307, 308} {
				for _, location := range []string{target + "/?token=private", target + "/%zz?token=private"} {
					origin := r.serve(func(w http.ResponseWriter, _ *http.Request) {
						w.Header().Set("Location", location)
						respond(code, location)(w, nil)
					})
					status := r.attempt(trigger.Config{Allow: []string{origin, target}, Client: client}, dueq.Task{URL: origin})
					expect.Equal(r.t, "cause", status.Cause, dueq.CausePermanent)
					mentions(r.t, status.Reason, "redirects are not followed")
					omits(r.t, status.Reason, "private")
				}
			}
		}
		expect.Equal(r.t, "redirects followed", followed.Load(), 0)
		expect.Equal(r.t, "client unchanged", own.CheckRedirect == nil && own.Transport == nil, true)
	})
}

func TestNetworkErrorsAreRetried(t *testing.T) {
	each(t, func(r *rig) {
		status := r.call(dueq.Task{URL: "/private?token=private"}, func(http.ResponseWriter, *http.Request) {
			panic(http.ErrAbortHandler)
		})
		expect.Equal(r.t, "retried", status.State, dueq.Waiting)
		mentions(r.t, status.Failures[0].Error, "trigger: call http://127.0.0.1:")
		omits(r.t, status.Failures[0].Error, "private")
	})
}

func TestATransportsErrorIsMaskedAndStillMatches(t *testing.T) {
	each(t, func(r *rig) {
		errGaveUp := errors.New("gave up")
		client := &http.Client{Transport: transport(func(req *http.Request) (*http.Response, error) {
			return nil, fmt.Errorf("%w on %s with %v", errGaveUp, req.URL, req.Header["X-Key"])
		})}
		w := r.worker(trigger.Config{Allow: []string{"https://api.test"}, Client: client})
		_, err := w.Execute(r.ctx, r.enqueue(dueq.Task{
			URL: "https://api.test/?token=private", Headers: map[string]string{"X-Key": "confidential"},
		}))
		if !errors.Is(err, errGaveUp) {
			r.t.Fatalf("got %v, want the transport's error", err)
		}
		omits(r.t, err.Error(), "private")
		omits(r.t, err.Error(), "confidential")
	})
}

func TestATaskWithoutAURLFails(t *testing.T) {
	each(t, func(r *rig) {
		cfg := trigger.Config{Allow: []string{r.serve(respond(http.StatusOK, ""))}}
		h, err := trigger.New(cfg)
		ok(r.t, err)
		w := r.worker(cfg)
		w.Handle("hook", h)
		status, err := w.Execute(r.ctx, r.enqueue(dueq.Task{}))
		expect.Equal(r.t, "ErrInvalid", errors.Is(err, dueq.ErrInvalid), true)
		expect.Equal(r.t, "cause", status.Cause, dueq.CausePermanent)
	})
}

func TestRegistrationRefusesWhatCouldNotBeSent(t *testing.T) {
	each(t, func(r *rig) {
		refuses := func(task dueq.Task, want error, field string) {
			task.Type = "hook"
			_, err := r.Enqueue(r.ctx, task)
			if !errors.Is(err, want) {
				r.t.Fatalf("%.60q with %q: got %v, want %v", task.URL, task.Headers, err, want)
			}
			mentions(r.t, err.Error(), field)
			omits(r.t, err.Error(), "private")
		}
		for _, url := range []string{
			"api.test/private", "/private", "ftp://api.test", "https://", "https:private", "https://:443/private",
			"https://user:private@api.test", "https://api.test:0", "https://api.test:65536", "https://api.test:private",
			"https://api.test/%zz?private", "https://api.test/?a private", "https://api.test/private\r\n", "https://api.test/\xff",
		} {
			refuses(dueq.Task{URL: url}, dueq.ErrInvalid, "URL")
		}
		const url = "https://api.test/"
		refuses(dueq.Task{URL: url + strings.Repeat("private", 300)}, dueq.ErrTooLarge, "URL")
		refuses(dueq.Task{URL: url, Payload: math.NaN()}, dueq.ErrInvalid, "Payload")
		for name, value := range map[string]string{
			"": "private", "Two Words": "private", "Colon:": "private", "Naïve": "private",
			"X-Line": "private\r\nX-Other: 1", "X-Nul": "private\x00",
			"Host": "private", "content-type": "private", "Idempotency-Key": "private", "Webhook-Signature": "private",
		} {
			refuses(dueq.Task{URL: url, Headers: map[string]string{name: value}}, dueq.ErrInvalid, "Headers")
		}
		n, err := r.Count(r.ctx, dueq.Filter{})
		ok(r.t, err)
		expect.Equal(r.t, "tasks stored", n, 0)
	})
}
