package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A trial is one form of a value, and what comes back when that is decoded.
type trial struct {
	data    []byte
	err     error
	back    reflect.Value // a pointer
	decoded bool
}

func (e *encoder) try(p *plan, write func(*encoder) error) trial {
	t := trial{back: reflect.New(p.typ)}
	if t.data, t.err = encode(nil, e.limit, write); t.err == nil {
		t.decoded = Decode(t.data, t.back.Interface()) == nil
	}
	return t
}

func (e *encoder) take(t trial) error {
	if t.err == nil {
		_, t.err = e.Write(t.data)
	}
	return t.err
}

// bestForm encodes a type whose methods may keep less of it than encoding/json would. The usual
// form is preferred, since it is what the first release stores, and so merges with.
func (e *encoder) bestForm(v reflect.Value, p *plan, behindPointer bool, depth int) error {
	sent := pointerTo(v)
	identical := func(t trial) bool { return t.decoded && reflect.DeepEqual(sent, t.back.Interface()) }
	usual := e.try(p, func(e *encoder) error { return e.usual(v, p, depth) })
	if behindPointer && bytes.Equal(usual.data, []byte{msgpcode.Nil}) {
		usual.decoded = false // the pointer would be nil
	}
	if identical(usual) || isOverLimit(usual.err) {
		return e.take(usual)
	}

	text, textErr := tryJSON(sent, e.limit)
	lost, refusal := p.refusePromotion(reflect.ValueOf(sent).Elem(), usual.back.Elem(), text)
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
		// No form keeps such things as a cache or a monotonic clock reading.
		best = slices.IndexFunc(trials, func(t trial) bool { return t.decoded && hasJSON(t.back.Interface(), text) })
	}
	switch {
	case best >= 0:
		return e.take(trials[best])
	case lost:
		return refusal
	default:
		return e.take(usual)
	}
}

// ownJSON encodes the JSON of a type. If the type would take 19.9 for something else than its
// 19.90, such numbers count as Digits, and not as a Spelling that may be left out.
func (e *encoder) ownJSON(text []byte, p *plan, markScalar bool, depth int) error {
	start := len(e.buf)
	if err := e.json(text, markScalar, fromJSON, depth); err != nil || p.typ == rawType {
		return err
	}
	respelled, back := Without(e.buf[start:], Spelling), reflect.New(p.typ).Interface()
	if bytes.Equal(respelled, e.buf[start:]) || Decode(respelled, back) == nil && hasJSON(back, text) {
		return nil
	}
	e.buf = e.buf[:start]
	return e.json(text, markScalar, fromGo, depth)
}

// tryJSON is MarshalJSON for a value that may have none, as when it embeds a nil pointer to a marshaler.
func tryJSON(v any, limit int) (text []byte, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panicked: %v", r)
		}
	}()
	return MarshalJSON(v, limit)
}

func hasJSON(v any, text []byte) bool {
	own, err := tryJSON(v, 2*len(text))
	wanted, _ := json.Marshal(json.RawMessage(text)) // without its spaces
	return err == nil && bytes.Equal(own, wanted)
}

// refusePromotion reports whether a struct has come back without one of its fields, because it is
// marshaled by the method of another that it embeds. If the struct has a JSON of its own, which is
// text, the loss is its own choice.
func (p *plan) refusePromotion(sent, back reflect.Value, text []byte) (lost bool, refusal error) {
	for _, promoter := range p.promoters {
		embedded, behindNil := sent.FieldByIndexErr(promoter.Index)
		// NewAt makes the methods of an unexported type callable.
		if behindNil != nil || p.json.writes != 0 && text != nil &&
			!hasJSON(reflect.NewAt(promoter.Type, embedded.Addr().UnsafePointer()).Interface(), text) {
			continue
		}
		for _, f := range p.usual.fields.list {
			if !f.isWithin(promoter) && f.isSetIn(sent) && !f.isSetIn(back) {
				return true, fmt.Errorf("%s would lose its field %s, since the embedded %s marshals it: give that a field name",
					p.typ, f.name, promoter.Type)
			}
		}
	}
	return false, nil
}

// CheckDecodable returns the error with which the encoding of v would fail to decode into a T.
// It leaves a value that does not encode to Append, and costs nothing for a T of plain data.
func CheckDecodable[T any](v T, limit int) error {
	if planFor(reflect.TypeFor[T]()).isPlain() {
		return nil
	}
	if data, err := Append(nil, v, limit); err == nil {
		return Decode(data, new(T))
	}
	return nil
}
