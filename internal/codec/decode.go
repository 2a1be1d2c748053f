package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// One byte of data can stand for a whole Go struct, so even well-formed data could make Decode
// allocate gigabytes. Allocations of typed values therefore have a budget, which ordinary data does
// not reach.
const (
	baseBudget    = 64 << 20
	budgetPerByte = 128
)

var errBadKey = errors.New("a Go map cannot have this key")

// Decode stores the single value in data in what v points to. It never panics, and
// nothing that it stores aliases data. After an error v may be partly filled.
//
// A number that does not fit its target is an error that names the place. Nil
// zeroes its target. As in encoding/json, unknown fields are skipped, and structs
// and maps keep what data does not mention.
//
// An empty interface receives nil, bool, int64 (uint64 above MaxInt64), float64,
// string, []byte, time.Time, []any or map[string]any, and map[any]any if some key
// is not a string. A number beyond every float and integer comes as a json.Number.
//
// Values that began as JSON decode as they would from JSON. From any origin, a string
// can fill a time, a numeric map key or, as base64, a []byte inside the value.
func Decode(data []byte, v any) error { return decode(decoder{reader: reader{data: data}}, v) }

// DecodeExact is like Decode, but an empty interface receives a json.Number wherever a float would
// change the digits. The value can then be encoded again without loss.
func DecodeExact(data []byte, v any) error {
	return decode(decoder{reader: reader{data: data}, useNumber: true}, v)
}

// DecodeJSON is Decode for JSON text.
func DecodeJSON(text []byte, v any) error {
	data, err := Append(nil, json.RawMessage(text), reencodeLimit(text))
	if err != nil {
		return err
	}
	return decode(decoder{reader: reader{data: data}, inJSON: true}, v)
}

func decode(d decoder, v any) (err error) {
	if err := validate(d.data, 0); err != nil {
		return err
	}
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return fmt.Errorf("cannot decode into %T: need a non-nil pointer", v)
	}
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("decoding into %T panicked: %v", v, r)
		}
	}()
	d.budget = baseBudget + budgetPerByte*uint64(len(d.data))
	return d.value(target.Elem(), planFor(target.Type()).elem, false)
}

// decoder reads validated data.
type decoder struct {
	reader
	budget    uint64 // bytes left to allocate
	inJSON    bool   // the value began as JSON, or lies inside one that did
	useNumber bool
}

// spend charges the budget for count values of type t.
func (d *decoder) spend(count uint64, t reflect.Type) error {
	size := uint64(t.Size())
	if size > 0 && count > d.budget/size {
		return fmt.Errorf("%w: %d bytes would expand to too many values of type %s", ErrTooLarge, len(d.data), t)
	}
	d.budget -= count * size
	return nil
}

// value decodes the next value into v. If quoted, a number or boolean may come as a string.
func (d *decoder) value(v reflect.Value, p *plan, quoted bool) error {
	start := d.pos
	t := d.next()
	if t.origin == fromJSON && !d.inJSON {
		d.pos, d.inJSON = start, true
		err := d.value(v, p, quoted)
		d.inJSON = false
		return err
	}
	if t.kind == kindNil {
		return d.null(v, p)
	}

	for derefs := 0; p.kind == reflect.Pointer || holdsPointer(v); derefs++ {
		switch {
		case derefs > MaxDepth:
			return fmt.Errorf("the target is %w", errTooDeep)
		case p.kind == reflect.Interface:
			v = v.Elem()
			p = planFor(v.Type())
		default:
			if err := d.allocate(v); err != nil {
				return err
			}
			v, p = v.Elem(), p.elem
		}
	}

	switch {
	case p.usual.reads|p.json.reads != 0:
		d.pos = start
		return d.byMethod(v, p, t.kind, quoted)
	case p.kind == reflect.String || quotable(p.kind) && t.kind <= kindNegative: // most fields
		return setScalar(v, p, t)
	default:
		return d.byKind(v, p, start, t, quoted)
	}
}

// byKind decodes a value according to the kind of v, ignoring its hooks. t is the value's first token,
// which was read at the offset start.
func (d *decoder) byKind(v reflect.Value, p *plan, start int, t token, quoted bool) error {
	switch {
	case p.kind == reflect.Interface && p.typ.NumMethod() == 0:
		x, err := d.untyped(t)
		if err == nil {
			v.Set(reflect.ValueOf(x))
		}
		return err
	case t.kind == kindMap && p.kind == reflect.Struct && p.typ != timeType:
		return d.fields(v, p, t.n)
	case t.kind == kindMap && p.kind == reflect.Map:
		return d.entries(v, p, t.n)
	case t.kind == kindList && (p.kind == reflect.Slice || p.kind == reflect.Array):
		return d.list(v, p, t.n)
	case p.kind == reflect.Interface && p.typ != errorType:
		return fmt.Errorf("cannot decode into the interface %s, since the concrete type is not stored", p.typ)
	case t.kind == kindString && p.isBytes && (start > 0 || d.inJSON):
		// A top-level string that is not base64 falls through, and is stored as its own bytes.
		if err := setBase64(v, t.body); err == nil || start > 0 {
			return err
		}
	case t.kind == kindFloat && p.kind == reflect.Float32 && d.inJSON:
		t = token{kind: kindNumber, body: t.appendText(nil)} // so that it is not rounded twice
	case t.kind == kindString && quoted && quotable(p.kind):
		var err error
		if t, err = unquote(t); err != nil {
			return err
		}
	}
	return setScalar(v, p, t)
}

// holdsPointer reports whether v is an interface in which the caller has put a pointer to decode into.
func holdsPointer(v reflect.Value) bool {
	return v.Kind() == reflect.Interface && v.Elem().Kind() == reflect.Pointer &&
		!v.Elem().IsNil() && v.Type() != errorType
}

