package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// kind is a msgpack type without its width. The values are part of the
// canonical form, so they must not change.
type kind uint8

const (
	kindNil kind = iota
	kindBool
	kindUint // any integer from zero up, however it was written
	kindNegative
	kindFloat
	kindString
	kindBinary
	kindList
	kindMap
	kindTime
	kindExtension
	kindNumber    // a literal
	kindZonedTime // a literal
)

func (k kind) String() string {
	return [...]string{
		"nil", "a boolean", "an integer", "an integer", "a float", "a string",
		"binary data", "a list", "a map", "a time", "a msgpack extension", "a number", "a time",
	}[k]
}

// timeExtension is the extension type that msgpack reserves for timestamps.
const timeExtension = 0xff

var errTruncated = errors.New("the data ends before its value does")

// token is a whole scalar, or the header of a list or map.
type token struct {
	kind    kind
	is32Bit bool // the float was written in 32 bits
	origin  origin
	// n holds the bits of a boolean or number, the number of entries in a list or map, an extension's
	// type, or the length of a literal string as it was spelled.
	n    uint64
	body []byte // of a string, binary data, a time, an extension or a literal; may alias the input
}

func (t token) float() float64 { return math.Float64frombits(t.n) }

// children returns the number of values that follow the token and belong to it.
func (t token) children() uint64 {
	switch t.kind {
	case kindList:
		return t.n
	case kindMap:
		return 2 * t.n
	default:
		return 0
	}
}

// time reads a literal, or any of the three timestamp layouts.
func (t token) time() (zoned time.Time, ok bool) {
	if t.kind == kindZonedTime {
		ok = zoned.UnmarshalText(t.body) == nil
		return zoned, ok
	}
	var seconds, nanos uint64
	switch len(t.body) {
	case 4:
		seconds = bigEndian(t.body)
	case 8:
		both := bigEndian(t.body)
		seconds, nanos = both&(1<<34-1), both>>34
	case 12:
		seconds, nanos = bigEndian(t.body[4:]), bigEndian(t.body[:4])
	default:
		return time.Time{}, false
	}
	return time.Unix(int64(seconds), int64(nanos)).UTC(), nanos < uint64(time.Second)
}

// reader yields the tokens of data. After an error it yields only nil tokens.
type reader struct {
	data []byte
	pos  int
	err  error
	// skipLiterals leaves literals as strings, since parsing them may allocate.
	skipLiterals bool
}

func (r *reader) next() token {
	if r.pos == len(r.data) {
		r.fail(errTruncated)
		return token{}
	}
	c := r.data[r.pos]
	r.pos++

	// Within a family, each code doubles the width of the one before.
	switch {
	case c <= msgpcode.PosFixedNumHigh:
		return token{kind: kindUint, n: uint64(c)}
	case c <= msgpcode.FixedMapHigh:
		return token{kind: kindMap, n: uint64(c & msgpcode.FixedMapMask)}
	case c <= msgpcode.FixedArrayHigh:
		return token{kind: kindList, n: uint64(c & msgpcode.FixedArrayMask)}
	case c <= msgpcode.FixedStrHigh:
		return token{kind: kindString, body: r.take(uint64(c & msgpcode.FixedStrMask))}
	case c == msgpcode.Nil:
		return token{}
	case c < msgpcode.False:
		r.fail(fmt.Errorf("byte %#x at offset %d is not msgpack", c, r.pos-1))
		return token{}
	case c <= msgpcode.True:
		return token{kind: kindBool, n: uint64(c - msgpcode.False)}
	case c <= msgpcode.Bin32:
		return token{kind: kindBinary, body: r.take(r.uint(1 << (c - msgpcode.Bin8)))}
	case c <= msgpcode.Ext32:
		return r.extension(r.uint(1 << (c - msgpcode.Ext8)))
	case c == msgpcode.Float:
		t := floatToken(float64(math.Float32frombits(uint32(r.uint(4)))))
		t.is32Bit = true
		return t
	case c == msgpcode.Double:
		return token{kind: kindFloat, n: r.uint(8)}
	case c <= msgpcode.Uint64:
		return token{kind: kindUint, n: r.uint(1 << (c - msgpcode.Uint8))}
	case c <= msgpcode.Int64:
		width := uint64(1) << (c - msgpcode.Int8)
		unused := 64 - 8*width
		return intToken(int64(r.uint(width)<<unused) >> unused)
	case c <= msgpcode.FixExt16:
		return r.extension(1 << (c - msgpcode.FixExt1))
	case c <= msgpcode.Str32:
		return r.stringToken(c, r.take(r.uint(1<<(c-msgpcode.Str8))))
	case c <= msgpcode.Array32:
		return containerToken(kindList, c == msgpcode.Array32, r.uint(2<<(c-msgpcode.Array16)))
	case c <= msgpcode.Map32:
		return containerToken(kindMap, c == msgpcode.Map32, r.uint(2<<(c-msgpcode.Map16)))
	default:
		return intToken(int64(int8(c)))
	}
}

func intToken(i int64) token {
	if i < 0 {
		return token{kind: kindNegative, n: uint64(i)}
	}
	return token{kind: kindUint, n: uint64(i)}
}

func floatToken(f float64) token { return token{kind: kindFloat, n: math.Float64bits(f)} }

func (r *reader) extension(size uint64) token {
	t := token{kind: kindExtension, n: r.uint(1)}
	t.body = r.take(size)
	if t.n == timeExtension {
		t.kind = kindTime
		if _, ok := t.time(); !ok {
			r.fail(errors.New("malformed timestamp"))
		}
	}
	return t
}

func (r *reader) uint(width uint64) uint64 { return bigEndian(r.take(width)) }

func (r *reader) take(size uint64) []byte {
	rest := r.data[r.pos:]
	if size > uint64(len(rest)) {
		r.fail(errTruncated)
		return nil
	}
	r.pos += int(size)
	return rest[:size]
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.pos = len(r.data)
}

func bigEndian(b []byte) uint64 {
	if len(b) == 8 {
		return binary.BigEndian.Uint64(b)
	}
	var n uint64
	for _, c := range b {
		n = n<<8 | uint64(c)
	}
	return n
}
