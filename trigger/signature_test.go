package trigger_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/trigger"
)

const signedBody = `{"n":1}`

func signedRequest(t *testing.T, secret string, age time.Duration) *http.Request {
	t.Helper()
	library, err := webhooks.NewWebhook(secret)
	ok(t, err)
	at := time.Now().Add(-age)
	signature, err := library.Sign("key", at, []byte(signedBody))
	ok(t, err)
	req := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(signedBody))
	req.Header.Set("Idempotency-Key", "key")
	req.Header.Set("Webhook-Id", "key")
	req.Header.Set("Webhook-Timestamp", strconv.FormatInt(at.Unix(), 10))
	req.Header.Set("Webhook-Signature", signature)
	return req
}

func TestVerifyLeavesTheBodyForAnotherSecret(t *testing.T) {
	req := signedRequest(t, secret, 0)
	if _, err := trigger.Verify(req, otherSecret); err == nil {
		t.Fatal("the wrong secret was accepted")
	}
	body, err := trigger.Verify(req, secret)
	ok(t, err)
	expect.Equal(t, "body", string(body), signedBody)
	body, err = io.ReadAll(req.Body)
	ok(t, err)
	expect.Equal(t, "body read again", string(body), signedBody)
}

func TestVerifyRefuses(t *testing.T) {
	withHeader := func(name, value string) *http.Request {
		req := signedRequest(t, secret, 0)
		req.Header.Set(name, value)
		return req
	}
	withBody := func(body io.ReadCloser) *http.Request {
		req := signedRequest(t, secret, 0)
		req.Body = body
		return req
	}
	for req, want := range map[*http.Request]string{
		signedRequest(t, otherSecret, 0):                     "does not match",
		signedRequest(t, secret, time.Hour):                  "within five minutes",
		signedRequest(t, secret, -time.Hour):                 "within five minutes",
		withBody(io.NopCloser(strings.NewReader(`{"n":2}`))): "does not match",
		withBody(nil):                              "does not match",
		withHeader("Webhook-Signature", ""):        "not signed",
		withHeader("Webhook-Signature", "private"): "does not match",
		withHeader("Webhook-Timestamp", "private"): "malformed",
		withHeader("Idempotency-Key", "private"):   "Idempotency-Key",
		withHeader("Idempotency-Key", ""):          "Idempotency-Key",
	} {
		body, err := trigger.Verify(req, secret)
		if err == nil || body != nil {
			t.Fatalf("got %q and %v, want an error with %q", body, err, want)
		}
		mentions(t, err.Error(), want)
		omits(t, err.Error(), "private")
	}

	_, err := trigger.Verify(signedRequest(t, secret, 0), "")
	expect.Equal(t, "an empty secret is ErrInvalid", errors.Is(err, dueq.ErrInvalid), true)
}

// An endlessReader is a body without end, which counts the bytes that are read from it.
type endlessReader struct{ read int }

func (b *endlessReader) Read(p []byte) (int, error) {
	b.read += len(p)
	return len(p), nil
}

func TestVerifyBoundsWhatItReads(t *testing.T) {
	var body endlessReader
	if _, err := trigger.Verify(httptest.NewRequest(http.MethodPost, "/", &body), secret); err == nil {
		t.Fatal("an unsigned request was accepted")
	}
	expect.Equal(t, "bytes read of an unsigned request", body.read, 0)

	req := signedRequest(t, secret, 0)
	req.Body = io.NopCloser(&body)
	_, err := trigger.Verify(req, secret)
	expect.Equal(t, "ErrTooLarge", errors.Is(err, dueq.ErrTooLarge), true)
	expect.Equal(t, "bytes read", body.read, 17<<20+1)
}
