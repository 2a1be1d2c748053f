package codec_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/dueq/dueq/internal/codec"
)

var (
	tokyo   = time.Date(2027, 1, 1, 0, 0, 0, 0, time.FixedZone("", 9*3600))
	someID  = uuid.MustParse("6ba7b810-9dad-11d1-80b4-00c04fd430c8")
	someURL = url.URL{Scheme: "https", Host: "example.com", Path: "/a b"}
)

// leaves has a list of values for each of the types from which others are generated.
var leaves = []any{
	[]bool{false, true},
	[]int{0, -1, math.MinInt64, 1<<53 + 1},
	[]uint8{0, 255},
	[]uint64{0, math.MaxUint64},
	[]float32{0, 0.1, 7.038531e-26, math.MaxFloat32},
	[]float64{0, 3, 1e-7, 1e20, 0.30000000000000004},
	[]string{"", "null", "1.50", `"quoted"`, "<é>\x7f\u2028", "2027-01-01T00:00:00+09:00"},
	[][]byte{nil, {}, {0, 255}},
	[]any{nil, 3.0, 0.1, "text", []any{}, object{"a": nil}},
	[]json.Number{"0", "-0", "19.90", "1E3", "1e999", "1.234567890123456789", "123456789012345678901234567890123456789"},
	[]json.RawMessage{[]byte(`null`), []byte(`1.0`), []byte(`"a\/b"`), []byte(`{"z":[1.10,null],"\u00e9":"\ud800"}`)},
	[]time.Time{{}, tokyo, tokyo.UTC(), time.Date(1, 2, 3, 4, 5, 6, 7, time.FixedZone("", -12600))},
	[]uuid.UUID{{}, someID},
	[]uuid.NullUUID{{}, {UUID: someID, Valid: true}},
	[]url.URL{{}, someURL, {Scheme: "HTTP", Path: "no:slash"}},
	[]netip.Addr{{}, netip.MustParseAddr("192.0.2.1")},
	[]net.IP{nil, net.ParseIP("192.0.2.1")},
	[]*big.Int{nil, bigInt("-123456789012345678901234567890")},
	[]*big.Rat{big.NewRat(1, 3)},
	[]charge{{}, {someID, 5}},
	[]crawl{{}, {someURL, 0}, {someURL, 3}},
	[]optionalCrawl{{}, {nil, 3.0}, {&someURL, "note"}},
	[]day{{}, {time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}},
	[]patch{{Set: true}, {true, new(0)}},
	[]cents{0, 1990, math.MaxUint64},
	[]decimal{{"1.5"}, {"19.90"}, {"1.234567890123456789"}},
	[]shout{"", "quiet", "Mixed"},
	[]versioned{{}, {"api", 2}},
	[]indexed{{}, {"word", 4}},
	[]annotated{{}, {1}},
	[]tags{{}, {"a"}},
	[]packed{1, 300},
	[]seconds{0},
	[]struct{}{{}},
	[]Inner{{}, {1, "a", "b"}},
	[]Other{{}, {"c", "d"}},
}

var (
	keyTypes = []reflect.Type{
		reflect.TypeFor[string](), reflect.TypeFor[int](), reflect.TypeFor[uuid.UUID](), reflect.TypeFor[time.Time](),
		reflect.TypeFor[cents](), reflect.TypeFor[packed](), reflect.TypeFor[json.Number](),
		reflect.TypeFor[numberJSONToText](), reflect.TypeFor[stringJSONToText](), reflect.TypeFor[numberTextToJSON](), reflect.TypeFor[hiddenTextToBoth](),
	}
	tagNames   = []string{"", "", "", "a", "A", "F0", "Tied", "-"}
	tagOptions = []string{"", "", ",omitempty", ",omitzero", ",string", ",string,omitempty"}
)

type generator struct{ *rand.Rand }

func pick[T any](g generator, from []T) T { return from[g.IntN(len(from))] }

