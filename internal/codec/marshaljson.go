package codec

import (
	"encoding/json"
	"fmt"
	"reflect"
)

// MarshalJSON is like json.Marshal, but fails early with ErrTooLarge if the JSON is certain to exceed
// limit bytes. That matters for a tree with shared branches, whose JSON can be huge. Like Append, it
// refuses deep nesting, and a struct whose data is all in fields that are not stored.
func MarshalJSON(v any, limit int) ([]byte, error) {
	s := jsonSizer{limit: limit}
	if err := s.value(reflect.ValueOf(&v).Elem(), 0); err != nil {
		return nil, err
	}
	return json.Marshal(v)
}

// jsonSizer walks a value as encoding/json would, and computes a lower bound on the size of its JSON.
type jsonSizer struct{ size, limit int }

func (s *jsonSizer) value(v reflect.Value, depth int) error {
	for derefs := 0; (v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface) && !v.IsNil(); derefs++ {
		if v = v.Elem(); derefs > MaxDepth {
			return errTooDeep
		}
	}
	if s.size++; s.size > s.limit {
		return errOverLimit(s.limit)
	}
	switch p := planFor(v.Type()); {
	case p.json.writes != 0 && (v.CanAddr() || writersOf(p.typ)&jsonHooks != 0):
		text, err := json.Marshal(pointerTo(v))
		s.size += len(text) - 1
		return err
	case p.kind == reflect.String || p.isBytes:
		s.size += v.Len()
		return nil
	case depth > MaxDepth:
		return errTooDeep
	default:
		return s.children(v, p, depth+1)
	}
}

func (s *jsonSizer) children(v reflect.Value, p *plan, depth int) error {
	switch p.kind {
	case reflect.Struct:
		for _, f := range p.json.fields.list {
			if fv, present := f.in(v); present {
				s.size += len(f.name)
				if err := s.value(fv, depth); err != nil {
					return atField(f.name, err)
				}
			}
		}
		return p.json.fields.refuseHiddenData(v)
	case reflect.Map:
		for key, elem := range v.Seq2() {
			if key.Kind() == reflect.String {
				s.size += key.Len()
			}
			if err := s.value(elem, depth); err != nil {
				return at(fmt.Sprintf("[%.64v]", key), err)
			}
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			if err := s.value(v.Index(i), depth); err != nil {
				return atIndex(i, err)
			}
		}
	}
	return nil
}
