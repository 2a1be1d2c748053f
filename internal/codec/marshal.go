package codec

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"runtime"

	"github.com/vmihailenco/msgpack/v5"
)

// hook encodes v by calling its own marshaling method.
func (e *encoder) hook(v reflect.Value, p *plan, depth int) error {
	if err := e.callHook(pointerTo(v), p, depth); err != nil {
		return fmt.Errorf("marshaling %s: %w", p.typ, err)
	}
	return nil
}

func (e *encoder) callHook(v any, p *plan, depth int) error {
	switch p.usual.writes {
	case hookStream, hookMsgpack:
		start := len(e.buf)
		enc := msgpack.GetEncoder()
		defer msgpack.PutEncoder(enc)
		enc.Reset(&hookOutput{output: &e.output})
		enc.SetCustomStructTag("json")
		if err := enc.Encode(v); err != nil {
			return err
		}
		return validate(e.buf[start:], depth)
	case hookText:
		text, err := v.(encoding.TextMarshaler).MarshalText()
		if err != nil {
			return err
		}
		return e.wire.EncodeString(string(text))
	case hookBinary:
		data, err := v.(encoding.BinaryMarshaler).MarshalBinary()
		if err != nil {
			return err
		}
		return e.wire.EncodeBytes(data)
	default:
		text, err := v.(json.Marshaler).MarshalJSON()
		if err != nil {
			return err
		}
		// The null of a slice or a map must differ from its nil.
		return e.ownJSON(text, p, p.isNilable(), depth)
	}
}

// hookOutput stops an EncodeMsgpack method that is following a cycle. The encoder cannot see that
// method's recursion, but each level writes a header, so hookOutput checks the depth of the stack at
// intervals.
type hookOutput struct {
	*output
	headers int
}

func (o *hookOutput) WriteByte(c byte) error {
	const checkEvery, maxFrames = 1024, 20_000
	if o.headers++; o.headers%checkEvery == 0 {
		var frame [1]uintptr
		if runtime.Callers(maxFrames, frame[:]) > 0 {
			o.err = errTooDeep
		}
	}
	return o.output.WriteByte(c)
}
