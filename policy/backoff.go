package policy

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/notation"
)

// Backoff sets how long a task waits after a failed attempt. The zero value is
// the default, and behaves as Exponential(time.Second, time.Hour).
type Backoff struct {
	curve curve
	// args holds the constructor's arguments, packed into a string because a slice is not comparable.
	args string
}

// curve is the name of a Backoff's constructor, as written in text.
type curve string

const (
	curveExponential curve = "exponential"
	curveFixed       curve = "fixed"
	curveSteps       curve = "steps"
)

const (
	maxSteps = 100
	argSize  = 8 // bytes for each duration in Backoff.args
)

var defaultBackoff = Exponential(time.Second, time.Hour)

// Exponential returns a Backoff whose wait begins at first and doubles after each further attempt, up
// to max. Each wait is shortened at random by up to a quarter, so that tasks that failed together do
// not all retry together. The argument first must be positive, and max must be at least first.
func Exponential(first, max time.Duration) Backoff { //nolint:revive // max is the word that errors and docs use
	return newBackoff(curveExponential, first, max)
}

// Fixed returns a Backoff that waits exactly d after every attempt. Fixed(0) retries at once.
func Fixed(d time.Duration) Backoff { return newBackoff(curveFixed, d) }

// Steps returns a Backoff that waits exactly d[0] after the first attempt, d[1] after the second, and
// so on. The last step repeats. There must be 1 to 100 steps.
func Steps(d ...time.Duration) Backoff { return newBackoff(curveSteps, d...) }

func newBackoff(c curve, args ...time.Duration) Backoff {
	packed := make([]byte, 0, argSize*len(args))
	for _, d := range args {
		packed = binary.BigEndian.AppendUint64(packed, uint64(d))
	}
	return Backoff{curve: c, args: string(packed)}
}

func (b Backoff) argCount() int { return len(b.args) / argSize }

func (b Backoff) arg(i int) time.Duration {
	return time.Duration(binary.BigEndian.Uint64([]byte(b.args[i*argSize:][:argSize])))
}

// Delay returns the wait after the given failed attempt. Attempts are numbered from 1, and a lower
// number counts as 1. An invalid Backoff waits as the default does.
func (b Backoff) Delay(attempt int) time.Duration {
	if b == (Backoff{}) || b.check() != nil {
		b = defaultBackoff
	}
	earlier := max(attempt, 1) - 1
	if b.curve != curveExponential {
		return b.arg(min(earlier, b.argCount()-1))
	}
	first, wait := b.arg(0), b.arg(1)
	if first <= wait>>earlier { // doubling first instead could overflow
		wait = first << earlier
	}
	return wait - rand.N(wait/4+1)
}

// Validate returns an error if b was built from invalid arguments.
func (b Backoff) Validate() error {
	if err := b.check(); err != nil {
		return fmt.Errorf("%s backoff: %w", b.curve, err)
	}
	return nil
}

func (b Backoff) check() error {
	switch n := b.argCount(); b.curve {
	case curveExponential:
		switch {
		case n != 2:
			return fmt.Errorf("takes two durations, first and max, not %d", n)
		case b.arg(0) < 0:
			return fmt.Errorf("first is negative (%v)", b.arg(0))
		case b.arg(0) == 0:
			return errors.New("first is zero, which never grows; use a fixed backoff to retry at once")
		case b.arg(1) < b.arg(0):
			return fmt.Errorf("max (%v) is less than first (%v)", b.arg(1), b.arg(0))
		}
	case curveFixed:
		switch {
		case n != 1:
			return fmt.Errorf("takes one duration, not %d", n)
		case b.arg(0) < 0:
			return fmt.Errorf("the delay is negative (%v)", b.arg(0))
		}
	case curveSteps:
		switch {
		case n == 0:
			return errors.New("has no steps")
		case n > maxSteps:
			return fmt.Errorf("has %d steps, and at most %d are allowed", n, maxSteps)
		}
		for i := range n {
			if b.arg(i) < 0 {
				return fmt.Errorf("step %d is negative (%v)", i+1, b.arg(i))
			}
		}
	}
	return nil
}

// String returns text such as "exponential(1s,1h)", "fixed(5s)" or
// "steps(1s,5s)". For the zero value it spells out the default.
func (b Backoff) String() string {
	if b == (Backoff{}) {
		b = defaultBackoff
	}
	args := make([]string, b.argCount())
	for i := range args {
		args[i] = notation.Duration(b.arg(i))
	}
	return notation.Format(string(b.curve), args...)
}

// MarshalText returns the same text as [Backoff.String], except that the zero value is empty. It
// returns an error for an invalid Backoff.
func (b Backoff) MarshalText() ([]byte, error) {
	if b == (Backoff{}) {
		return []byte{}, nil
	}
	if err := b.Validate(); err != nil {
		return nil, err
	}
	return []byte(b.String()), nil
}

// UnmarshalText parses the text that [Backoff.MarshalText] writes, in any letter case and with spaces
// around its parts. If the text is not a valid Backoff, it returns an error and leaves b unchanged.
func (b *Backoff) UnmarshalText(text []byte) error {
	parsed, err := parseBackoff(string(text))
	if err != nil {
		return fmt.Errorf("backoff %.80q: %w", text, err)
	}
	*b = parsed
	return nil
}

func parseBackoff(text string) (Backoff, error) {
	calls, err := notation.Parse(text)
	if err == nil && len(calls) == 0 {
		return Backoff{}, nil
	}
	if len(calls) != 1 || !slices.Contains([]curve{curveExponential, curveFixed, curveSteps}, curve(calls[0].Name)) {
		return Backoff{}, errors.New("want a form such as exponential(1s,1h), fixed(5s) or steps(1s,5s)")
	}
	var reader notation.Reader
	args := make([]time.Duration, len(calls[0].Args))
	for i := range args {
		args[i] = reader.Duration(calls[0], i, len(args))
	}
	b := newBackoff(curve(calls[0].Name), args...)
	return b, cmp.Or(reader.Err, b.check())
}
