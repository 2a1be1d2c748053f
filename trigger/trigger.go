// Package trigger runs tasks by calling their URLs.
//
// [New] returns the handler for [dueq.Worker.HandleURLs]. It POSTs a task's payload
// as JSON, with the task's Headers and an Idempotency-Key, and signs the request
// in the Standard Webhooks format. [Verify] is the receiver's side.
//
// A 2xx response completes the task. The task is retried after a network error, after the statuses
// 408, 409, 425, 429 and 5xx, and after any other response with a Retry-After header. The retry
// honours that header. Any other response fails the task at once.
package trigger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/dueq/dueq"
)

const idempotencyHeader = "Idempotency-Key"

// Config configures the handler that New returns. Only Allow is required.
type Config struct {
	// Allow lists the origins that may be called, such as "https://api.example.com" or
	// "http://billing:8080". A task with a URL at any other origin fails permanently.
	Allow []string

	// Secret is the key that signs each request, in base64, with or without the prefix "whsec_". If
	// it is empty, requests are not signed.
	Secret string

	// Client sends the requests. New uses a copy that follows no redirect, whatever its
	// CheckRedirect says. The default is like http.DefaultClient and has no timeout, so only the
	// task's Timeout limits a call.
	Client *http.Client
}

// A caller is the handler that New returns. A worker's attempts share it, and it needs no lock
// because it never changes after New.
type caller struct {
	allowed map[string]bool
	secret  string
	signer  *webhooks.Webhook // nil without a secret
	client  *http.Client
}

// New returns a handler that calls each task's URL. If cfg is invalid, the error matches [dueq.ErrInvalid].
//
// The body of a 2xx response becomes the task's result: as the decoded value if it is JSON, and
// otherwise as text or bytes. If the body is empty, truncated, over 1 MiB or too large for the
// Queue, the task completes without a result.
func New(cfg Config) (dueq.Handler, error) {
	allowed, err := parseAllow(cfg.Allow)
	if err != nil {
		return nil, err
	}
	c := &caller{allowed: allowed, secret: cfg.Secret, client: withoutRedirects(cfg.Client)}
	if cfg.Secret != "" {
		if c.signer, err = parseSecret(cfg.Secret); err != nil {
			return nil, err
		}
	}
	return c.call, nil
}

func (c *caller) call(ctx context.Context, a *dueq.Attempt) error {
	req, err := c.request(ctx, a)
	if err != nil {
		return dueq.Permanent(err)
	}
	resp, err := c.client.Do(req)
	if err != nil {
		// A url.Error adds only the whole URL, which may contain secrets.
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err
		}
		return fmt.Errorf("trigger: call %s: %w", originOf(req.URL), secretsOf(req, a, c.secret).maskError(err))
	}
	defer resp.Body.Close()

	if resp.StatusCode/100 == 2 {
		storeResult(a, resp.Body)
		return nil
	}
	return responseError(originOf(req.URL), resp, secretsOf(req, a, c.secret))
}

func (c *caller) request(ctx context.Context, a *dueq.Attempt) (*http.Request, error) {
	if a.URL == "" {
		return nil, invalid("task", "it has no URL; give this handler to HandleURLs")
	}
	payload, err := a.PayloadJSON()
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.URL, bytes.NewReader(payload))
	if err != nil {
		return nil, invalid("URL", "it is malformed")
	}
	if origin := originOf(req.URL); !c.allowed[origin] {
		return nil, fmt.Errorf("trigger: the origin %s is not in Allow", origin)
	}

	for _, name := range slices.Sorted(maps.Keys(a.Headers)) {
		req.Header.Add(name, a.Headers[name])
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(idempotencyHeader, a.IdempotencyKey)
	if c.signer == nil {
		return req, nil
	}
	return req, sign(c.signer, req.Header, a.IdempotencyKey, payload)
}

func invalid(field, why string) error {
	return fmt.Errorf("trigger: %w %s: %s", dueq.ErrInvalid, field, why)
}
