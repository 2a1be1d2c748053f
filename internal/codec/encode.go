package codec

import (
	"cmp"
	"encoding/binary"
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
// A json.RawMessage or json.Number, at any depth, is stored as the value that it denotes.
func Append(dst []byte, v any, limit int) ([]byte, error) {
	return encode(dst, limit, func(e *encoder) error { return e.dynamic(v, 0) })
}

// encode runs write with a pooled encoder that appends to dst, and turns a panic into an error.
func encode(dst []byte, limit int, write func(*encoder) error) (out []byte, err error) {
	e := encoders.Get().(*encoder)
	e.output = output{buf: dst, start: len(dst), limit: limit}
	defer func() {
		if r := recover(); r != nil {
			out, err = dst, fmt.Errorf("encoding panicked: %v", r)
			return // and drop e, whose state is unknown
		}
		e.output, e.noTrials = output{}, false
		encoders.Put(e)
	}()

	err = write(e)
	if e.err != nil {
		err = e.err // the size is the fault of the whole value, not of a place in it
	}
	if err != nil {
		return dst, err
	}
	return e.buf, nil
}

// An encoder writes one value. It belongs to a single call of encode, and to the pool in between.
type encoder struct {
	output
	wire *msgpack.Encoder // writes to output
	// noTrials writes every type in its usual form. A trial decodes, and decoding may encode (see
	// encodesAs), which must not start another trial.
	noTrials bool
}

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	e.wire = msgpack.NewEncoder(&e.output)
	return e
}}

// output is a buffer with a size limit. After it has refused one write, it refuses every later write.
type output struct {
	buf          []byte
	start, limit int
	err          error
}

func (o *output) Write(p []byte) (int, error) {
	if !o.accepts(len(p)) {
		return 0, o.err
	}
	o.buf = append(o.buf, p...)
	return len(p), nil
}

func (o *output) WriteByte(c byte) error {
	if o.accepts(1) {
		o.buf = append(o.buf, c)
	}
	return o.err
}

func (o *output) accepts(size int) bool {
	if o.err == nil && len(o.buf)-o.start+size > o.limit {
		o.err = errOverLimit(o.limit)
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
	from, behindPointer := fromGo, false
	// Pointers and interfaces add no depth, yet they can form a cycle of their own.
	for derefs := 0; p.kind == reflect.Pointer || p.kind == reflect.Interface; derefs++ {
		switch {
		case v.IsNil():
			return e.wire.EncodeNil()
		case derefs > MaxDepth:
			return errTooDeep
		case p.typ == errorType:
			return e.wire.EncodeString(v.Interface().(error).Error())
		case p.kind == reflect.Pointer:
			v, p, behindPointer = v.Elem(), p.elem, true
		default:
			v = v.Elem()
			p = planFor(v.Type())
			// A json.Number in an interface comes from a decoder, and may be read into a type of any kind.
			from = fromJSON
		}
	}
	switch {
	case p.isNilable() && v.IsNil() && (!behindPointer || p.usual.writes&jsonHooks == 0):
		return e.wire.EncodeNil()
	case p.kind == reflect.String && p.typ == numberType:
		return e.number(cmp.Or(v.String(), "0"), from)
	case p.needsTrial && !e.noTrials:
		return e.bestForm(v, p, behindPointer, depth)
	default:
		return e.usual(v, p, depth)
	}
}

// usual writes the usual form of v: through its hook if it has one, and otherwise by its kind.
func (e *encoder) usual(v reflect.Value, p *plan, depth int) error {
	if p.usual.writes != 0 {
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
			return e.time(t)
		}
		return e.fields(v, p, depth+1)
	default:
		return fmt.Errorf("cannot encode a %s", p.typ)
	}
}

// time writes a timestamp, or a literal if the time has an offset that RFC 3339 can express.
func (e *encoder) time(t time.Time) error {
	if _, offset := t.Zone(); offset != 0 && offset%60 == 0 {
		if text, err := t.AppendText(make([]byte, 0, len(time.RFC3339Nano))); err == nil {
			return e.literal(text, fromGo)
		}
	}
	return e.wire.EncodeTime(t)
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
	start, fields := len(e.buf), p.usual.fields.list
	if len(fields) == 0 {
		return cmp.Or(p.usual.fields.refuseHiddenData(v), e.wire.EncodeMapLen(0))
	}
	if err := e.wire.EncodeMapLen(len(fields)); err != nil {
		return err
	}
	written := 0
	for i := range fields {
		f := &fields[i]
		fv, present := f.in(v)
		if !present {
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
	if _, err := e.Write(f.key); err != nil {
		return err
	}
	start := len(e.buf)
	if err := e.value(v, f.plan, depth); err != nil || !f.quoted {
		return err
	}
	// The "string" option replaces a number or a boolean with its text.
	r := reader{data: e.buf[start:]}
	if t := r.next(); quotable(pointedTo(f.typ).Kind()) && (kindBool <= t.kind && t.kind <= kindFloat || t.kind == kindNumber) {
		text := t.text()
		e.buf = e.buf[:start]
		return e.wire.EncodeString(text)
	}
	return nil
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
