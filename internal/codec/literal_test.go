package codec_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/dueq/dueq/internal/codec"
)

func TestWithoutLeavesOutOnlyItsDetails(t *testing.T) {
	data := encode(t, []any{json.RawMessage(`[19.90,0.10000000000000001,0.10000000000000002000001]`), struct{ N json.Number }{"1.50"}, cents(1990), tokyo})
	for details, want := range map[codec.Details]string{
		0:                `[[19.90,0.10000000000000001,0.10000000000000002000001],{"N":1.50},19.90,"2027-01-01T00:00:00+09:00"]`,
		codec.Spelling:   `[[19.9,0.1,0.10000000000000002000001],{"N":1.50},19.90,"2027-01-01T00:00:00+09:00"]`,
		codec.Offsets:    `[[19.90,0.10000000000000001,0.10000000000000002000001],{"N":1.50},19.90,"2026-12-31T15:00:00Z"]`,
		codec.AllDetails: `[[19.9,0.1,0.10000000000000002],{"N":1.5},19.9,"2026-12-31T15:00:00Z"]`,
	} {
		if got := render(t, codec.Without(data, details)); got != want {
			t.Errorf("without %b:\ngot  %s\nwant %s", details, got, want)
		}
	}
}

func TestAFloatWith17DigitsIsASpellingUnlessItsTypeNeedsThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 1000 {
		want := random.NormFloat64() * math.Pow10(random.IntN(60)-30)
		text := fmt.Appendf(nil, "%.17g", want)
		var got float64
		if err := msgpack.Unmarshal(codec.Without(encode(t, json.RawMessage(text)), codec.Spelling), &got); err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	const kept = `[0.10000000000000001,[0.10000000000000001],0.12345678901234567]`
	data := encode(t, []any{decimal{"0.10000000000000001"}, []json.Number{"0.10000000000000001"}, json.RawMessage("0.12345678901234567")})
	if got := render(t, codec.Without(data, codec.Spelling)); got != kept {
		t.Errorf("got %s, want %s", got, kept)
	}
}

func TestMsgpackPackageReadsMarkedValues(t *testing.T) {
	var got any
	err := msgpack.Unmarshal(encode(t, json.RawMessage(`{"a":[1.50,"\u0062"]}`)), &got)
	if want := (object{"a": []any{"1.50", `"\u0062"`}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v; want %#v", got, err, want)
	}
	var hooked streamed
	err = codec.Decode(encode(t, json.RawMessage(`{"a":[1.50,"\u0062"]}`)), &hooked)
	if want := (object{"a": []any{1.5, "b"}}); err != nil || !reflect.DeepEqual(hooked.Content, want) {
		t.Errorf("through DecodeMsgpack: got %#v, %v; want %#v", hooked.Content, err, want)
	}
}

func TestDecodeExactGivesWhatEncodesAlike(t *testing.T) {
	const text = `[19.90,1.234567890123456789,0.5,7]`
	var v any
	if err := codec.DecodeExact(encode(t, json.RawMessage(text)), &v); err != nil || render(t, encode(t, v)) != text {
		t.Errorf("got %#v, %v", v, err)
	}
}

func TestMarshalJSONRefuses(t *testing.T) {
	type tree struct{ Left, Right *tree }
	var shared *tree
	for range 90 {
		shared = &tree{shared, shared}
	}
	long := json.RawMessage(`"` + strings.Repeat("a", limit/2) + `"`)
	for name, v := range map[string]any{"a shared tree": shared, "shared JSON": []*json.RawMessage{&long, &long, &long, nil}} {
		if _, err := codec.MarshalJSON(v, limit); !errors.Is(err, codec.ErrTooLarge) {
			t.Errorf("%s: %v", name, err)
		}
	}
	ring := &node{}
	ring.Next = ring
	for want, v := range map[string]any{
		"cyclic": ring, "unsupported value": math.NaN(), "none of the fields": struct{ id int }{1},
	} {
		_, err := codec.MarshalJSON(v, limit)
		wantError(t, err, want)
	}
}

func TestCheckDecodable(t *testing.T) {
	type upload struct{ Body io.Reader }
	type hidden struct{ *unexported }
	wantError(t, codec.CheckDecodable([]upload{{}, {&io.LimitedReader{}}}, limit), "at [1].Body: cannot decode into the interface io.Reader")
	wantError(t, codec.CheckDecodable(hidden{&unexported{1}}, limit), "at Promoted: cannot set an embedded pointer")
	if err := errors.Join(codec.CheckDecodable(upload{}, limit), codec.CheckDecodable(charge{someID, 1}, limit)); err != nil {
		t.Error(err)
	}
	if allocs := testing.AllocsPerRun(10, func() { _ = codec.CheckDecodable(welcome, limit) }); allocs != 0 {
		t.Errorf("%v allocations for plain data", allocs)
	}
}
