package codec

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Append appends the encoding of v to dst. If the encoding alone would take more
// than limit bytes, the error wraps ErrTooLarge. After any error the result is
// dst at its old length. Split accepts whatever Append produces.
//
// A json.RawMessage or json.Number, at any depth, is stored as the value that it
// denotes. An integer in it that neither 64 bits nor a float can keep is an error.
func Append(dst []byte, v any, limit int) (out []byte, err error) {
	e := encoders.Get().(*encoder)
	e.output = output{buf: dst, start: len(dst), limit: limit}
	defer func() {
		if r := recover(); r != nil {
			out, err = dst, fmt.Errorf("encoding %T panicked: %v", v, r)
			return // and drop e, whose state is unknown
		}
		e.output = output{}
		encoders.Put(e)
	}()

	err = e.dynamic(v, 0)
	if e.err != nil {
		err = e.err // the size is the fault of the whole value, not of a place in it
	}
	if err != nil {
		return dst, err
	}
	return e.buf, nil
}

type encoder struct {
	output
	wire *msgpack.Encoder // writes to output
}

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	e.wire = msgpack.NewEncoder(&e.output)
	return e
}}

// output is a buffer with a limit. Once it has refused a write it refuses all.
type output struct {
	buf          []byte
	start, limit int
	err          error
}

func (o *output) Write(p []byte) (int, error) {
	if !o.admit(len(p)) {
		return 0, o.err
	}
	o.buf = append(o.buf, p...)
	return len(p), nil
}

func (o *output) WriteByte(c byte) error {
	if o.admit(1) {
		o.buf = append(o.buf, c)
	}
	return o.err
}

func (o *output) admit(size int) bool {
	if o.err == nil && len(o.buf)-o.start+size > o.limit {
		o.err = fmt.Errorf("%w: over the limit of %d bytes", ErrTooLarge, o.limit)
	}
	return o.err == nil
}

// dynamic encodes v, which lies inside depth lists or maps.
func (e *encoder) dynamic(v any, depth int) error {
	switch v := v.(type) {
	case nil:
		return e.wire.EncodeNil()
	case string:
		return e.wire.EncodeString(v)
	case []byte:
		return e.wire.EncodeBytes(v)
	}
	rv := reflect.ValueOf(v)
	return e.value(rv, planFor(rv.Type()), depth)
}

func (e *encoder) value(v reflect.Value, p *plan, depth int) error {
	// Pointers and interfaces add no depth, yet they can form a cycle of their own.
	for hops := 0; p.kind == reflect.Pointer || p.kind == reflect.Interface; hops++ {
		switch {
		case v.IsNil():
			return e.wire.EncodeNil()
		case hops > MaxDepth:
			return errTooDeep
		case p.typ == errorType:
			return e.wire.EncodeString(v.Interface().(error).Error())
		case p.kind == reflect.Pointer:
			v, p = v.Elem(), p.elem
		default:
			v = v.Elem()
			p = planFor(v.Type())
		}
	}
	if (p.kind == reflect.Slice || p.kind == reflect.Map) && v.IsNil() {
		return e.wire.EncodeNil()
	}
	if p.writes != 0 {
		return e.hook(v, p, depth)
	}

	switch p.kind {
	case reflect.Bool:
		return e.wire.EncodeBool(v.Bool())
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return e.wire.EncodeInt(v.Int())
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		return e.wire.EncodeUint(v.Uint())
	case reflect.Float32:
		return e.wire.EncodeFloat32(float32(v.Float()))
	case reflect.Float64:
		return e.wire.EncodeFloat64(v.Float())
	case reflect.String:
		if p.typ == numberType {
			return e.checkedNumber(json.Number(v.String()))
		}
		return e.wire.EncodeString(v.String())
	case reflect.Slice, reflect.Array:
		if p.isBytes {
			return e.bytes(v)
		}
		return e.list(v, p, depth+1)
	case reflect.Map:
		return e.entries(v, p, depth+1)
	case reflect.Struct:
		if p.typ == timeType {
			t, _ := reflect.TypeAssert[time.Time](v)
			return e.wire.EncodeTime(t)
		}
		return e.fields(v, p, depth+1)
	default:
		return fmt.Errorf("cannot encode a %s", p.typ)
	}
}

func (e *encoder) bytes(v reflect.Value) error {
	if v.Kind() == reflect.Array && !v.CanAddr() {
		v = reflect.ValueOf(pointerTo(v)).Elem()
	}
	return e.wire.EncodeBytes(v.Bytes())
}

func (e *encoder) list(v reflect.Value, p *plan, depth int) error {
	if depth > MaxDepth {
		return errTooDeep
	}
	if err := e.wire.EncodeArrayLen(v.Len()); err != nil {
		return err
	}
	for i := range v.Len() {
		if err := e.value(v.Index(i), p.elem, depth); err != nil {
			return atIndex(i, err)
		}
	}
	return nil
}

func (e *encoder) entries(v reflect.Value, p *plan, depth int) error {
	if depth > MaxDepth {
		return errTooDeep
	}
	if err := e.wire.EncodeMapLen(v.Len()); err != nil {
		return err
	}
	key, elem := reflect.New(p.key.typ).Elem(), reflect.New(p.elem.typ).Elem()
	for entry := v.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		elem.SetIterValue(entry)
		start := len(e.buf)
		if err := e.value(key, p.key, depth); err != nil {
			return at("[key]", err)
		}
		if err := e.value(elem, p.elem, depth); err != nil {
			return atKey(e.buf[start:], err)
		}
	}
	return nil
}

func (e *encoder) fields(v reflect.Value, p *plan, depth int) error {
	if depth > MaxDepth {
		return errTooDeep
	}
	start := len(e.buf)
	if err := e.wire.EncodeMapLen(len(p.fields)); err != nil {
		return err
	}
	written := 0
	for i := range p.fields {
		f := &p.fields[i]
		fv, behindNil := v.FieldByIndexErr(f.index)
		if behindNil != nil || f.omits(fv) {
			continue
		}
		if err := e.field(fv, f, depth); err != nil {
			return atField(f.name, err)
		}
		written++
	}
	lowerMapLen(e.buf[start:], written)
	return nil
}

func (e *encoder) field(v reflect.Value, f *field, depth int) error {
	if err := e.wire.EncodeString(f.name); err != nil {
		return err
	}
	start := len(e.buf)
	if err := e.value(v, f.plan, depth); err != nil || !f.quoted {
		return err
	}
	return e.quote(start)
}

// lowerMapLen corrects the count in a map's header without changing its width.
func lowerMapLen(header []byte, n int) {
	switch header[0] {
	case msgpcode.Map16:
		binary.BigEndian.PutUint16(header[1:], uint16(n))
	case msgpcode.Map32:
		binary.BigEndian.PutUint32(header[1:], uint32(n))
	default:
		header[0] = msgpcode.FixedMapLow | byte(n)
	}
}
