package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A trial is a value encoded in one form, together with the result of decoding that form again.
type trial struct {
	data    []byte
	err     error
	result  reflect.Value // a pointer
	decoded bool
}

func (e *encoder) try(p *plan, write func(*encoder) error) trial {
	t := trial{result: reflect.New(p.typ)}
	if t.data, t.err = encode(nil, e.limit, write); t.err == nil {
		t.decoded = Decode(t.data, t.result.Interface()) == nil
	}
	return t
}

func (e *encoder) writeTrial(t trial) error {
	if t.err == nil {
		_, t.err = e.Write(t.data)
	}
	return t.err
}

// bestForm encodes a value whose usual form may keep less than encoding/json would. It tries the usual
// form, the struct's fields and the value's JSON, and picks the first that survives a round trip. The
// usual form is preferred because the first release stores that form, and payloads must have the same
// form to merge.
func (e *encoder) bestForm(v reflect.Value, p *plan, behindPointer bool, depth int) error {
	original := pointerTo(v)
	identical := func(t trial) bool { return t.decoded && reflect.DeepEqual(original, t.result.Interface()) }
	usual := e.try(p, func(e *encoder) error { return e.usual(v, p, depth) })
	if behindPointer && bytes.Equal(usual.data, []byte{msgpcode.Nil}) {
		usual.decoded = false // the pointer would be nil
	}
	if identical(usual) || isOverLimit(usual.err) {
		return e.writeTrial(usual)
	}

	text, textErr := tryJSON(original, e.limit)
	lost, refusal := p.refusePromotion(reflect.ValueOf(original).Elem(), usual.result.Elem(), text)
	if lost && isOverLimit(textErr) {
		return textErr
	}
	var trials []trial
	if !lost {
		trials = append(trials, usual)
	}
	if p.kind == reflect.Struct && p.usual.hookFor(kindMap) == 0 && (lost || p.json.writes == 0) {
		trials = append(trials, e.try(p, func(e *encoder) error { return e.fields(v, p, depth+1) }))
	}
	if textErr == nil && (!lost || p.json.writes == 0) {
		trials = append(trials, e.try(p, func(e *encoder) error { return e.ownJSON(text, p, true, depth) }))
	}

	best := slices.IndexFunc(trials, identical)
	if best < 0 && (lost || p.json.writes != 0) {
		// No form keeps state such as a cache or a monotonic clock reading, so settle for equal JSON.
		best = slices.IndexFunc(trials, func(t trial) bool { return t.decoded && hasJSON(t.result.Interface(), text) })
	}
	switch {
	case best >= 0:
		return e.writeTrial(trials[best])
	case lost:
		return refusal
	default:
		return e.writeTrial(usual)
	}
}

// ownJSON encodes the JSON that a type has produced. If the type would read 19.9 differently from its
// own 19.90, its numbers are marked as Digits, and not as a Spelling that may be left out.
func (e *encoder) ownJSON(text []byte, p *plan, markScalar bool, depth int) error {
	start := len(e.buf)
	if err := e.json(text, markScalar, fromJSON, depth); err != nil || p.typ == rawType {
		return err
	}
	respelled, result := Without(e.buf[start:], Spelling), reflect.New(p.typ).Interface()
	if bytes.Equal(respelled, e.buf[start:]) || Decode(respelled, result) == nil && hasJSON(result, text) {
		return nil
	}
	e.buf = e.buf[:start]
	return e.json(text, markScalar, fromGo, depth)
}

// tryJSON is MarshalJSON for a value whose marshaling may panic, as when it embeds a nil pointer to
// a marshaler.
func tryJSON(v any, limit int) (text []byte, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panicked: %v", r)
		}
	}()
	return MarshalJSON(v, limit)
}

// hasJSON reports whether v marshals to text, apart from white space.
func hasJSON(v any, text []byte) bool {
	own, err := tryJSON(v, 2*len(text))
	wanted, _ := json.Marshal(json.RawMessage(text)) // without its spaces
	return err == nil && bytes.Equal(own, wanted)
}

// refusePromotion reports whether a struct has lost a field in a round trip because it is marshaled by
// a method promoted from an embedded type, and returns the error for that. text is the struct's JSON.
// If that differs from the embedded value's JSON, the struct has its own marshaler and the loss is
// deliberate.
func (p *plan) refusePromotion(original, result reflect.Value, text []byte) (lost bool, refusal error) {
	for _, source := range p.promotedFrom {
		embedded, nilPointerErr := original.FieldByIndexErr(source.Index)
		// NewAt makes the methods of an unexported type callable.
		if nilPointerErr != nil || p.json.writes != 0 && text != nil &&
			!hasJSON(reflect.NewAt(source.Type, embedded.Addr().UnsafePointer()).Interface(), text) {
			continue
		}
		for _, f := range p.usual.fields.list {
			if !f.isWithin(source) && f.isSetIn(original) && !f.isSetIn(result) {
				return true, fmt.Errorf("%s would lose its field %s, since the embedded %s marshals it: give that a field name",
					p.typ, f.name, source.Type)
			}
		}
	}
	return false, nil
}

// CheckDecodable returns the error that decoding the encoded v into a T would give. It returns nil for
// a value that cannot be encoded, which is for Append to report. It costs nothing if T is plain data,
// without hooks or interfaces.
func CheckDecodable[T any](v T, limit int) error {
	if planFor(reflect.TypeFor[T]()).alwaysDecodes() {
		return nil
	}
	if data, err := Append(nil, v, limit); err == nil {
		return Decode(data, new(T))
	}
	return nil
}
