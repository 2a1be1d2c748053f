package codec

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// JSON can express some details that msgpack cannot. Extension types cannot carry them, because the
// first release refuses those. So such a value is marked, by a header that is wider than its length
// needs. The first release never writes such a header, and reads it like any other. A literal is a
// scalar that is stored as text under a marked string header.
//
//	map 32, array 32   The value began as JSON.
//	str 32             A literal: a scalar as JSON spelled it, or a time with its offset.
//	str 8              A literal number whose Go type needs the exact text, as json.Number does.
//
// A length of over maxMarked needs the widest header anyway, and so cannot be marked.
const maxMarked = math.MaxUint16

// origin is where a marked token came from. It is zero for a token that is not marked.
type origin uint8

const (
	fromJSON origin = iota + 1
	fromGo
)

func (e *encoder) markedHeader(code byte, length int) error {
	_, err := e.Write(binary.BigEndian.AppendUint32([]byte{code}, uint32(length)))
	return err
}

func (e *encoder) literal(text []byte, from origin) (err error) {
	if from == fromGo && len(text) <= int(msgpcode.FixedStrMask) && isNumber(text) {
		_, err = e.Write([]byte{msgpcode.Str8, byte(len(text))})
	} else {
		err = e.markedHeader(msgpcode.Str32, len(text))
	}
	if err == nil {
		_, err = e.Write(text)
	}
	return err
}

func containerToken(k kind, widest bool, count uint64) token {
	if widest && count <= maxMarked {
		return token{kind: k, n: count, origin: fromJSON}
	}
	return token{kind: k, n: count}
}

func (r *reader) stringToken(code byte, body []byte) token {
	switch {
	case r.skipLiterals:
	case code == msgpcode.Str8 && len(body) <= int(msgpcode.FixedStrMask) && isNumber(body):
		return token{kind: kindNumber, body: body, origin: fromGo}
	case code != msgpcode.Str32 || len(body) > maxMarked || len(body) == 0:
	case isNumber(body):
		return token{kind: kindNumber, body: body, origin: fromJSON}
	case string(body) == "null":
		return token{kind: kindNil, origin: fromJSON}
	case body[0] == '"':
		if text := ""; json.Unmarshal(body, &text) == nil {
			return token{kind: kindString, body: []byte(text), n: uint64(len(body)), origin: fromJSON}
		}
	case new(time.Time).UnmarshalText(body) == nil:
		return token{kind: kindZonedTime, body: body, origin: fromGo}
	}
	return token{kind: kindString, body: body}
}

// Details is a set of the kinds of detail that literals preserve.
type Details uint8

const (
	// Spelling is how JSON wrote a scalar: 19.90 for 19.9, 0.10000000000000001 for the float 0.1,
	// or "\u00e9" for "é".
	Spelling Details = 1 << iota
	// Digits are the exact digits of a number, where a float would round them or its Go type needs them.
	Digits
	// Offsets are the offsets of times from UTC.
	Offsets

	// AllDetails is what the first release does not keep.
	AllDetails = Spelling | Digits | Offsets
)

// Without returns the output of Append with some details left out. Each literal that holds such a
// detail is replaced by plain msgpack, which the first release can read, whereas it takes a literal
// for a string. Only a number beyond the range of every float and integer has no replacement. If
// nothing changes, the result is data itself.
func Without(data []byte, details Details) []byte {
	var out []byte
	copied := 0
	for r := (reader{data: data}); r.pos < len(data); {
		start := r.pos
		t := r.next()
		if t.origin == 0 || t.detail()&details == 0 {
			continue
		}
		plain, _ := msgpack.Marshal(t.plain())
		out, copied = append(append(out, data[copied:start]...), plain...), r.pos
	}
	if copied == 0 {
		return data
	}
	return append(out, data[copied:]...)
}

// detail returns what a marked token preserves that plain msgpack would lose.
func (t token) detail() Details {
	switch t.kind {
	case kindList, kindMap:
		return 0
	case kindZonedTime:
		return Offsets
	case kindNumber:
		if near, fit := nearest(string(t.body)); fit == outOfRange {
			return 0
		} else if t.origin == fromGo || fit == rounded && !isPrintedFloat(string(t.body), near.float()) {
			return Digits
		}
	}
	return Spelling
}
