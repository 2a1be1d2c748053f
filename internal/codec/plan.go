package codec

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// A plan is what encoding and decoding need to know about a type. Plans are cached for the whole
// process, and never change once built, so goroutines share them freely.
type plan struct {
	typ       reflect.Type
	kind      reflect.Kind
	key, elem *plan
	isBytes   bool // a slice or array that is stored as binary data

	// usual has the rules for the type's usual form, and json has the rules of encoding/json.
	usual, json rules
	// promotedFrom lists the embedded fields from which the usual form's hook may be promoted.
	promotedFrom []reflect.StructField
	// needsTrial is true if the usual form may keep less of a value than another form would.
	needsTrial bool
	// alwaysDecodes reports whether every value of the type that Append accepts is sure to decode
	// again.
	alwaysDecodes func() bool
}

// rules describe how a type is written and read in one form.
type rules struct {
	fields fieldSet
	writes hooks // one method at most
	reads  hooks
}

// hooks is a set of ways in which a type encodes or decodes itself.
type hooks uint8

const (
	hookStream  hooks = 1 << iota // msgpack.CustomEncoder and CustomDecoder
	hookMsgpack                   // msgpack.Marshaler and Unmarshaler
	hookText
	hookBinary
	hookJSON

	msgpackHooks = hookStream | hookMsgpack
	jsonHooks    = hookText | hookJSON
)

var (
	timeType   = reflect.TypeFor[time.Time]()
	numberType = reflect.TypeFor[json.Number]()
	rawType    = reflect.TypeFor[json.RawMessage]()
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

func (pl planner) plan(t reflect.Type) *plan {
	if p, ok := pl[t]; ok {
		return p
	}
	p := &plan{typ: t, kind: t.Kind()}
	pl[t] = p

	switch p.kind {
	case reflect.Struct:
		p.usual.fields, p.json.fields = pl.fieldsOf(t, storedTag), pl.fieldsOf(t, jsonTag)
	case reflect.Map:
		p.key, p.elem = pl.plan(t.Key()), pl.plan(t.Elem())
	case reflect.Slice, reflect.Array:
		p.elem = pl.plan(t.Elem())
		p.isBytes = p.elem.kind == reflect.Uint8 && p.elem.usual.writes == 0
	case reflect.Pointer:
		p.elem = pl.plan(t.Elem())
	}
	p.findHooks()
	p.alwaysDecodes = sync.OnceValue(func() bool { return !p.mayNotDecode(map[*plan]bool{}) })
	return p
}

func (p *plan) findHooks() {
	if p.typ == timeType {
		p.usual.reads, p.json.writes = hookText, hookJSON // for the RFC 3339 strings of JSON
		return
	}
	t := reflect.PointerTo(p.typ)
	writers, readers := writersOf(t), readersOf(t)
	p.json.writes, p.json.reads = cmp.Or(writers&hookJSON, writers&hookText), readers&jsonHooks

	// A marshaler without its unmarshaler would break a round trip that encoding by kind allows. So it
	// is used only for an opaque struct, whose encoding by kind would be empty.
	opaque := p.kind == reflect.Struct && len(p.usual.fields.list) == 0
	if paired := writers & (readers | msgpackHooks); paired != 0 || !opaque {
		writers = paired
	}
	if writers&hookJSON == 0 && !opaque {
		readers &^= hookJSON
	}
	p.usual.writes, p.usual.reads = writers&-writers, readers // the lowest bit takes precedence

	if p.kind == reflect.Struct && !opaque {
		p.promotedFrom = slices.DeleteFunc(reflect.VisibleFields(p.typ), func(sf reflect.StructField) bool {
			return !sf.Anonymous || writersOf(reflect.PointerTo(pointedTo(sf.Type)))&p.usual.writes == 0
		})
	}
	if p.usual.writes == 0 {
		p.needsTrial = p.json.writes != 0 && p.json.reads != 0
	} else {
		// encoding/json gives even the text of MarshalText to UnmarshalJSON.
		asJSON := p.usual.writes == p.json.writes && (p.usual.writes == hookJSON || p.json.reads&hookJSON == 0)
		p.needsTrial = len(p.promotedFrom) > 0 || !asJSON && p.usual.writes&msgpackHooks == 0
	}
}

func (p *plan) isNilable() bool { return p.kind == reflect.Slice || p.kind == reflect.Map }

func (p *plan) mayNotDecode(seen map[*plan]bool) bool {
	switch {
	case p == nil || seen[p] || p.typ == timeType || p.typ == errorType:
		return false
	case p.kind == reflect.Interface || p.usual.writes|p.usual.reads|p.json.reads != 0:
		return true
	}
	seen[p] = true
	return p.key.mayNotDecode(seen) || p.elem.mayNotDecode(seen) || slices.ContainsFunc(p.usual.fields.list, func(f field) bool {
		return f.unsettable || f.plan.mayNotDecode(seen)
	})
}

func writersOf(t reflect.Type) hooks {
	return hookIf[msgpack.CustomEncoder](t, hookStream) |
		hookIf[msgpack.Marshaler](t, hookMsgpack) |
		hookIf[encoding.TextMarshaler](t, hookText) |
		hookIf[encoding.BinaryMarshaler](t, hookBinary) |
		hookIf[json.Marshaler](t, hookJSON)
}

func readersOf(t reflect.Type) hooks {
	return hookIf[msgpack.CustomDecoder](t, hookStream) |
		hookIf[msgpack.Unmarshaler](t, hookMsgpack) |
		hookIf[encoding.TextUnmarshaler](t, hookText) |
		hookIf[encoding.BinaryUnmarshaler](t, hookBinary) |
		hookIf[json.Unmarshaler](t, hookJSON)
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
	return pointerToCopy(v)
}

func pointerToCopy(v reflect.Value) any {
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p.Interface()
}
