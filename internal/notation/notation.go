// Package notation reads and writes the text form of modes, policies and backoffs. That form is a
// chain of calls, such as queue().rate(10,1s).per("acme").
package notation

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Call is one call in a chain. Its name is in lower case, and its arguments are
// as they were written.
type Call struct {
	Name string
	Args []string
}

// Parse reads a chain, in any letter case and with spaces around its parts. Empty
// text is an empty chain.
func Parse(text string) ([]Call, error) {
	var calls []Call
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		dotted := true
		if calls != nil {
			text, dotted = strings.CutPrefix(text, ".")
		}
		name, rest, opened := strings.Cut(text, "(")
		if !dotted || !opened {
			return nil, errors.New("want a name and its arguments in brackets")
		}
		call := Call{Name: strings.ToLower(strings.TrimSpace(name))}
		var err error
		if call.Args, text, err = parseArgs(rest); err != nil {
			return nil, err
		}
		calls = append(calls, call)
	}
	return calls, nil
}

func parseArgs(text string) (args []string, rest string, err error) {
	if rest, none := strings.CutPrefix(strings.TrimSpace(text), ")"); none {
		return nil, rest, nil
	}
	for {
		text = strings.TrimSpace(text)
		quoted, _ := strconv.QuotedPrefix(text)
		end := len(quoted) + strings.IndexAny(text[len(quoted):], ",)")
		if end < len(quoted) {
			return nil, "", errors.New("a bracket is not closed")
		}
		args = append(args, strings.TrimSpace(text[:end]))
		if text[end] == ')' {
			return args, text[end+1:], nil
		}
		text = text[end+1:]
	}
}

// Takes returns an error unless the call has exactly n arguments.
func (c Call) Takes(n int) error {
	if len(c.Args) != n {
		return fmt.Errorf("%s takes %d arguments, not %d", c.Name, n, len(c.Args))
	}
	return nil
}

// Reader converts the arguments of calls. It keeps the first error in Err, so that a caller can
// convert several arguments and check once.
type Reader struct{ Err error }

func (r *Reader) arg(c Call, i, of int) string {
	r.keep(c.Takes(of))
	if i >= len(c.Args) {
		return ""
	}
	return c.Args[i]
}

func (r *Reader) keep(err error) {
	if r.Err == nil {
		r.Err = err
	}
}

// Int returns argument i as an integer. The call must have n arguments.
func (r *Reader) Int(c Call, i, n int) int {
	value, err := strconv.Atoi(r.arg(c, i, n))
	r.keep(err)
	return value
}

// Duration returns argument i as a duration. The call must have n arguments.
func (r *Reader) Duration(c Call, i, n int) time.Duration {
	value, err := time.ParseDuration(strings.ToLower(r.arg(c, i, n)))
	r.keep(err)
	return value
}

// Text returns argument i as a string. The call must have n arguments. The argument needs quotes only
// if it contains the notation's punctuation.
func (r *Reader) Text(c Call, i, n int) string {
	text := r.arg(c, i, n)
	if !strings.HasPrefix(text, `"`) {
		return text
	}
	unquoted, err := strconv.Unquote(text)
	if err != nil {
		r.keep(fmt.Errorf("%.80s is not one quoted text", text))
	}
	return unquoted
}

// Format returns the text of a call.
func Format(name string, args ...string) string { return name + "(" + strings.Join(args, ",") + ")" }

// Duration formats d without trailing zero units: "1h" where time.Duration.String gives "1h0m0s".
func Duration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
