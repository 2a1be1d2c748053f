package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"runtime"

	"github.com/vmihailenco/msgpack/v5"
)

// hook has v encode itself.
func (e *encoder) hook(v reflect.Value, p *plan, depth int) error {
	if err := e.callHook(pointerTo(v), p.writes, depth); err != nil {
		return fmt.Errorf("marshaling %s: %w", p.typ, err)
	}
	return nil
}

func (e *encoder) callHook(v any, has hooks, depth int) error {
	switch {
	case has&(hookStream|hookMsgpack) != 0:
		start := len(e.buf)
		enc := msgpack.GetEncoder()
		defer msgpack.PutEncoder(enc)
		enc.Reset(&hookOutput{output: &e.output})
		enc.SetCustomStructTag("json")
		if err := enc.Encode(v); err != nil {
			return err
		}
		return guard(e.buf[start:], depth)
	case has&hookText != 0:
		text, err := v.(encoding.TextMarshaler).MarshalText()
		if err != nil {
			return err
		}
		return e.wire.EncodeString(string(text))
	case has&hookBinary != 0:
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
		return e.fromJSON(text, depth)
	}
}

// hookOutput stops an EncodeMsgpack method that is following a cycle. Its
// recursion is out of the encoder's sight, but each level writes a header.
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

// hookFor picks the method with which the type reads a value of kind k, if any.
func (p *plan) hookFor(k kind) hooks {
	switch {
	case p.reads&(hookStream|hookMsgpack) != 0:
		return hookMsgpack
	case k == kindBinary && p.reads&hookBinary != 0:
		return hookBinary
	case k == kindString && p.reads&hookText != 0 && p.writes != hookJSON:
		return hookText
	default:
		return p.reads & hookJSON
	}
}

// unmarshal has v decode itself from one guarded value. The method gets a copy,
// which it may keep.
func unmarshal(data []byte, v any, h hooks) error {
	r := reader{data: data}
	switch h {
	case hookText:
		return v.(encoding.TextUnmarshaler).UnmarshalText(bytes.Clone(r.next().body))
	case hookBinary:
		return v.(encoding.BinaryUnmarshaler).UnmarshalBinary(bytes.Clone(r.next().body))
	case hookJSON:
		text, err := JSON(data)
		if err != nil {
			return err
		}
		return v.(json.Unmarshaler).UnmarshalJSON(text)
	default:
		dec := msgpack.NewDecoder(&hookInput{Reader: bytes.NewReader(data), tokens: r})
		dec.SetCustomStructTag("json")
		return dec.Decode(v)
	}
}

// hookInput keeps the msgpack package from taking an extension's body for a map,
// which it does when it expects one. The guard has not checked lengths in there.
type hookInput struct {
	*bytes.Reader
	tokens reader
	last   token // the one that ends at tokens.pos
}

func (in *hookInput) ReadByte() (byte, error) {
	pos := len(in.tokens.data) - in.Len()
	for in.tokens.pos <= pos && in.Len() > 0 {
		in.last = in.tokens.next()
	}
	isExtension := in.last.kind == kindExtension || in.last.kind == kindTime
	if isExtension && in.Len() > 0 && pos == in.tokens.pos-len(in.last.body) {
		return 0, errors.New("found " + in.last.kind.String() + " in place of a map")
	}
	return in.Reader.ReadByte()
}
