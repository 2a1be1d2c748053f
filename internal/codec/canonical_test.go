package codec_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/dueq/dueq/internal/codec"
)

func canonical(t testing.TB, data []byte) string {
	t.Helper()
	form, err := codec.Canonical(nil, data)
	if err != nil {
		t.Fatalf("Canonical(%x): %v", data, err)
	}
	return string(form)
}

func TestCanonicalIsEqualOnlyForEqualContent(t *testing.T) {
	type raw = json.RawMessage
	groups := [][]any{
		{nil}, {false}, {true}, {0}, {1.0}, {""}, {[]byte{}}, {[]int{}}, {object{}},
		{1, uint8(1), verbatim("\xd1\x00\x01"), verbatim("\xce\x00\x00\x00\x01")},
		{-1, verbatim("\xd1\xff\xff")},
		{uint64(math.MaxUint64)},
		{0.5, float32(0.5), raw(`0.50`), json.Number("5e-1")},
		{raw(`0.50000000000000000001`), json.Number("0.50000000000000000001")}, {raw(`0.50000000000000000002`)},
		{"0.50000000000000000001"},
		{time.Unix(1, 0).In(time.FixedZone("A", 3600)), time.Unix(1, 0).In(time.FixedZone("B", 3600))},
		{math.NaN(), verbatim("\xca\xff\xc0\x00\x01")},
		{"a", verbatim("\xd9\x01a"), raw(`"\u0061"`)},
		{[]byte("a")},
		{[]string{"ab", "c"}}, {[]string{"a", "bc"}}, {[]string{"c", "ab"}},
		{raw(`[[1],2]`)}, {raw(`[[1,2]]`)},
		{time.Unix(1, 0).UTC(), verbatim("\xd7\xff\x00\x00\x00\x00\x00\x00\x00\x01")},
		{time.Unix(1, 1)},
		{verbatim("\xd4\x01a")}, {verbatim("\xd4\x02a")},
		{raw(`{"A":1,"B":{"x":1,"y":2}}`), raw(`{"B":{"y":2,"x":1},"A":1}`), struct{ B, A any }{object{"x": 1, "y": 2}, 1}},
		{raw(`{"A":1,"B":{"x":2,"y":1}}`)},
		{raw(`{"a":1,"a":2}`)}, {raw(`{"a":2,"a":1}`)},
	}
	groupOf := map[string]int{}
	for i, group := range groups {
		form := canonical(t, encode(t, group[0]))
		if j, taken := groupOf[form]; taken {
			t.Errorf("%#v and %#v are alike", groups[j][0], group[0])
		}
		groupOf[form] = i
		for _, v := range group[1:] {
			if canonical(t, encode(t, v)) != form {
				t.Errorf("%#v and %#v differ", group[0], v)
			}
		}
	}
}

// Replicas that run different versions must agree on which payloads merge.
func TestCanonicalFormIsFrozen(t *testing.T) {
	got, err := codec.Canonical([]byte("dst"), encode(t, object{"b": []any{nil, true}, "a": 300}))
	const want = "dst" + "\x08\x02" + "\x05\x01a" + "\x02\xac\x02" + "\x05\x01b" + "\x07\x02\x00\x00\x01\x01"
	if err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
