package codec

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"
)

// JSON renders the single value in data as compact JSON, with numbers exact and
// maps in their stored order.
//
// Values that JSON lacks become strings: binary data in base64, times in RFC 3339,
// "NaN", "+Inf", "-Inf", and map keys of any other kind. Bytes in a string
// that are not UTF-8 become U+FFFD. A msgpack extension becomes an object with
// the fields "extension" and "data".
func JSON(data []byte) ([]byte, error) {
	if err := validate(data, 0); err != nil {
		return nil, err
	}
	w := jsonWriter{reader: reader{data: data}}
	return w.value(make([]byte, 0, len(data)+len(data)/2), w.next()), nil
}

// jsonWriter renders validated data.
type jsonWriter struct {
	reader
	inKey       bool
	keepEscapes bool // a literal string is written as it was spelled
}

func (w *jsonWriter) value(dst []byte, t token) []byte {
	switch t.kind {
	case kindList:
		dst = append(dst, '[')
		for i := range t.n {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = w.value(dst, w.next())
		}
		return append(dst, ']')
	case kindMap:
		dst = append(dst, '{')
		for i := range t.n {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = append(w.key(dst, w.next()), ':')
			dst = w.value(dst, w.next())
		}
		return append(dst, '}')
	case kindString:
		if t.origin == fromJSON && w.keepEscapes {
			return append(dst, w.data[w.pos-int(t.n):w.pos]...)
		}
		return appendQuoted(dst, t.body)
	case kindExtension:
		return fmt.Appendf(dst, `{"extension":%d,"data":"%s"}`, int8(t.n), t.text())
	}
	if t.kind == kindBinary || t.kind == kindTime || t.kind == kindZonedTime || t.kind == kindFloat && !t.finite() {
		return append(t.appendText(append(dst, '"')), '"')
	}
	return t.appendText(dst)
}

func (w *jsonWriter) key(dst []byte, t token) []byte {
	// Quoting a key within a key would double its backslashes at every level.
	if t.kind == kindString || w.inKey {
		return w.value(dst, t)
	}
	w.inKey = true
	text := w.value(nil, t)
	w.inKey = false
	if text[0] == '"' {
		return append(dst, text...)
	}
	return appendQuoted(dst, text)
}

func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, r := range string(text) {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case r < ' ' || 0x7f <= r && r <= 0x9f: // terminals also interpret the second range
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}

func (t token) text() string { return string(t.appendText(nil)) }

// appendText formats a scalar other than a string, without quotes.
func (t token) appendText(dst []byte) []byte {
	switch t.kind {
	case kindNil:
		return append(dst, "null"...)
	case kindBool:
		return strconv.AppendBool(dst, t.n == 1)
	case kindUint:
		return strconv.AppendUint(dst, t.n, 10)
	case kindNegative:
		return strconv.AppendInt(dst, int64(t.n), 10)
	case kindFloat:
		format, bits := byte('f'), 64
		if size := math.Abs(t.float()); size != 0 && size < 1e-6 || size >= 1e21 {
			format = 'e'
		}
		if t.is32Bit {
			bits = 32
		}
		return strconv.AppendFloat(dst, t.float(), format, -1, bits)
	case kindNumber, kindZonedTime:
		return append(dst, t.body...)
	case kindTime:
		instant, _ := t.time()
		return instant.AppendFormat(dst, time.RFC3339Nano)
	default:
		return base64.StdEncoding.AppendEncode(dst, t.body)
	}
}
