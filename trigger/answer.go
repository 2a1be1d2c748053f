package trigger

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dueq/dueq"
)

const (
	maxResultBytes  = 1 << 20
	maxExcerptBytes = 200
	// maxRefusalBytes holds the whole of any secret that begins within the excerpt.
	maxRefusalBytes = 32 << 10
	maxRetryAfter   = 24 * time.Hour
)

// keepResult stores a body as the result if it can. It reports no failure: the
// endpoint has done the work, and a retry would ask for it again.
func keepResult(a *dueq.Attempt, from io.Reader) {
	body, err := io.ReadAll(io.LimitReader(from, maxResultBytes+1))
	if err != nil || len(body) == 0 || len(body) > maxResultBytes {
		return
	}
	if !utf8.Valid(body) {
		_ = a.SetResult(body)
	} else if a.SetResult(json.RawMessage(body)) != nil {
		_ = a.SetResult(string(body))
	}
}

// refusal returns the error for an answer other than 2xx.
func refusal(origin string, resp *http.Response, hidden secrets) error {
	code := resp.StatusCode
	text := strings.TrimSpace(fmt.Sprintf("trigger: %s answered %d %s", origin, code, http.StatusText(code)))
	switch code / 100 {
	case 3:
		text += ", and redirects are not followed"
	case 4, 5:
		text += excerpt(resp.Body, hidden)
	}
	err := errors.New(text)

	if !isTemporary(resp) {
		return dueq.Permanent(err)
	}
	if wait := retryAfter(resp.Header); wait > 0 {
		return dueq.RetryAfter(min(wait, maxRetryAfter), err)
	}
	return err
}

// isTemporary reports whether the same request may succeed later. A receiver that deduplicates
// answers 409 while the first call with the same key is still at work.
func isTemporary(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	}
	return resp.StatusCode/100 == 5 || resp.Header.Get("Retry-After") != ""
}

// excerpt quotes the beginning of a body. One that is cut short may end within a
// secret, where that cannot be recognised, so it is left out.
func excerpt(from io.Reader, hidden secrets) string {
	body, err := io.ReadAll(io.LimitReader(from, maxRefusalBytes))
	text := strings.TrimSpace(string(body))
	if err != nil || text == "" {
		return ""
	}
	quoted := fmt.Sprintf(": %q", hidden.mask(text, maxExcerptBytes))
	if len(text) > maxExcerptBytes {
		quoted += "..."
	}
	return quoted
}

// retryAfter returns the wait that an answer asks for, which is not positive if
// it asks for none or makes no sense.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// A date is by the endpoint's clock, which need not agree with this one.
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		return at.Sub(sent)
	}
	return time.Until(at)
}
