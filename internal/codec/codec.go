// Package codec turns payloads, results and checkpoints into msgpack and back. Any value that survives
// a round trip through encoding/json also comes back equal here.
//
// Structs follow the rules of encoding/json for tags ("-", omitempty, omitzero, string), embedded
// fields and letter case. A msgpack tag takes the place of a json tag. Details that msgpack cannot
// express, such as a time's offset, are stored as literals: see literal.go.
//
// Each type has a usual form, which is the encoding that is tried first. The usual form comes from the
// type's own marshaling method, called a hook, or else from the type's kind. The msgpack package's
// interfaces take precedence. After them come the text, binary and JSON marshalers, in that order.
// Each of those three is used only if the type also has the matching unmarshaler, or has no fields
// that could be stored instead. Where the usual form may keep less than encoding/json does, trial.go
// decodes the result again, and picks a better form if there is one.
//
// The package walks values itself, because the msgpack package's own walk has no depth limit, trusts
// the lengths that it reads and truncates integers. The checks against those three faults do not
// extend into a hook, though a hook's input and output are validated and its panics become errors.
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

// reencodeLimit returns a size limit for encoding the content of data in another form. The worst case
// is a JSON list of numbers such as 1.5, each of which becomes a 9-byte float.
func reencodeLimit(data []byte) int { return 4*len(data) + 1<<10 }

// A pathError is an error with the path to where in a value it arose, as in "items[2].count".
type pathError struct {
	steps []string // innermost first
	err   error
}

func (e *pathError) Error() string {
	const shown = 12 // a cycle would otherwise print MaxDepth steps
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	if len(steps) > shown {
		steps = slices.Replace(steps, shown/2, len(steps)-shown/2, "…")
	}
	return fmt.Sprintf("at %s: %v", strings.TrimPrefix(strings.Join(steps, ""), "."), e.err)
}

func (e *pathError) Unwrap() error { return e.err }

// at records that err arose one step inside the current value.
func at(step string, err error) error {
	path, ok := err.(*pathError) //nolint:errorlint // a wrapped pathError is about some other value
	if !ok {
		path = &pathError{err: err}
	}
	path.steps = append(path.steps, step)
	return path
}

func atField(name string, err error) error { return at("."+name, err) }

func atIndex(i int, err error) error { return at(fmt.Sprintf("[%d]", i), err) }

// atKey is at for a map entry. data begins with the entry's encoded key.
func atKey(data []byte, err error) error {
	key, _, splitErr := Split(data)
	if splitErr != nil {
		return at("[key]", err)
	}
	text, _ := JSON(key) // cannot fail on what Split returned
	return at(fmt.Sprintf("[%.64s]", text), err)
}
