// Package codec turns payloads, results and checkpoints into msgpack and back.
// Whatever encoding/json round-trips comes back equal.
//
// Structs follow the rules of encoding/json for tags ("-", omitempty, omitzero,
// string), embedded fields and letter case. A msgpack tag takes the place of a
// json tag. What msgpack cannot say, such as a time's offset, is in literal.go.
//
// A type may encode itself, in its usual form. The msgpack package's interfaces
// come first. After them come the text, binary and JSON marshalers, in that order,
// each only if the type can also read what it writes or has no fields to store
// otherwise. Where that may keep less than encoding/json does, trial.go decodes the
// value again, and picks a better form if there is one.
//
// The package walks values itself, because the msgpack package's own walk has
// no depth limit, trusts the lengths it reads and truncates integers. Those
// three checks do not extend into a type's own marshaling methods, though
// their input and output are guarded and their panics become errors.
package codec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxDepth is how many lists, maps and structs may enclose one another.
const MaxDepth = 100

// ErrTooLarge is wrapped by the error for a value that exceeds its size limit.
var ErrTooLarge = errors.New("too large")

var errTooDeep = fmt.Errorf("nested more than %d deep, or cyclic", MaxDepth)

func errOverLimit(limit int) error {
	return fmt.Errorf("%w: over the limit of %d bytes", ErrTooLarge, limit)
}

func isOverLimit(err error) bool { return errors.Is(err, ErrTooLarge) || errors.Is(err, errTooDeep) }

// roomFor limits another form of the content of data. The worst case is a list of JSON's 1.5.
func roomFor(data []byte) int { return 4*len(data) + 1<<10 }

// placeError says where in a value an error arose, as in "items[2].count".
type placeError struct {
	steps []string // innermost first
	err   error
}

func (e *placeError) Error() string {
	const shown = 12 // a cycle would otherwise print MaxDepth steps
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	if len(steps) > shown {
		steps = slices.Replace(steps, shown/2, len(steps)-shown/2, "…")
	}
	return fmt.Sprintf("at %s: %v", strings.TrimPrefix(strings.Join(steps, ""), "."), e.err)
}

func (e *placeError) Unwrap() error { return e.err }

// at records that err arose one step inside the current value.
func at(step string, err error) error {
	place, ok := err.(*placeError) //nolint:errorlint // a wrapped one is about some other value
	if !ok {
		place = &placeError{err: err}
	}
	place.steps = append(place.steps, step)
	return place
}

func atField(name string, err error) error { return at("."+name, err) }

func atIndex(i int, err error) error { return at(fmt.Sprintf("[%d]", i), err) }

// atKey names a map entry by the encoded key with which data starts.
func atKey(data []byte, err error) error {
	key, _, splitErr := Split(data)
	if splitErr != nil {
		return at("[key]", err)
	}
	text, _ := JSON(key) // cannot fail on what Split returned
	return at(fmt.Sprintf("[%.64s]", text), err)
}
