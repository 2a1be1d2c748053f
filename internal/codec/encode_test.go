package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/dueq/dueq/internal/codec"
)

const limit = 1 << 20

func encode(t testing.TB, v any) []byte {
	t.Helper()
	data, err := codec.Append(nil, v, limit)
	if err != nil {
		t.Fatalf("Append(%T): %v", v, err)
	}
	return data
}

func render(t testing.TB, data []byte) string {
	t.Helper()
	text, err := codec.JSON(data)
	if err != nil {
		t.Fatalf("JSON(%x): %v", data, err)
	}
	return string(text)
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one containing %q", err, part)
	}
}

func nest(depth int, v any) any {
	for range depth {
		v = []any{v}
	}
	return v
}

type node struct{ Next *node }

// verbatim marshals as its own bytes, whatever they are.
type verbatim string

func (v verbatim) MarshalMsgpack() ([]byte, error) { return []byte(v), nil }

type panicky struct{}

func (panicky) MarshalText() ([]byte, error) { panic("boom") }
func (*panicky) UnmarshalText([]byte) error  { panic("boom") }

// streamed uses the msgpack package's own walk for its content.
type streamed struct{ Content map[string]any }

func (s *streamed) EncodeMsgpack(e *msgpack.Encoder) error { return e.Encode(s.Content) }
func (s *streamed) DecodeMsgpack(d *msgpack.Decoder) error { return d.Decode(&s.Content) }

// optional can only be stored through its JSON methods.
type optional struct{ n int }

func (o optional) MarshalJSON() ([]byte, error)  { return json.Marshal(o.n) }
func (o *optional) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &o.n) }

// level can write its text but not read it.
type level int

func (level) MarshalText() ([]byte, error) { return []byte("high"), nil }

// timed has the methods of its Time, which know nothing of Count.
type timed struct {
	time.Time
	Count int
}

type Inner struct {
	Small          int8 `json:"small"`
	Shadowed, Tied string
}

type Other struct{ Tied, Extra string }

type unexported struct{ Promoted int }

func TestStructsFollowEncodingJSON(t *testing.T) {
	type tagged struct {
		Inner
		*Other
		unexported
		Shadowed int
		Renamed  string         `json:"name"`
		Secret   chan int       `json:"-"`
		Empty    []int          `json:"empty,omitempty"`
		Count    int            `json:",omitempty"`
		Zero     time.Time      `json:"zero,omitzero"`
		Pointer  *time.Time     `json:"pointer,omitzero"`
		Pair     [2]int         `json:"pair,omitzero"`
		ID       int64          `json:"id,string"`
		On       *bool          `json:"on,string"`
		ByNumber map[int]string `json:"by_number"`
		Data     []byte
		private  int
	}
	when := time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)
	for _, v := range []tagged{
		{},
		{Empty: []int{}, Zero: time.Time{}.Local(), Pointer: &time.Time{}, private: 1},
		{
			Inner: Inner{1, "a", "b"}, Other: &Other{"c", "d"}, unexported: unexported{2}, Shadowed: 3,
			Renamed: "e", Secret: make(chan int), Empty: []int{4}, Count: 5, Zero: when, Pointer: &when,
			Pair: [2]int{6, 7}, ID: math.MaxInt64, On: new(true), ByNumber: map[int]string{8: "f"}, Data: []byte{9},
		},
	} {
		text, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		if got := render(t, encode(t, v)); got != string(text) {
			t.Errorf("got  %s\nwant %s", got, text)
		}
		var want tagged
		if err := json.Unmarshal(text, &want); err != nil {
			t.Fatal(err)
		}
		for _, payload := range []any{v, json.RawMessage(text)} {
			var got tagged
			if err := codec.Decode(encode(t, payload), &got); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("from %T: got %+v, %v; want %+v", payload, got, err, want)
			}
		}
	}
}

func TestRoundTrip(t *testing.T) {
	type self struct {
		*self
		N int
	}
	for _, v := range []any{
		"", "héllo\xff", true, math.MinInt64, uint64(math.MaxUint64), float32(0.1), math.Inf(-1),
		[]byte(nil), []byte{}, []byte{1}, [2]byte{1, 2}, []int(nil), []int{}, []string{}, [2]int{1, 2},
		map[string]int(nil), map[string]int{}, map[[2]int]bool{{1, 2}: true}, map[string][]int{"a": {1}, "b": nil},
		time.Time{}, time.Unix(1, 0).UTC(), time.Unix(1<<33, 5).UTC(), time.Unix(-1, 5).UTC(), time.Minute,
		node{Next: &node{}}, self{self: nil, N: 1}, struct{ Err error }{errors.New("no")},
		netip.MustParseAddr("192.0.2.1"), *new(big.Int).Lsh(big.NewInt(1), 100), url.URL{Scheme: "a", Host: "b"},
		seconds(time.Minute), labeled{uuid.Max, 1}, struct{ labeled }{labeled{Count: 1}}, timed{Time: time.Unix(1, 0).UTC()}, struct{ id int }{},
		optional{7}, level(3), streamed{map[string]any{"a": "b"}}, msgpack.RawMessage{0x91, 1},
		json.Number("18446744073709551615"), struct{ Raw json.RawMessage }{json.RawMessage(`{"b":[],"a":1}`)},
	} {
		got := reflect.New(reflect.TypeOf(v))
		if err := codec.Decode(encode(t, v), got.Interface()); err != nil || !reflect.DeepEqual(got.Elem().Interface(), v) {
			t.Errorf("%#v came back as %#v, %v", v, got.Elem(), err)
		}
	}
}

