package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// json encodes the value that text denotes, keeping the order of its keys and the spelling of its
// scalars. A top-level list or map is marked as coming from JSON (see literal.go), and with markScalar
// so is a top-level scalar.
func (e *encoder) json(text []byte, markScalar bool, from origin, depth int) error {
	if !utf8.Valid(text) {
		return errors.New("invalid JSON: not UTF-8")
	}
	if !json.Valid(text) {
		return fmt.Errorf("invalid JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	text = bytes.TrimSpace(text)
	in := jsonInput{json.NewDecoder(bytes.NewReader(text)), text, from}
	in.UseNumber()
	return e.jsonValue(in, markScalar || text[0] == '{' || text[0] == '[', depth)
}

type jsonInput struct {
	*json.Decoder
	text []byte
	from origin // of its numbers
}

func (e *encoder) jsonValue(in jsonInput, marked bool, depth int) error {
	start := in.InputOffset()
	t, err := in.Token()
	if err != nil {
		return err
	}
	spelled := bytes.TrimLeft(in.text[start:in.InputOffset()], ",: \t\r\n")
	switch t := t.(type) {
	case json.Delim:
		return e.jsonContainer(in, t, marked, depth+1)
	case json.Number:
		if !marked || len(t) > maxMarked {
			return e.number(string(t), in.from)
		}
	case bool:
		marked = false
	case string:
		marked = marked || !bytes.Equal(spelled, appendQuoted(nil, []byte(t)))
	}
	if marked && len(spelled) <= maxMarked {
		return e.literal(spelled, in.from)
	}
	return e.dynamic(t, depth)
}

func (e *encoder) jsonContainer(in jsonInput, open json.Delim, marked bool, depth int) error {
	if depth > MaxDepth {
		return errTooDeep
	}
	start, values := len(e.buf), 0
	for ; in.More(); values++ {
		if err := e.jsonValue(in, false, depth); err != nil {
			return err
		}
	}
	_, err := in.Token()
	if err != nil {
		return err
	}

	// Only now is the count known: write the header, then move it to the front.
	end := len(e.buf)
	switch {
	case open == '{' && marked:
		err = e.markedHeader(msgpcode.Map32, values/2)
	case open == '{':
		err = e.wire.EncodeMapLen(values / 2)
	case marked:
		err = e.markedHeader(msgpcode.Array32, values)
	default:
		err = e.wire.EncodeArrayLen(values)
	}
	e.buf = slices.Insert(e.buf[:end], start, bytes.Clone(e.buf[end:])...)
	return err
}
