package codec_test

import (
	"bytes"
	"encoding/json"
	"math/big"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/dueq/dueq/internal/codec"
)

var malformed = map[string]string{
	"empty":          "",
	"unused code":    "\xc1",
	"huge list":      "\xdd\x7f\xff\xff\xff", // 32 GiB as a []any
	"huge map":       "\xdf\xff\xff\xff\xff",
	"huge string":    "\xdb\xff\xff\xff\xff",
	"huge binary":    "\xc6\xff\xff\xff\xff",
	"huge extension": "\xc9\xff\xff\xff\xff\x01",
	"short integer":  "\xcf\x01",
	"lone key":       "\x81\x01",
	"time's length":  "\xd4\xff\x00",
	"time's nanos":   "\xd7\xff\xff\xff\xff\xff\x00\x00\x00\x00",
	"deep lists":     strings.Repeat("\x91", 1000) + "\x01",
	"deep maps":      strings.Repeat("\x81\x01", 1000) + "\x01",
}

func TestMalformedDataIsRefused(t *testing.T) {
	for name, text := range malformed {
		t.Run(name, func(t *testing.T) {
			_, _, err := codec.Split([]byte(text))
			wantError(t, err, "invalid msgpack")
			wantAllRefuse(t, []byte(text))
		})
	}
	wantAllRefuse(t, []byte{1, 2})
	wantAllRefuse(t, bytes.Repeat([]byte{0x91}, 16<<20))
}

func wantAllRefuse(t *testing.T, data []byte) {
	t.Helper()
	wantError(t, codec.Decode(data, new(any)), "invalid msgpack")
	_, err := codec.JSON(data)
	wantError(t, err, "invalid msgpack")
	_, err = codec.Canonical(nil, data)
	wantError(t, err, "invalid msgpack")
}

func TestSplitReturnsTheFirstValueWithoutAllocating(t *testing.T) {
	first := encode(t, object{"a": []any{1, "b", time.Unix(1, 1), tokyo, make([]int, 70_000), make([]byte, 300)}})
	data := append(bytes.Clone(first), "\xc1rest"...)
	allocs := testing.AllocsPerRun(10, func() {
		value, rest, err := codec.Split(data)
		if err != nil || !bytes.Equal(value, first) || string(rest) != "\xc1rest" {
			t.Fatalf("got %d bytes, then %q, %v", len(value), rest, err)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

type everything struct {
	*Inner
	A []everything
	B map[int8]*everything
	C map[any][]byte
	D time.Time
	E [2]uint16
	F json.RawMessage
	G float32 `json:",string"`
	H *big.Int
	I streamed
	J any
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func FuzzGuard(f *testing.F) {
	for _, text := range malformed {
		f.Add([]byte(text))
	}
	f.Add([]byte(strings.Repeat("\x81", 100) + strings.Repeat("\xa1\"", 101)))
	f.Add(encode(f, nest(codec.MaxDepth, -1.5)))
	f.Add(encode(f, everything{
		Inner: &Inner{}, A: []everything{{}}, B: map[int8]*everything{1: nil}, C: map[any][]byte{true: {1}},
		F: json.RawMessage(`{"a":[1,1.0,"\u00e9"]}`), H: big.NewInt(1), I: streamed{object{"a": 1}},
	}))

	f.Fuzz(func(t *testing.T, data []byte) {
		value, rest, err := codec.Split(data)
		if err != nil || len(rest) > 0 {
			wantAllRefuse(t, data)
		}
		if err != nil {
			return
		}
		if raw, err := msgpack.NewDecoder(bytes.NewReader(data)).DecodeRaw(); err != nil || !bytes.Equal(raw, value) {
			t.Fatalf("Split found %x, the msgpack package %x, %v", value, raw, err)
		}

		before := allocated()
		text, form := render(t, value), canonical(t, value)
		var untyped any
		untypedErr := codec.Decode(value, &untyped)
		for _, err := range []error{untypedErr, codec.Decode(value, new(everything))} {
			if err != nil && strings.Contains(err.Error(), "panicked") {
				t.Error(err)
			}
		}
		if used := allocated() - before; used > 8<<20+2048*uint64(len(value)) {
			t.Errorf("%d bytes took %d of memory", len(value), used)
		}
		if !json.Valid([]byte(text)) || form == "" {
			t.Errorf("JSON %q, canonical form %q", text, form)
		}
		if untypedErr == nil {
			render(t, encode(t, untyped))
		}
	})
}

func FuzzRawJSON(f *testing.F) {
	f.Add(`{"a":[1,-2.5e3,null,true,"\u00e9"],"b":{},"c":18446744073709551615}`)
	f.Add(strings.Repeat("[", 101) + strings.Repeat("]", 101))
	f.Fuzz(func(t *testing.T, text string) {
		data, err := codec.Append(nil, json.RawMessage(text), limit)
		if err != nil {
			return
		}
		if got, want := normalize(t, render(t, data)), normalize(t, text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

// normalize respells JSON the way encoding/json does, except for its numbers.
func normalize(t *testing.T, text string) string {
	t.Helper()
	var v any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&v); err != nil {
		t.Fatal(err)
	}
	out, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}