// allocate points v at a new zero value if v is nil.
func (d *decoder) allocate(v reflect.Value) error {
	if !v.IsNil() {
		return nil
	}
	elem := v.Type().Elem()
	if !v.CanSet() {
		return fmt.Errorf("cannot set an embedded pointer to the unexported %s", elem)
	}
	if err := d.spend(1, elem); err != nil {
		return err
	}
	v.Set(reflect.New(elem))
	return nil
}

func (d *decoder) list(v reflect.Value, p *plan, count uint64) error {
	n := int(count)
	if p.kind == reflect.Array {
		if n > v.Len() {
			return fmt.Errorf("a list of %d does not fit in %s", n, p.typ)
		}
		v.SetZero()
	} else {
		if err := d.spend(count, p.elem.typ); err != nil {
			return err
		}
		v.Set(reflect.MakeSlice(p.typ, n, n))
	}
	for i := range n {
		if err := d.value(v.Index(i), p.elem, false); err != nil {
			return atIndex(i, err)
		}
	}
	return nil
}

func (d *decoder) entries(v reflect.Value, p *plan, count uint64) error {
	for _, t := range [...]reflect.Type{p.key.typ, p.elem.typ} {
		if err := d.spend(count, t); err != nil {
			return err
		}
	}
	if v.IsNil() {
		v.Set(reflect.MakeMapWithSize(p.typ, int(count)))
	}
	if count == 0 {
		return nil
	}
	key, elem := reflect.New(p.key.typ).Elem(), reflect.New(p.elem.typ).Elem()
	for range count {
		key.SetZero()
		elem.SetZero()
		entry := d.data[d.pos:]
		if err := d.key(key, p.key); err != nil {
			return atKey(entry, fmt.Errorf("key: %w", err))
		}
		if !quotable(p.key.kind) && p.key.kind != reflect.String && !key.Comparable() {
			return atKey(entry, errBadKey)
		}
		if err := d.value(elem, p.elem, false); err != nil {
			return atKey(entry, err)
		}
		v.SetMapIndex(key, elem)
	}
	return nil
}

// key decodes a map's key. encoding/json calls a key's methods only if the type has UnmarshalText, so
// a key from JSON whose type has only UnmarshalJSON is first decoded by its kind.
func (d *decoder) key(v reflect.Value, p *plan) error {
	if start := d.pos; d.inJSON && p.json.reads == hookJSON {
		if d.byKind(v, p, start, d.next(), true) == nil {
			return nil
		}
		d.pos = start
	}
	return d.value(v, p, true)
}

func (d *decoder) fields(v reflect.Value, p *plan, count uint64) error {
	// The two sets of names differ where a field has a msgpack tag.
	names, otherNames := &p.usual.fields, &p.json.fields
	if d.inJSON {
		names, otherNames = otherNames, names
	}
	for i := range count {
		var f *field
		if i < uint64(len(names.list)) && bytes.HasPrefix(d.data[d.pos:], names.list[i].key) {
			f = &names.list[i] // the usual case: the same type wrote the value
			d.pos += len(f.key)
		} else if name := d.next(); name.kind != kindString {
			return fmt.Errorf("cannot decode a map with %s as a key into %s", name.kind, p.typ)
		} else if f = names.named(name.body); f == nil && d.inJSON {
			f = otherNames.named(name.body)
		}
		if f == nil {
			d.skip(0)
			continue
		}
		if err := d.field(v, f); err != nil {
			return atField(f.name, err)
		}
	}
	return nil
}

func (d *decoder) field(v reflect.Value, f *field) error {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			if err := d.allocate(v); err != nil {
				return err
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	if start := d.pos; f.quoted && d.inJSON {
		if t := d.next(); t.kind == kindString && DecodeJSON(t.body, v.Addr().Interface()) == nil {
			return nil
		}
		d.pos = start
	}
	return d.value(v, f.plan, f.quoted)
}

// untyped decodes the value that begins with t for an empty interface.
func (d *decoder) untyped(t token) (any, error) {
	switch {
	case t.kind == kindList:
		return d.untypedList(t.n)
	case t.kind == kindMap:
		return d.untypedMap(t.n)
	case t.kind == kindExtension:
		return nil, fmt.Errorf("cannot decode msgpack extension %d without its type", int8(t.n))
	case t.kind == kindNumber && d.useNumber:
		if _, fit := nearest(string(t.body)); fit != sameText {
			return json.Number(t.body), nil
		}
	}
	return t.plain(), nil
}

func (d *decoder) untypedList(count uint64) (any, error) {
	list := make([]any, count)
	for i := range list {
		var err error
		if list[i], err = d.untyped(d.next()); err != nil {
			return nil, atIndex(i, err)
		}
	}
	return list, nil
}

func (d *decoder) untypedMap(count uint64) (any, error) {
	named := make(map[string]any, count)
	var mixed map[any]any // the entries whose key is not a string
	for range count {
		entry := d.data[d.pos:]
		t := d.next()
		var err error
		switch t.kind {
		case kindString, kindBinary: // a []byte cannot be a key
			named[string(t.body)], err = d.untyped(d.next())
		case kindList, kindMap, kindExtension:
			err = errBadKey
		default:
			if mixed == nil {
				mixed = make(map[any]any)
			}
			key, _ := d.untyped(t) // the remaining kinds cannot fail
			mixed[key], err = d.untyped(d.next())
		}
		if err != nil {
			return nil, atKey(entry, err)
		}
	}
	if mixed == nil {
		return named, nil
	}
	for key, elem := range named {
		mixed[key] = elem
	}
	return mixed, nil
}
