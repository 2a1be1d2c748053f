package codec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// field is a struct field that is stored, possibly one of an embedded struct.
type field struct {
	name  string
	index []int
	typ   reflect.Type
	plan  *plan

	tagged    bool // the name comes from a tag
	omitEmpty bool
	omitZero  bool
	quoted    bool // a number or boolean that is stored as a string
}

// fieldsOf lists the stored fields of t in the order of their declaration.
func fieldsOf(t reflect.Type) []field {
	all := collectFields(t, nil, nil)
	var visible []field
	for i, f := range all {
		hidden := false
		for j, rival := range all {
			hidden = hidden || i != j && rival.hides(f)
		}
		if !hidden {
			visible = append(visible, f)
		}
	}
	return visible
}

// hides settles a contest for a name: the shallower field wins, then the tagged
// one, and in a tie both lose.
func (f field) hides(other field) bool {
	if f.name != other.name {
		return false
	}
	if len(f.index) != len(other.index) {
		return len(f.index) < len(other.index)
	}
	return f.tagged || !other.tagged
}

func collectFields(t reflect.Type, index []int, enclosing []reflect.Type) []field {
	if slices.Contains(enclosing, t) {
		return nil
	}
	var fields []field
	for sf := range t.Fields() {
		base := sf.Type
		if base.Kind() == reflect.Pointer {
			base = base.Elem()
		}
		embedded := sf.Anonymous && base.Kind() == reflect.Struct
		tag := cmp.Or(sf.Tag.Get("msgpack"), sf.Tag.Get("json"))
		if tag == "-" || !sf.IsExported() && !embedded {
			continue
		}

		parts := strings.Split(tag, ",")
		name, options := parts[0], parts[1:]
		path := slices.Concat(index, sf.Index)
		if embedded && name == "" {
			fields = append(fields, collectFields(base, path, append(enclosing, t))...)
			continue
		}
		fields = append(fields, field{
			name:      cmp.Or(name, sf.Name),
			index:     path,
			typ:       sf.Type,
			tagged:    name != "",
			omitEmpty: slices.Contains(options, "omitempty"),
			omitZero:  slices.Contains(options, "omitzero"),
			quoted:    slices.Contains(options, "string") && quotable(base.Kind()),
		})
	}
	return fields
}

// quotable reports whether k is a boolean or a real number.
func quotable(k reflect.Kind) bool { return reflect.Bool <= k && k <= reflect.Float64 }

func (f *field) omits(v reflect.Value) bool {
	return f.omitEmpty && isEmpty(v) || f.omitZero && isZero(v)
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String, reflect.Slice, reflect.Array, reflect.Map:
		return v.Len() == 0
	case reflect.Struct:
		return false
	default:
		return v.IsZero()
	}
}

func isZero(v reflect.Value) bool {
	type zeroer interface{ IsZero() bool }
	zeroerType := reflect.TypeFor[zeroer]()
	switch k := v.Kind(); {
	case k == reflect.Pointer || k == reflect.Interface:
		return v.IsNil() || v.Type().Implements(zeroerType) && v.Interface().(zeroer).IsZero()
	case reflect.PointerTo(v.Type()).Implements(zeroerType):
		return pointerTo(v).(zeroer).IsZero()
	default:
		return v.IsZero()
	}
}

// fieldNamed prefers an exact match to one that ignores letter case.
func (p *plan) fieldNamed(name []byte) *field {
	if f, ok := p.byName[string(name)]; ok {
		return f
	}
	text := string(name)
	for i := range p.fields {
		if strings.EqualFold(p.fields[i].name, text) {
			return &p.fields[i]
		}
	}
	return nil
}
