package codec

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
)

// Canonical appends the canonical form of the single value in data. Two values have the same canonical
// form exactly if their content is equal. The form is meant for hashing and is not msgpack.
//
// The order of a map, the width of a number, length or time, and JSON's spelling make no difference.
// The kind does: 1 differs from 1.0, a string from binary data, and nil from an empty list. Processes
// compare these hashes, so the form must never change.
func Canonical(dst, data []byte) ([]byte, error) {
	if err := validate(data, 0); err != nil {
		return dst, err
	}
	c := canonicalizer{reader: reader{data: data}}
	return c.value(slices.Grow(dst, 2*len(data))), nil
}

// canonicalizer rewrites validated data.
type canonicalizer struct {
	reader
	scratch []byte
}

// value writes a kind, a number, and then whatever those two announce, so that
// no form is a prefix of another.
func (c *canonicalizer) value(dst []byte) []byte {
	t := c.next().normalized()
	dst = append(dst, byte(t.kind))
	switch t.kind {
	case kindString, kindBinary, kindNumber, kindZonedTime:
		return appendSized(dst, t.body)
	case kindExtension:
		return appendSized(append(dst, byte(t.n)), t.body)
	case kindTime:
		instant, _ := t.time()
		return binary.AppendUvarint(binary.AppendVarint(dst, instant.Unix()), uint64(instant.Nanosecond()))
	case kindFloat:
		if math.IsNaN(t.float()) {
			t.n = math.MaxUint64 // one NaN stands for all
		}
	}

	dst = binary.AppendUvarint(dst, t.n)
	if t.kind == kindMap && t.n > 1 {
		return c.sortedEntries(dst, int(t.n))
	}
	for range t.children() {
		dst = c.value(dst)
	}
	return dst
}

func (c *canonicalizer) sortedEntries(dst []byte, count int) []byte {
	type entry struct{ start, keyEnd, end int }
	entries := slices.Grow(make([]entry, 0, 16), count)
	start := len(dst)
	for range count {
		e := entry{start: len(dst)}
		dst = c.value(dst)
		e.keyEnd = len(dst)
		dst = c.value(dst)
		e.end = len(dst)
		entries = append(entries, e)
	}

	// The sort is stable because the last entry wins if a key is repeated.
	slices.SortStableFunc(entries, func(a, b entry) int {
		return bytes.Compare(dst[a.start:a.keyEnd], dst[b.start:b.keyEnd])
	})
	c.scratch = slices.Grow(c.scratch[:0], len(dst)-start)
	for _, e := range entries {
		c.scratch = append(c.scratch, dst[e.start:e.end]...)
	}
	copy(dst[start:], c.scratch)
	return dst
}

func appendSized(dst, body []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(body))), body...)
}
