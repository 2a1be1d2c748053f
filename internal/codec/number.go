package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A fit is how well a 64-bit integer or float represents the text of a number, from worst to best.
type fit uint8

const (
	notANumber fit = iota
	outOfRange     // beyond every float, or an integer that would lose digits
	rounded
	sameValue // as 19.9 for 19.90
	sameText
)

// nearest returns the integer or the float that comes nearest to text.
func nearest(text string) (t token, _ fit) {
	integer := !strings.ContainsAny(text, ".eE")
	if integer {
		if i, err := strconv.ParseInt(text, 10, 64); err == nil {
			t = intToken(i)
		} else if u, err := strconv.ParseUint(text, 10, 64); err == nil {
			t = token{kind: kindUint, n: u}
		}
	}
	if t.kind == kindNil {
		f, err := strconv.ParseFloat(text, 64)
		if errors.Is(err, strconv.ErrSyntax) {
			return t, notANumber
		}
		// JSON writers spell floats such as 1e20 in full, and those lose no digit.
		if t = floatToken(f); err != nil || integer && strconv.FormatFloat(f, 'f', -1, 64) != text {
			return t, outOfRange
		}
	}

	switch near := t.appendText(make([]byte, 0, 32)); {
	case string(near) == text:
		return t, sameText
	case significantDigits(string(near)) == significantDigits(text):
		return t, sameValue
	default:
		return t, rounded
	}
}

// isPrintedFloat reports whether text is f printed with 17 digits, as many JSON writers print every
// float.
func isPrintedFloat(text string, f float64) bool {
	return significantDigits(text) == significantDigits(strconv.FormatFloat(f, 'e', 16, 64))
}

func significantDigits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "+-0")
}

// isNumber reports whether text is a JSON number, with no space around it.
func isNumber(text []byte) bool {
	isDigit := func(c byte) bool { return '0' <= c && c <= '9' }
	return len(text) > 0 && (text[0] == '-' || isDigit(text[0])) && isDigit(text[len(text)-1]) && json.Valid(text)
}

// number encodes the text of a number, as a literal unless a msgpack number prints as the same text.
func (e *encoder) number(text string, from origin) error {
	switch t, fit := nearest(text); {
	case len(text) > maxMarked:
		return fmt.Errorf("a number has over %d digits", maxMarked)
	case !isNumber([]byte(text)):
		return fmt.Errorf("%.64q is not a JSON number", text)
	case fit != sameText:
		return e.literal([]byte(text), from)
	case t.kind == kindUint:
		return e.wire.EncodeUint(t.n)
	case t.kind == kindNegative:
		return e.wire.EncodeInt(int64(t.n))
	default:
		return e.wire.EncodeFloat64(t.float())
	}
}

// normalized turns a literal number into the integer or float of the same value, if there is one.
func (t token) normalized() token {
	if t.kind == kindNumber {
		if near, fit := nearest(string(t.body)); fit >= sameValue {
			return near
		}
	}
	return t
}

// unquote reads the number or boolean in a string, which is how JSON has to
// write map keys and fields with the "string" option.
func unquote(t token) (token, error) {
	text := string(t.body)
	switch near, fit := nearest(text); {
	case text == "false":
		return token{kind: kindBool}, nil
	case text == "true":
		return token{kind: kindBool, n: 1}, nil
	case fit == notANumber:
		return near, fmt.Errorf("%.64q is not a number", text)
	case fit == sameText && near.kind != kindFloat:
		return near, nil
	default:
		return token{kind: kindNumber, body: t.body}, nil
	}
}
