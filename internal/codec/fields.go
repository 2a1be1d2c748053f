package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

// field is a struct field that is stored, possibly promoted from an embedded struct.
type field struct {
	name  string
	key   []byte // the name in msgpack
	index []int
	typ   reflect.Type
	plan  *plan

	tagged     bool // the name comes from a tag
	omitEmpty  bool
	omitZero   bool
	quoted     bool // a boolean, number or string with the "string" option
	unsettable bool // it lies behind an embedded pointer to an unexported type
}

// fieldSet holds a struct's fields as one kind of tag names them, in the order of their declaration.
type fieldSet struct {
	list   []field
	byName map[string]*field
	tagOf  func(reflect.StructTag) string
}

func jsonTag(tag reflect.StructTag) string { return tag.Get("json") }

func storedTag(tag reflect.StructTag) string { return cmp.Or(tag.Get("msgpack"), jsonTag(tag)) }

func (pl planner) fieldsOf(t reflect.Type, tagOf func(reflect.StructTag) string) fieldSet {
	s := fieldSet{byName: map[string]*field{}, tagOf: tagOf}
	all := s.collect(t)
	for i, f := range all {
		hidden := false
		for j, rival := range all {
			hidden = hidden || i != j && rival.hides(f)
		}
		if !hidden {
			f.plan = pl.plan(f.typ)
			f.key, _ = msgpack.Marshal(f.name)
			s.list = append(s.list, f)
		}
	}
	slices.SortFunc(s.list, func(a, b field) int { return slices.Compare(a.index, b.index) })
	for i, f := range s.list {
		s.byName[f.name] = &s.list[i]
	}
	return s
}

// hides reports whether f keeps other from being stored under a name that both have. The shallower
// field wins, then the tagged field, and in a tie each hides the other.
func (f field) hides(other field) bool {
	if f.name != other.name {
		return false
	}
	if len(f.index) != len(other.index) {
		return len(f.index) < len(other.index)
	}
	return f.tagged || !other.tagged
}

// collect returns every candidate field of t, breadth first. Like encoding/json, it descends into the
// structs that a struct embeds only at that struct's first occurrence.
func (s *fieldSet) collect(t reflect.Type) (fields []field) {
	seen := map[reflect.Type]bool{}
	for queue := []field{{typ: t}}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for sf := range parent.typ.Fields() {
			base, tag := pointedTo(sf.Type), s.tagOf(sf.Tag)
			embedded := sf.Anonymous && base.Kind() == reflect.Struct
			if tag == "-" || !sf.IsExported() && !embedded {
				continue
			}

			parts := strings.Split(tag, ",")
			name, options := parts[0], parts[1:]
			f := field{
				name:       cmp.Or(name, sf.Name),
				index:      slices.Concat(parent.index, sf.Index),
				typ:        sf.Type,
				tagged:     name != "",
				omitEmpty:  slices.Contains(options, "omitempty"),
				omitZero:   slices.Contains(options, "omitzero"),
				quoted:     slices.Contains(options, "string") && (quotable(base.Kind()) || base.Kind() == reflect.String),
				unsettable: parent.unsettable || base != sf.Type && !sf.IsExported(),
			}
			if !embedded || f.tagged {
				fields = append(fields, f)
			} else if f.typ = base; !seen[parent.typ] {
				queue = append(queue, f)
			}
		}
		seen[parent.typ] = true
	}
	return fields
}

// pointedTo returns t, or what it points to if it is a pointer.
func pointedTo(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// refuseHiddenData returns an error for a struct that holds data but has no field that is stored. Such
// a struct would be decoded as zero, and would be equal to every other value of its type.
func (s *fieldSet) refuseHiddenData(v reflect.Value) error {
	for i := 0; len(s.list) == 0 && i < v.NumField(); i++ {
		switch sf, fv := v.Type().Field(i), v.Field(i); {
		case s.tagOf(sf.Tag) == "-" || fv.IsZero():
		case sf.Anonymous && fv.Kind() == reflect.Struct && s.refuseHiddenData(fv) == nil:
		default:
			return fmt.Errorf(`none of the fields of %s is stored: export them, give it marshaling methods, or tag it json:"-"`, v.Type())
		}
	}
	return nil
}

// quotable reports whether k is a boolean or a real number.
func quotable(k reflect.Kind) bool { return reflect.Bool <= k && k <= reflect.Float64 }

// in returns the field of the struct v, and reports whether it is written.
func (f *field) in(v reflect.Value) (reflect.Value, bool) {
	fv, nilPointerErr := v.FieldByIndexErr(f.index)
	omitted := nilPointerErr != nil || f.omitEmpty && isEmpty(fv) || f.omitZero && isZero(fv)
	return fv, !omitted
}

func (f *field) isSetIn(v reflect.Value) bool {
	fv, present := f.in(v)
	return present && !fv.IsZero()
}

// isWithin reports whether f is the embedded field, lies inside it, or contains it.
func (f *field) isWithin(embedded reflect.StructField) bool {
	n := min(len(f.index), len(embedded.Index))
	return slices.Equal(f.index[:n], embedded.Index[:n])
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
		holdsNil := v.Elem().Kind() == reflect.Pointer && v.Elem().IsNil()
		return v.IsNil() || v.Type().Implements(zeroerType) && (holdsNil || v.Interface().(zeroer).IsZero())
	case reflect.PointerTo(v.Type()).Implements(zeroerType):
		return pointerTo(v).(zeroer).IsZero()
	default:
		return v.IsZero()
	}
}

// named returns the field with a name, or nil. It prefers an exact match to a case-insensitive match.
func (s *fieldSet) named(name []byte) *field {
	if f, ok := s.byName[string(name)]; ok {
		return f
	}
	text := string(name)
	for i := range s.list {
		if strings.EqualFold(s.list[i].name, text) {
			return &s.list[i]
		}
	}
	return nil
}