func TestMsgpackPackageReadsWideStruct(t *testing.T) {
	type wide struct {
		A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P int `json:",omitempty"`
		Both                                           int `json:"json" msgpack:"msgpack"`
	}
	var got map[string]int
	err := msgpack.Unmarshal(encode(t, wide{P: -300, Both: 1}), &got)
	if want := map[string]int{"P": -300, "msgpack": 1}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestAppendLimit(t *testing.T) {
	prefix := []byte("prefix")
	for _, v := range []any{nil, "text", []byte("data"), Inner{}, json.RawMessage(`[1,{"a":2}]`), verbatim("\xa1a")} {
		want := encode(t, v)
		got, err := codec.Append(prefix, v, len(want))
		if err != nil || !bytes.Equal(got, append([]byte("prefix"), want...)) {
			t.Errorf("%#v at its exact size: %q, %v", v, got, err)
		}
		got, err = codec.Append(prefix, v, len(want)-1)
		if !errors.Is(err, codec.ErrTooLarge) || string(got) != "prefix" {
			t.Errorf("%#v one byte over: %q, %v", v, got, err)
		}
	}

	var doubling any
	for range 90 {
		doubling = []any{doubling, doubling}
	}
	if _, err := codec.Append(nil, doubling, limit); !errors.Is(err, codec.ErrTooLarge) {
		t.Errorf("a value of 2^90 elements: %v", err)
	}
}

func TestAppendAndSplitAgreeOnDepth(t *testing.T) {
	for _, innermost := range []any{[]int{}, map[int]int{}, struct{}{}, json.RawMessage("{}"), verbatim("\x90")} {
		data := encode(t, nest(codec.MaxDepth-1, innermost))
		if _, _, err := codec.Split(data); err != nil {
			t.Errorf("%T: %v", innermost, err)
		}
		_, _, err := codec.Split(append([]byte{0x91}, data...))
		wantError(t, err, "nested more than 100")
		_, err = codec.Append(nil, nest(codec.MaxDepth, innermost), limit)
		wantError(t, err, "nested more than 100")
	}
}

func TestAppendRefuses(t *testing.T) {
	ring := &node{}
	ring.Next = ring
	loop := map[string]any{}
	loop["self"] = loop
	var pointer any
	pointer = &pointer

	for name, tt := range map[string]struct {
		v    any
		want string
	}{
		"struct cycle":    {ring, "cyclic"},
		"map cycle":       {loop, "cyclic"},
		"pointer cycle":   {pointer, "cyclic"},
		"cycle in a hook": {streamed{loop}, "cyclic"},
		"chan":            {map[string]any{"c": []any{0, make(chan int)}}, `at ["c"][1]: cannot encode a chan int`},
		"func":            {struct{ F func() }{}, "at F: cannot encode a func()"},
		"complex":         {1i, "complex128"},
		"panic":           {panicky{}, "panicked: boom"},
		"truncated":       {verbatim("\x92\x01"), "codec_test.verbatim: invalid msgpack"},
		"none, then two":  {[]verbatim{"", "\x01\x02"}, "at [0]"},
		"two values":      {verbatim("\x01\x02"), "after 1 of 2 bytes"},
		"bad JSON":        {json.RawMessage(`{"a":`), "invalid JSON"},
		"two JSON values": {json.RawMessage(`1 2`), "invalid JSON"},
		"JSON not UTF-8":  {json.RawMessage("\"\xff\""), "not UTF-8"},
		"bad number":      {json.Number("0x10"), "not a JSON number"},
		"endless number":  {json.Number(strings.Repeat("1", 1<<16)), "over 65535 digits"},
		"nothing stored":  {[]struct{ id int }{{}, {1}}, "at [1]: none of the fields of struct { id int } is stored"},
		"promoted method": {timed{time.Now(), 1}, "would lose its field Count, since the embedded time.Time marshals it"},
		"promoted twice":  {struct{ timed }{timed{Count: 1}}, "would lose its field Count"},
		"promoted msgpack": {struct {
			*streamed
			Count int
		}{&streamed{}, 1}, "would lose its field Count"},
		"no whole form": {crawl{url.URL{User: url.User("ada")}, 1}, "would lose its field Depth"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := codec.Append([]byte("kept"), tt.v, math.MaxInt)
			wantError(t, err, tt.want)
			if string(got) != "kept" {
				t.Errorf("dst became %q", got)
			}
		})
	}
}
