package codec

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// hookFor picks the method with which the type reads a value of kind k, if any.
func (r *rules) hookFor(k kind) hooks {
	switch {
	case r.reads&msgpackHooks != 0:
		return hookMsgpack
	case k == kindBinary && r.reads&hookBinary != 0:
		return hookBinary
	case k == kindString && r.reads&hookText != 0 && r.writes&r.reads != hookJSON:
		return hookText
	default:
		return r.reads & hookJSON
	}
}

// byMethod decodes the next value, of kind k, into a type that has unmarshaling methods. It first
// tries the method that suits the value's origin, JSON or the usual form, and then the other. The
// origin can mislead: not all JSON is marked, and a usual form may have been shown as JSON and then
// registered again.
func (d *decoder) byMethod(v reflect.Value, p *plan, k kind, quoted bool) error {
	usual, asJSON := p.usual.hookFor(k), p.json.hookFor(k)
	if p.json.reads&hookJSON != 0 {
		asJSON = hookJSON
	}
	first, second := usual, asJSON
	switch {
	case d.inJSON && (asJSON != 0 || usual == hookMsgpack && len(p.promotedFrom) > 0):
		first, second = asJSON, usual
	case usual == 0 && asJSON != 0:
		return d.byKindOrJSON(v, p, quoted)
	}
	if start := d.pos; first == 0 {
		return d.byKind(v, p, start, d.next(), quoted)
	}
	data := d.raw()
	err := d.unmarshal(data, v, first)
	if err != nil && cmp.Or(second, first) != first {
		if v.SetZero(); d.unmarshal(data, v, second) == nil {
			return nil
		}
	}
	return err
}

// byKindOrJSON decodes a value that did not begin as JSON into a type that is stored by its kind but
// has UnmarshalJSON. That method's result is used, unless the method refuses or changes what the type
// itself has written. For example, a method that reads seconds must not be given the type's stored
// nanoseconds.
func (d *decoder) byKindOrJSON(v reflect.Value, p *plan, quoted bool) error {
	start, retry := d.pos, *d
	data := d.raw()
	byMethod := reflect.ValueOf(pointerToCopy(v)).Elem()
	methodErr := d.unmarshal(data, byMethod, hookJSON)
	if methodErr != nil || !encodesAs(byMethod, p, data) {
		err := retry.byKind(v, p, start, retry.next(), quoted)
		if d.budget = retry.budget; err == nil && (methodErr != nil || encodesAs(v, p, data)) {
			return nil
		}
	}
	v.Set(byMethod)
	return methodErr
}

// encodesAs reports whether the usual form of v has the content of data.
func encodesAs(v reflect.Value, p *plan, data []byte) bool {
	own, err := encode(nil, reencodeLimit(data), func(e *encoder) error {
		e.noTrials = true
		return e.value(v, p, 0)
	})
	got, _ := Canonical(nil, own)
	want, _ := Canonical(nil, data)
	return err == nil && bytes.Equal(got, want)
}

// null zeroes v, and passes the null to its UnmarshalJSON. A null that is not from JSON has two
// exceptions: a nil slice or map stays nil, and an error is ignored, since the type may be unable to
// read its own null.
func (d *decoder) null(v reflect.Value, p *plan) error {
	v.SetZero()
	if p.json.reads&hookJSON == 0 || p.isNilable() && !d.inJSON {
		return nil
	}
	err := d.unmarshal([]byte{msgpcode.Nil}, v, hookJSON)
	if err != nil && !d.inJSON {
		v.SetZero()
		return nil
	}
	return err
}

// unmarshal decodes one validated value by calling the hook h of v. The hook gets a copy of the data,
// which it may keep.
func (d *decoder) unmarshal(data []byte, v reflect.Value, h hooks) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panicked: %v", r)
		}
		if err != nil {
			err = fmt.Errorf("unmarshaling %s: %w", v.Type(), err)
		}
	}()
	r, target := reader{data: data}, v.Addr().Interface()
	switch h {
	case hookText:
		return target.(encoding.TextUnmarshaler).UnmarshalText(bytes.Clone(r.next().body))
	case hookBinary:
		return target.(encoding.BinaryUnmarshaler).UnmarshalBinary(bytes.Clone(r.next().body))
	case hookJSON:
		w := jsonWriter{reader: r, keepEscapes: true}
		return target.(json.Unmarshaler).UnmarshalJSON(w.value(nil, w.next()))
	default:
		if d.inJSON {
			r.data = Without(data, AllDetails)
		}
		dec := msgpack.NewDecoder(&hookInput{Reader: bytes.NewReader(r.data), tokens: r})
		dec.SetCustomStructTag("json")
		return dec.Decode(target)
	}
}

// hookInput keeps the msgpack package from reading an extension's body as a map, which that package
// does when it expects a map. validate has not checked any lengths inside such a body.
type hookInput struct {
	*bytes.Reader
	tokens reader
	last   token // the token that ends at tokens.pos
}

func (in *hookInput) ReadByte() (byte, error) {
	pos := len(in.tokens.data) - in.Len()
	for in.tokens.pos <= pos && in.Len() > 0 {
		in.last = in.tokens.next()
	}
	isExtension := in.last.kind == kindExtension || in.last.kind == kindTime
	if isExtension && in.Len() > 0 && pos == in.tokens.pos-len(in.last.body) {
		return 0, errors.New("found " + in.last.kind.String() + " in place of a map")
	}
	return in.Reader.ReadByte()
}
