package content

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/dueq/dueq/internal/store"

	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/errs"
)

// Value is a result, a checkpoint or one payload, in msgpack. It is empty if there is none.
type Value string

// Decode decodes the value into target, or returns ErrNotFound if there is none.
func (v Value) Decode(target any) error {
	if v == "" {
		return errs.ErrNotFound
	}
	return codec.Decode([]byte(v), target)
}

// JSON returns the value as JSON, or ErrNotFound if there is none.
func (v Value) JSON() ([]byte, error) {
	if v == "" {
		return nil, errs.ErrNotFound
	}
	return codec.JSON([]byte(v))
}

// Payloads are a task's payloads. There is one, unless MergeBy has collected more.
type Payloads struct {
	encoded   string // msgpack values, one after the other
	isJSON    bool   // each value is bytes that hold JSON
	collected bool   // the task has MergeBy
}

// Decode decodes the only payload into target. Several payloads are an error.
func (p Payloads) Decode(target any) error {
	if !p.collected {
		return p.decodeOne(Value(p.encoded), target)
	}
	values, err := p.Split()
	if err != nil {
		return err
	}
	if len(values) > 1 {
		return fmt.Errorf("%w: MergeBy has collected %d payloads; use DecodeAll", errs.ErrInvalid, len(values))
	}
	return p.decodeOne(values[0], target)
}

// DecodeAll decodes every payload into the slice that slicePtr points to.
func (p Payloads) DecodeAll(slicePtr any) error {
	target := reflect.ValueOf(slicePtr)
	if target.Kind() != reflect.Pointer || target.IsNil() || target.Elem().Kind() != reflect.Slice {
		return errs.Invalid("target", "%T is no pointer to a slice", slicePtr)
	}
	values, err := p.Split()
	if err != nil {
		return err
	}
	slice := reflect.MakeSlice(target.Elem().Type(), len(values), len(values))
	for i, v := range values {
		if err := p.decodeOne(v, slice.Index(i).Addr().Interface()); err != nil {
			return fmt.Errorf("payload %d: %w", i, err)
		}
	}
	target.Elem().Set(slice)
	return nil
}

// JSON returns the payload as JSON. Collected payloads are an array even if there
// is only one, so that the shape does not depend on timing.
func (p Payloads) JSON() ([]byte, error) {
	if !p.collected {
		return p.jsonOf(Value(p.encoded))
	}
	values, err := p.Split()
	texts := make([][]byte, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		texts[i], err = p.jsonOf(values[i])
	}
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(texts, []byte(","))), nil
}

// Split returns each payload, or errs.ErrDamaged if they cannot be told apart.
func (p Payloads) Split() ([]Value, error) {
	var values []Value
	for rest := []byte(p.encoded); len(rest) > 0 || values == nil; {
		first, after, err := codec.Split(rest)
		if err != nil || len(values) == store.MaxCollected || !p.collected && len(after) > 0 {
			return nil, errs.ErrDamaged
		}
		values, rest = append(values, Value(first)), after
	}
	return values, nil
}

func (p Payloads) decodeOne(v Value, target any) error {
	if !p.isJSON {
		return v.Decode(target)
	}
	text, err := p.jsonOf(v)
	if err != nil {
		return err
	}
	return codec.DecodeJSON(text, target)
}

func (p Payloads) jsonOf(v Value) (text []byte, err error) {
	if !p.isJSON {
		return v.JSON()
	}
	err = v.Decode(&text)
	return text, err
}
