package dueq

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/errs"
)

// maxLengthHeader is how many bytes msgpack may put before bytes or text.
const maxLengthHeader = 5

// mayHaveFirstRelease reports whether the first release could read what this Queue stores.
func (q *Queue) mayHaveFirstRelease() bool { return q.store != nil && q.store.KnownFormat() == 1 }

// compatible returns an encoded value as it is stored where there is no room for a second form.
// The first release would take the literal 19.90 for a string, so it gets the equal float.
func (q *Queue) compatible(encoded []byte) []byte {
	if q.mayHaveFirstRelease() {
		return codec.Without(encoded, codec.Spelling)
	}
	return encoded
}

// appendValue encodes one of the application's values.
func (q *Queue) appendValue(dst []byte, field string, v any) ([]byte, error) {
	limit := q.cfg.MaxValueBytes
	// Bare bytes and text count by their own length, as their sender would count them.
	length, room := 0, limit
	switch v := v.(type) {
	case []byte:
		length, room = len(v), limit+maxLengthHeader
	case string:
		length, room = len(v), limit+maxLengthHeader
	}
	dst, err := codec.Append(dst, v, room)
	switch {
	case length > limit || errors.Is(err, codec.ErrTooLarge):
		return nil, errs.TooLarge(field, limit)
	case err != nil:
		return nil, errs.Invalid(field, "%w", err)
	}
	return dst, nil
}

// forFirstRelease returns an encoded payload as the first release would store it, while that may read it.
func (q *Queue) forFirstRelease(exact []byte) []byte {
	if q.mayHaveFirstRelease() {
		return codec.Without(exact, codec.AllDetails)
	}
	return exact
}

// appendExactPayload encodes a task's payload. That of a task with a URL is the JSON
// that will be sent, as msgpack bytes.
func (q *Queue) appendExactPayload(dst []byte, t *Task) ([]byte, error) {
	switch payload := t.Payload.(type) {
	case encodedPayload:
		return append(dst, payload...), nil
	case undecodablePayload:
		return nil, payload.err
	}
	if t.URL == "" {
		return q.appendValue(dst, "Payload", t.Payload)
	}
	text, err := codec.MarshalJSON(t.Payload, q.cfg.MaxValueBytes)
	switch {
	case errors.Is(err, codec.ErrTooLarge):
		return nil, errs.TooLarge("Payload", q.cfg.MaxValueBytes)
	case err != nil:
		return nil, errs.Invalid("Payload", "a task with a URL needs JSON: %w", err)
	case !utf8.Valid(text):
		return nil, errs.Invalid("Payload", "a task with a URL needs JSON, which is UTF-8")
	case jsonDepth(text) > codec.MaxDepth:
		return nil, errs.Invalid("Payload", "it is nested more than %d deep", codec.MaxDepth)
	}
	return q.appendValue(dst, "Payload", text)
}

// jsonDepth returns how deeply valid JSON is nested.
func jsonDepth(text []byte) (deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '[' || c == '{'):
			depth++
			deepest = max(deepest, depth)
		case !quoted && (c == ']' || c == '}'):
			depth--
		}
	}
	return deepest
}

// canonicalPayload returns a form that is equal for payloads of equal content.
func (q *Queue) canonicalPayload(t *Task, encoded []byte) ([]byte, error) {
	if t.URL == "" {
		if q.mayHaveFirstRelease() {
			encoded = codec.Without(encoded, codec.Offsets) // that release compares times by their instants
		}
		return codec.Canonical(nil, encoded)
	}
	var text []byte
	if err := codec.Decode(encoded, &text); err != nil {
		return nil, err
	}
	// Numbers stay text, since the endpoint gets digits that msgpack cannot hold.
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var content any
	if err := decoder.Decode(&content); err != nil {
		return nil, err
	}
	return json.Marshal(content)
}

// A value is a result, a checkpoint or one payload in msgpack. It is empty if there is none.
type value string

func (v value) decode(target any) error {
	if v == "" {
		return ErrNotFound
	}
	return codec.Decode([]byte(v), target)
}

func (v value) json() ([]byte, error) {
	if v == "" {
		return nil, ErrNotFound
	}
	return codec.JSON([]byte(v))
}

// payloads are a task's payloads: one, unless MergeBy has collected more.
type payloads struct {
	encoded   string // msgpack values, one after the other
	isJSON    bool   // each is bytes that hold JSON
	collected bool
}

func (p payloads) split() ([]value, error) {
	var values []value
	for rest := []byte(p.encoded); len(rest) > 0 || values == nil; {
		first, after, err := codec.Split(rest)
		if err != nil || len(values) == maxCollected || !p.collected && len(after) > 0 {
			return nil, errs.ErrDamaged
		}
		values, rest = append(values, value(first)), after
	}
	return values, nil
}

const maxCollected = 1000

func (p payloads) decodeOne(v value, target any) error {
	if !p.isJSON {
		return v.decode(target)
	}
	text, err := p.jsonOf(v)
	if err != nil {
		return err
	}
	return codec.DecodeJSON(text, target)
}

func (p payloads) jsonOf(v value) (text []byte, err error) {
	if !p.isJSON {
		return v.json()
	}
	err = v.decode(&text)
	return text, err
}

func (p payloads) decode(target any) error {
	if !p.collected {
		return p.decodeOne(value(p.encoded), target)
	}
	values, err := p.split()
	if err != nil {
		return err
	}
	if len(values) > 1 {
		return fmt.Errorf("%w: MergeBy has collected %d payloads; use DecodeAll", ErrInvalid, len(values))
	}
	return p.decodeOne(values[0], target)
}

func (p payloads) decodeAll(slicePtr any) error {
	target := reflect.ValueOf(slicePtr)
	if target.Kind() != reflect.Pointer || target.IsNil() || target.Elem().Kind() != reflect.Slice {
		return errs.Invalid("target", "%T is no pointer to a slice", slicePtr)
	}
	values, err := p.split()
	if err != nil {
		return err
	}
	slice := reflect.MakeSlice(target.Elem().Type(), len(values), len(values))
	for i, v := range values {
		if err := p.decodeOne(v, slice.Index(i).Addr().Interface()); err != nil {
			return fmt.Errorf("payload %d: %w", i, err)
		}
	}
	target.Elem().Set(slice)
	return nil
}

// json gives collected payloads as an array, even one, so that their shape never varies.
func (p payloads) json() ([]byte, error) {
	if !p.collected {
		return p.jsonOf(value(p.encoded))
	}
	values, err := p.split()
	texts := make([][]byte, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		texts[i], err = p.jsonOf(values[i])
	}
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(texts, []byte(","))), nil
}