func (g generator) typ(depth int) reflect.Type {
	if depth == 0 {
		if g.IntN(4) == 0 {
			return reflect.TypeOf(pick(g, pairings)).Elem()
		}
		return reflect.TypeOf(pick(g, leaves)).Elem()
	}
	switch inner := g.IntN(depth); g.IntN(8) {
	case 0:
		return reflect.PointerTo(g.typ(inner))
	case 1:
		return reflect.SliceOf(g.typ(inner))
	case 2:
		return reflect.ArrayOf(g.IntN(3), g.typ(inner))
	case 3:
		return reflect.MapOf(pick(g, keyTypes), g.typ(inner))
	}
	fields := make([]reflect.StructField, 1+g.IntN(3))
	for i := range fields {
		t := g.typ(g.IntN(depth))
		base := t
		if t.Kind() == reflect.Pointer {
			base = t.Elem()
		}
		// StructOf cannot promote methods, so the types that have promoted ones are among the leaves.
		embeddable := base.Kind() == reflect.Struct && reflect.PointerTo(base).NumMethod() == 0
		fields[i] = reflect.StructField{
			Name: fmt.Sprint("F", i), Type: t, Anonymous: embeddable && g.IntN(2) == 0,
			Tag: reflect.StructTag(fmt.Sprintf("json:%q", pick(g, tagNames)+pick(g, tagOptions))),
		}
	}
	return reflect.StructOf(fields)
}

func (g generator) value(t reflect.Type) reflect.Value {
	for _, leaf := range slices.Concat(leaves, pairings) {
		if values := reflect.ValueOf(leaf); values.Type().Elem() == t {
			return values.Index(g.IntN(values.Len()))
		}
	}
	v, size := reflect.New(t).Elem(), g.IntN(4)-1
	switch kind := t.Kind(); {
	case kind == reflect.Struct:
		for i := range t.NumField() {
			v.Field(i).Set(g.value(t.Field(i).Type))
		}
	case kind == reflect.Array:
		for i := range v.Len() {
			v.Index(i).Set(g.value(t.Elem()))
		}
	case size < 0: // nil
	case kind == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		v.Elem().Set(g.value(t.Elem()))
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 0, 0))
		for range size {
			v.Set(reflect.Append(v, g.value(t.Elem())))
		}
	default:
		v.Set(reflect.MakeMap(t))
		for range size {
			v.SetMapIndex(g.value(t.Key()), g.value(t.Elem()))
		}
	}
	return v
}

// throughJSON returns a pointer to what encoding/json makes of the value that v points to.
func throughJSON(v any) (back any, text []byte, err error) {
	back = reflect.New(reflect.TypeOf(v).Elem()).Interface()
	text, err = json.Marshal(v)
	return back, text, cmp.Or(err, json.Unmarshal(text, back))
}

func TestWhatEncodingJSONRoundTripsComesBackEqual(t *testing.T) {
	const seeds = 4000
	compared := 0
	for seed := range uint64(seeds) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		typ := g.typ(g.IntN(4))
		generated := reflect.New(typ)
		generated.Elem().Set(g.value(typ))

		// The first round trip drops what JSON does not keep, such as a hidden field.
		want, _, firstErr := throughJSON(generated.Interface())
		back, text, err := throughJSON(want)
		if firstErr != nil || err != nil || !reflect.DeepEqual(back, want) {
			continue
		}
		compared++
		for how, sent := range map[string]any{
			"a pointer": want, "a value": reflect.ValueOf(want).Elem().Interface(), "JSON": json.RawMessage(text),
		} {
			got := reflect.New(typ).Interface()
			data, err := codec.Append(nil, sent, limit)
			if err = cmp.Or(err, codec.Decode(data, got)); err != nil || !reflect.DeepEqual(got, want) && !differsInUntypedIntegers(how, got, text) {
				gotText, _ := json.Marshal(got)
				t.Errorf("seed %d, %s as %s: %v\ngot  %s\nwant %s", seed, typ, how, err, gotText, text)
			}
		}
		if limited, err := codec.MarshalJSON(want, len(text)); err != nil || string(limited) != string(text) {
			t.Errorf("seed %d, %s: MarshalJSON gave %s, %v; want %s", seed, typ, limited, err, text)
		}
	}
	if compared < seeds*8/10 {
		t.Errorf("only %d of %d values were compared", compared, seeds)
	}
}

