package codec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// plan is what encoding and decoding need to know about a type.
type plan struct {
	typ           reflect.Type
	kind          reflect.Kind
	key, elem     *plan
	fields        []field
	byName        map[string]*field
	isBytes       bool  // a slice or array that is stored as binary data
	writes, reads hooks // the type's own methods that are put to use
}

// hooks is a set of ways in which a type encodes or decodes itself.
type hooks uint8

const (
	hookStream  hooks = 1 << iota // msgpack.CustomEncoder and CustomDecoder
	hookMsgpack                   // msgpack.Marshaler and Unmarshaler
	hookText
	hookBinary
	hookJSON
)

var (
	timeType   = reflect.TypeFor[time.Time]()
	numberType = reflect.TypeFor[json.Number]()
	errorType  = reflect.TypeFor[error]()

	plans sync.Map // reflect.Type to *plan
)

func planFor(t reflect.Type) *plan {
	if p, ok := plans.Load(t); ok {
		return p.(*plan)
	}
	p := planner{}.plan(t)
	plans.Store(t, p)
	return p
}

// planner holds the plans under construction, so that a type may refer to itself.
type planner map[reflect.Type]*plan

func (begun planner) plan(t reflect.Type) *plan {
	if p, ok := begun[t]; ok {
		return p
	}
	p := &plan{typ: t, kind: t.Kind()}
	begun[t] = p

	switch p.kind {
	case reflect.Struct:
		p.fields = fieldsOf(t)
		p.byName = make(map[string]*field, len(p.fields))
		for i := range p.fields {
			f := &p.fields[i]
			f.plan = begun.plan(f.typ)
			p.byName[f.name] = f
		}
	case reflect.Map:
		p.key, p.elem = begun.plan(t.Key()), begun.plan(t.Elem())
	case reflect.Slice, reflect.Array:
		p.elem = begun.plan(t.Elem())
		p.isBytes = p.elem.kind == reflect.Uint8 && p.elem.writes == 0
	case reflect.Pointer:
		p.elem = begun.plan(t.Elem())
	}
	p.findHooks()
	return p
}

func (p *plan) findHooks() {
	if p.typ == timeType {
		p.reads = hookText // for the RFC 3339 strings of JSON
		return
	}
	t := reflect.PointerTo(p.typ)
	p.writes = hookIf[msgpack.CustomEncoder](t, hookStream) |
		hookIf[msgpack.Marshaler](t, hookMsgpack) |
		hookIf[encoding.TextMarshaler](t, hookText) |
		hookIf[encoding.BinaryMarshaler](t, hookBinary) |
		hookIf[json.Marshaler](t, hookJSON)
	p.reads = hookIf[msgpack.CustomDecoder](t, hookStream) |
		hookIf[msgpack.Unmarshaler](t, hookMsgpack) |
		hookIf[encoding.TextUnmarshaler](t, hookText) |
		hookIf[encoding.BinaryUnmarshaler](t, hookBinary) |
		hookIf[json.Unmarshaler](t, hookJSON)

	// Half of a pair would break the round trip that the plain encoding gives,
	// unless that encoding would be empty.
	opaque := p.kind == reflect.Struct && len(p.fields) == 0
	if paired := p.writes & (p.reads | hookStream | hookMsgpack); paired != 0 || !opaque {
		p.writes = paired
	}
	if p.writes&hookJSON == 0 && !opaque {
		p.reads &^= hookJSON
	}
}

func hookIf[Interface any](t reflect.Type, h hooks) hooks {
	if t.Implements(reflect.TypeFor[Interface]()) {
		return h
	}
	return 0
}

// pointerTo returns a pointer to v, or to a copy if v has no address, so that
// methods of either receiver can be called.
func pointerTo(v reflect.Value) any {
	if v.CanAddr() {
		return v.Addr().Interface()
	}
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p.Interface()
}
