package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// fromJSON encodes the value that text denotes, keeping the order of its keys.
func (e *encoder) fromJSON(text []byte, depth int) error {
	if !utf8.Valid(text) {
		return errors.New("invalid JSON: not UTF-8")
	}
	if !json.Valid(text) {
		return fmt.Errorf("invalid JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	return e.jsonValue(dec, depth)
}

func (e *encoder) jsonValue(dec *json.Decoder, depth int) error {
	t, err := dec.Token()
	if err != nil {
		return err
	}
	switch t := t.(type) {
	case json.Delim:
		return e.jsonContainer(dec, t, depth+1)
	case json.Number:
		return e.number(string(t))
	default:
		return e.dynamic(t, depth)
	}
}

func (e *encoder) jsonContainer(dec *json.Decoder, open json.Delim, depth int) error {
	if depth > MaxDepth {
		return errTooDeep
	}
	start, values := len(e.buf), 0
	for ; dec.More(); values++ {
		if err := e.jsonValue(dec, depth); err != nil {
			return err
		}
	}
	_, err := dec.Token()
	if err != nil {
		return err
	}

	// Only now is the count known: write the header, then move it to the front.
	end := len(e.buf)
	if open == '{' {
		err = e.wire.EncodeMapLen(values / 2)
	} else {
		err = e.wire.EncodeArrayLen(values)
	}
	e.buf = slices.Insert(e.buf[:end], start, bytes.Clone(e.buf[end:])...)
	return err
}

// checkedNumber encodes a json.Number that may hold any text.
func (e *encoder) checkedNumber(n json.Number) error {
	text, err := json.Marshal(n)
	if err != nil {
		return fmt.Errorf("%.64q is not a JSON number", string(n))
	}
	return e.number(string(text))
}

func (e *encoder) number(text string) error {
	t, err := parseNumber(text)
	if err != nil {
		return err
	}
	switch t.kind {
	case kindUint:
		return e.wire.EncodeUint(t.n)
	case kindNegative:
		return e.wire.EncodeInt(int64(t.n))
	default:
		return e.wire.EncodeFloat64(t.float())
	}
}

func parseNumber(text string) (token, error) {
	integer := !strings.ContainsAny(text, ".eE")
	if integer {
		if i, err := strconv.ParseInt(text, 10, 64); err == nil {
			return intToken(i), nil
		}
		if u, err := strconv.ParseUint(text, 10, 64); err == nil {
			return token{kind: kindUint, n: u}, nil
		}
	}
	f, err := strconv.ParseFloat(text, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return token{}, fmt.Errorf("%.64q is not a number", text)
	}
	// JSON writers spell floats such as 1e20 in full, and those lose no digit.
	if err != nil || integer && strconv.FormatFloat(f, 'f', -1, 64) != text {
		return token{}, fmt.Errorf("the number %.64s does not fit in 64 bits", text)
	}
	return floatToken(f), nil
}

// quote replaces the number or boolean written from start on with its text, for
// the "string" option of a tag.
func (e *encoder) quote(start int) error {
	r := reader{data: e.buf[start:]}
	switch t := r.next(); t.kind {
	case kindBool, kindUint, kindNegative, kindFloat:
		e.buf = e.buf[:start]
		return e.wire.EncodeString(t.text())
	default:
		return nil
	}
}

// unquote reads the number or boolean in a string, which is how JSON has to
// write map keys and fields with the "string" option.
func unquote(t token) (token, error) {
	switch text := string(t.body); text {
	case "false":
		return token{kind: kindBool}, nil
	case "true":
		return token{kind: kindBool, n: 1}, nil
	default:
		return parseNumber(text)
	}
}
