package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/dueq/dueq/internal/codec"
)

type object = map[string]any

func TestDecodeRefuses(t *testing.T) {
	type order struct {
		*Inner
		Items []struct{ Count *uint8 } `json:"items"`
	}
	type endless *endless

	for _, tt := range []struct {
		v, target any
		want      string
	}{
		{300, new(int8), "300 does not fit in int8"},
		{-129, new(int8), "-129 does not fit in int8"},
		{-1, new(uint), "-1 does not fit in uint"},
		{uint64(math.MaxUint64), new(int64), "18446744073709551615 does not fit in int64"},
		{1.5, new(int), "1.5 does not fit"},
		{float64(1 << 63), new(int64), "does not fit"},
		{math.NaN(), new(uint), "NaN does not fit"},
		{json.Number("18446744073709551617"), new(uint64), "18446744073709551617 does not fit"},
		{json.Number("1.0000000000000000001"), new(int), "does not fit in int"},
		{json.RawMessage("1e999"), new(float64), "1e999 does not fit"},
		{1e300, new(float32), "does not fit in float32"},
		{object{"small": 300}, new(order), "at small: 300"},
		{object{"items": []object{{}, {"Count": 256}}}, new(order), "at items[1].Count: 256"},
		{object{"a": 300}, new(map[string]int8), `at ["a"]: 300`},
		{map[int]int{300: 1}, new(map[int8]int), "at [300]: key: 300"},
		{object{"300": 1}, new(map[int8]int), "300 does not fit"},
		{[]int{256}, new([]byte), "at [0]: 256"},
		{[]int{1, 2}, new([1]int), "a list of 2"},
		{[]byte{1}, new([2]byte), "1 bytes into [2]uint8"},
		{[]string{"?"}, new([][]byte), "must be base64"},
		{"1", new(int), "cannot decode a string into int"},
		{object{}, new(time.Time), "cannot decode a map into time.Time"},
		{map[int]int{1: 1}, new(order), "an integer as a key"},
		{map[[1]int]int{{1}: 1}, new(any), "cannot have this key"},
		{map[[1]int]int{{1}: 1}, new(map[any]int), "cannot have this key"},
		{object{"Promoted": 1}, new(struct{ *unexported }), "embedded pointer"},
		{"x", new(panicky), "panicked: boom"},
		{1, new(endless), "cyclic"},
		{1, nil, "non-nil pointer"},
		{1, 0, "non-nil pointer"},
		{1, (*int)(nil), "non-nil pointer"},
		// The timestamp's body reads as the header of a map of four billion.
		{verbatim("\xd7\xff\xdf\xff\xff\xff\xff\x00\x00\x00"), new(streamed), "in place of a map"},
	} {
		wantError(t, codec.Decode(encode(t, tt.v), tt.target), tt.want)
	}
}

func TestDecodeConverts(t *testing.T) {
	when := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	type named struct{ UserID int64 }
	for _, tt := range []struct{ v, want any }{
		{127, int8(127)},
		{-128, int8(-128)},
		{3.0, uint8(3)},
		{-3.0, -3},
		{3, 3.0},
		{"text", []byte("text")},
		{[]byte("text"), "text"},
		{when.In(time.FixedZone("", 3600)), "2030-01-02T04:04:05+01:00"},
		{when.In(time.FixedZone("", 3601)), when}, // RFC 3339 has no such offset
		{when, "2030-01-02T03:04:05Z"},
		{nil, 0},
		{json.Number("9007199254740993"), int64(1<<53 + 1)},
		{json.RawMessage(`{"unknown":[{}],"userid":9007199254740993}`), named{1<<53 + 1}},
		{json.RawMessage(`100000000000000000000`), 1e20},
		{json.RawMessage(`[19.90, 0.10000000000000001]`), []float64{19.9, 0.1}},
		{json.RawMessage(`12e45678`), "12e45678"},
		{json.RawMessage(`[1.0, 1e3, -0]`), []int{1, 1000, 0}},
		{json.RawMessage(`[19.90, 18446744073709551617]`), []any{19.9, json.Number("18446744073709551617")}},
		{named{1}, json.RawMessage(`{"UserID":1}`)},
	} {
		got := reflect.New(reflect.TypeOf(tt.want))
		if err := codec.Decode(encode(t, tt.v), got.Interface()); err != nil || !reflect.DeepEqual(got.Elem().Interface(), tt.want) {
			t.Errorf("%#v: got %#v, %v; want %#v", tt.v, got.Elem(), err, tt.want)
		}
	}
}

func TestDecodeIntoAny(t *testing.T) {
	for _, tt := range []struct{ v, want any }{
		{nil, nil},
		{int8(1), int64(1)},
		{uint64(math.MaxInt64), int64(math.MaxInt64)},
		{uint64(math.MaxInt64 + 1), uint64(math.MaxInt64 + 1)},
		{float32(0.5), 0.5},
		{[]byte{}, []byte{}},
		{[]int{}, []any{}},
		{[]int(nil), nil},
		{object{"a": []any{-1, []byte{2}, nil}}, object{"a": []any{int64(-1), []byte{2}, nil}}},
		{map[any]int{1: 2, "a": 3}, map[any]any{int64(1): int64(2), "a": int64(3)}},
	} {
		var got any = "stale"
		if err := codec.Decode(encode(t, tt.v), &got); err != nil || !reflect.DeepEqual(got, tt.want) {
			t.Errorf("%#v: got %#v, %v; want %#v", tt.v, got, err, tt.want)
		}
	}

	var n int
	var holder any = &n
	if err := codec.Decode(encode(t, 7), &holder); err != nil || n != 7 {
		t.Errorf("through an interface that holds a pointer: %d, %v", n, err)
	}
}

// retainer holds on to the slice that it is given.
type retainer struct{ data []byte }

func (k retainer) MarshalBinary() ([]byte, error)  { return k.data, nil }
func (k *retainer) UnmarshalBinary(b []byte) error { k.data = b; return nil }

func TestDecodedValuesDoNotAliasData(t *testing.T) {
	type all struct {
		Text     string
		Data     []byte
		Any      any
		Raw      msgpack.RawMessage
		Retainer retainer
	}
	want := all{"a", []byte("b"), object{"c": []byte("d")}, msgpack.RawMessage("\xa1e"), retainer{[]byte("f")}}
	data := encode(t, want)
	var got all
	err := codec.Decode(data, &got)
	clear(data)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestDecodeBoundsExpansion(t *testing.T) {
	nils := append([]byte{0xdc, 0xff, 0xff}, bytes.Repeat([]byte{0xc0}, 0xffff)...)
	if err := codec.Decode(nils, new([][1 << 20]byte)); !errors.Is(err, codec.ErrTooLarge) {
		t.Errorf("64 KiB into 64 GiB: %v", err)
	}
	if err := codec.Decode(nils, new([]Inner)); err != nil {
		t.Errorf("64 KiB into small structs: %v", err)
	}
}
