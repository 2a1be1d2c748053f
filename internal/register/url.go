package register

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/validate"
)

const maxURLBytes = 2048

// reservedHeaders are those that the caller of a task's URL sets, and those that frame an HTTP request.
var reservedHeaders = []string{
	"connection", "content-length", "content-type", "host", "idempotency-key", "keep-alive", "te", "trailer",
	"transfer-encoding", "upgrade", "webhook-id", "webhook-signature", "webhook-timestamp",
}

// validateURL refuses a request that could never be sent. Its errors quote neither the URL
// nor a header's value, since those may hold a secret.
func (t *Task) validateURL() error {
	if t.URL == "" {
		return nil
	}
	if len(t.URL) > maxURLBytes {
		return errs.TooLarge("URL", maxURLBytes)
	}
	u, err := url.Parse(t.URL)
	switch {
	case err != nil || validate.Text("", t.URL, maxURLBytes) != nil || strings.ContainsFunc(t.URL, unicode.IsSpace):
		return errs.Invalid("URL", "it is malformed")
	case u.Scheme != "http" && u.Scheme != "https":
		return errs.Invalid("URL", "it does not begin with http:// or https://")
	case u.Hostname() == "":
		return errs.Invalid("URL", "it has no host")
	case u.User != nil:
		return errs.Invalid("URL", "it has a user name or password; send an Authorization header instead")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return errs.Invalid("URL", "its port is not between 1 and 65535")
	}

	for name, value := range t.Headers {
		switch {
		case strings.ContainsFunc(name, notInToken):
			return errs.Invalid("Headers", "%.80q is no HTTP header name, and the task has a URL", name)
		case slices.Contains(reservedHeaders, strings.ToLower(name)):
			return errs.Invalid("Headers", "%s is set by the call to the task's URL", name)
		case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }):
			return errs.Invalid("Headers", "the value of %.80q has a control character, and the task has a URL", name)
		}
	}
	return nil
}

// notInToken reports whether HTTP forbids a character in a header's name.
func notInToken(r rune) bool {
	return r <= ' ' || r >= 0x7f || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}
