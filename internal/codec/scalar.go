package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
)

// setScalar stores t in v, or returns an error if v cannot hold it.
func setScalar(v reflect.Value, p *plan, t token) error {
	switch t.kind {
	case kindBool:
		if p.kind == reflect.Bool {
			v.SetBool(t.n == 1)
			return nil
		}
	case kindUint, kindNegative, kindFloat, kindNumber:
		if v.CanInt() || v.CanUint() || v.CanFloat() || p.typ == numberType {
			if !setNumber(v, t) {
				return fmt.Errorf("%.64s does not fit in %s", t.text(), p.typ)
			}
			return nil
		}
		// Text such as 12e45678 is more likely an ID than a number.
		if huge, ok := t.plain().(json.Number); ok && p.kind == reflect.String {
			v.SetString(string(huge))
			return nil
		}
	case kindString, kindBinary:
		switch {
		case p.kind == reflect.String:
			v.SetString(string(t.body))
			return nil
		case p.isBytes:
			return setBytes(v, bytes.Clone(t.body))
		case p.typ == errorType:
			v.Set(reflect.ValueOf(errors.New(string(t.body))))
			return nil
		}
	case kindTime, kindZonedTime:
		if p.typ == timeType {
			*v.Addr().Interface().(*time.Time), _ = t.time()
			return nil
		}
		if p.kind == reflect.String {
			v.SetString(t.text())
			return nil
		}
	}
	return fmt.Errorf("cannot decode %s into %s", t.kind, p.typ)
}

// plain returns the Go value of a scalar.
func (t token) plain() any {
	switch t.kind {
	case kindBool:
		return t.n == 1
	case kindUint, kindNegative:
		if t.kind == kindUint && t.n > math.MaxInt64 {
			return t.n
		}
		return int64(t.n)
	case kindFloat:
		return t.float()
	case kindNumber:
		if near, fit := nearest(string(t.body)); fit > outOfRange {
			return near.plain()
		}
		return json.Number(t.body)
	case kindString:
		return string(t.body)
	case kindBinary:
		return bytes.Clone(t.body)
	case kindTime, kindZonedTime:
		instant, _ := t.time()
		return instant
	default:
		return nil
	}
}

// setNumber stores t in v, and reports whether it fits. A float target may round; an integer target
// takes only whole numbers in its range.
func setNumber(v reflect.Value, t token) bool {
	switch {
	case v.CanInt():
		t = t.asInteger()
		fits := t.kind == kindNegative || t.kind == kindUint && t.n <= math.MaxInt64
		if !fits || v.OverflowInt(int64(t.n)) {
			return false
		}
		v.SetInt(int64(t.n))
	case v.CanUint():
		t = t.asInteger()
		if t.kind != kindUint || v.OverflowUint(t.n) {
			return false
		}
		v.SetUint(t.n)
	case v.CanFloat() && t.kind == kindNumber:
		f, err := strconv.ParseFloat(string(t.body), v.Type().Bits())
		if err != nil {
			return false
		}
		v.SetFloat(f)
	case v.CanFloat():
		f := t.number()
		if v.Kind() == reflect.Float32 && math.IsInf(float64(float32(f)), 0) && !math.IsInf(f, 0) {
			return false
		}
		v.SetFloat(f)
	default: // json.Number
		if t.kind == kindFloat && !t.finite() {
			return false
		}
		v.SetString(t.text())
	}
	return true
}

// asInteger turns a float without a fraction into the integer that it equals, since
// numbers that passed through JSON and an interface are all floats.
func (t token) asInteger() token {
	if t.kind == kindNumber {
		t = t.normalized()
	}
	switch f := t.float(); {
	case t.kind != kindFloat || f != math.Trunc(f) || f < -(1<<63) || f >= 1<<64:
		return t
	case f < 0:
		return intToken(int64(f))
	default:
		return token{kind: kindUint, n: uint64(f)}
	}
}

// number returns the float nearest to an integer or a float.
func (t token) number() float64 {
	switch t.kind {
	case kindUint:
		return float64(t.n)
	case kindNegative:
		return float64(int64(t.n))
	default:
		return t.float()
	}
}

func (t token) finite() bool {
	f := t.number()
	return !math.IsNaN(f) && !math.IsInf(f, 0)
}

// setBytes stores b in a slice without copying it, or copies it into an array.
func setBytes(v reflect.Value, b []byte) error {
	if v.Kind() == reflect.Slice {
		v.SetBytes(b)
		return nil
	}
	if len(b) != v.Len() {
		return fmt.Errorf("cannot decode %d bytes into %s", len(b), v.Type())
	}
	copy(v.Bytes(), b)
	return nil
}

func setBase64(v reflect.Value, text []byte) error {
	b, err := base64.StdEncoding.AppendDecode([]byte{}, text)
	if err != nil {
		return fmt.Errorf("a string for %s must be base64: %w", v.Type(), err)
	}
	return setBytes(v, b)
}