func TestEveryPairingOfMethodsComesBackEqual(t *testing.T) {
	for _, values := range pairings {
		byJSON, text, err := throughJSON(pointerTo(values))
		if err != nil || !reflect.DeepEqual(byJSON, pointerTo(values)) {
			t.Fatalf("encoding/json does not round-trip %T: %v", values, err)
		}
		for _, sent := range []any{values, json.RawMessage(text)} {
			got := reflect.New(reflect.TypeOf(values)).Interface()
			if err := codec.Decode(encode(t, sent), got); err != nil || !reflect.DeepEqual(got, byJSON) {
				t.Errorf("%T sent as %T: got %v, %v", values, sent, got, err)
			}
		}
	}
}

func TestALoneMarshalerIsUsedOnlyThroughJSONOrWithoutFields(t *testing.T) {
	sent := []any{price(1990), grade(1), card{"4111"}, sealedCard{"4111"}}
	text, _ := json.Marshal(sent)
	for want, v := range map[string]any{
		`[1990,1,{"Number":"4111"},"****"]`: sent,
		`[19.90,"grade 1","****","****"]`:   json.RawMessage(text),
	} {
		if got := render(t, encode(t, v)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	var back price
	if err := codec.Decode(encode(t, price(1990)), &back); err != nil || back != 1990 {
		t.Errorf("got %d, %v", back, err)
	}
}

func pointerTo(v any) any {
	p := reflect.New(reflect.TypeOf(v))
	p.Elem().Set(reflect.ValueOf(v))
	return p.Interface()
}

// differsInUntypedIntegers excuses JSON's 3, which reaches an empty interface as an int64.
func differsInUntypedIntegers(how string, got any, text []byte) bool {
	again, err := json.Marshal(got)
	return how == "JSON" && err == nil && string(again) == string(text) && holdsUntypedInteger(reflect.ValueOf(got))
}

func holdsUntypedInteger(v reflect.Value) (holds bool) {
	switch v.Kind() {
	case reflect.Interface:
		return v.Elem().Kind() == reflect.Int64
	case reflect.Pointer:
		return holdsUntypedInteger(v.Elem())
	case reflect.Struct:
		for _, field := range v.Fields() {
			holds = holds || holdsUntypedInteger(field)
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, elem := range v.Seq2() {
			holds = holds || holdsUntypedInteger(elem)
		}
	}
	return holds
}

// This covers JSON that no Go value would be marshaled to.
func TestJSONDecodesAsByEncodingJSON(t *testing.T) {
	type target struct {
		Patch, Absent patch
		Timeout       seconds
		ByTimeout     map[seconds]int
		Day           day
		Name          string  `json:",string"`
		Count         *int    `json:",string"`
		Renamed       float32 `json:"a" msgpack:"b"`
		Indexed       []indexed
	}
	for _, text := range []string{
		`{"Patch":null}`, `{"patch":1,"Timeout":5}`, `{"Timeout":"5s","ByTimeout":{"5":1}}`, `{"Day":"2027-01-01"}`,
		`{"Name":"\"Ada\"","Count":"7"}`, `{"Count":null,"a":1.00000005960464477539062501}`, `{"Indexed":[{"word":"abc"},null]}`,
		`{"Timeout":true}`, `{"Timeout":null}`,
	} {
		var got, direct, want target
		wantErr := json.Unmarshal([]byte(text), &want)
		for v, err := range map[*target]error{&got: codec.Decode(encode(t, json.RawMessage(text)), &got), &direct: codec.DecodeJSON([]byte(text), &direct)} {
			if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(*v, want) {
				t.Errorf("%s: got %+v, %v; want %+v, %v", text, *v, err, want, wantErr)
			}
		}
	}
}
