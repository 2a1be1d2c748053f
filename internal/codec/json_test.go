package codec_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"
)

func TestJSON(t *testing.T) {
	for _, tt := range []struct {
		v    any
		want string
	}{
		{nil, `null`},
		{[]int64{math.MaxInt64, 1<<53 + 1, math.MinInt64}, `[9223372036854775807,9007199254740993,-9223372036854775808]`},
		{[]any{float32(0.1), 1e21, 1e-7, 2.0}, `[0.1,1e+21,1e-07,2]`},
		{[]float64{math.NaN(), math.Inf(1), math.Inf(-1)}, `["NaN","+Inf","-Inf"]`},
		{[]byte("hi"), `"aGk="`},
		{time.Date(2030, 1, 2, 3, 4, 5, 6000, time.FixedZone("", 3600)), `"2030-01-02T03:04:05.000006+01:00"`},
		{[]int{}, `[]`},
		{"<é>\"\\\n\x1b\xff", `"<é>\"\\\n\u001b` + "\ufffd\""},
		{map[int]bool{-1: true}, `{"-1":true}`},
		{map[any]int{nil: 1}, `{"null":1}`},
		{map[[1]byte]int{{0}: 1}, `{"AA==":1}`},
		{map[[1]string]int{{"a"}: 1}, `{"[\"a\"]":1}`},
		{json.RawMessage(`{"z": 1, "a": {}, "m": null}`), `{"z":1,"a":{},"m":null}`},
		{json.RawMessage(`[1.50, 1e999, "\u00e9"]`), `[1.50,1e999,"é"]`},
		{verbatim("\xd4\x05\x00"), `{"extension":5,"data":"AA=="}`},
	} {
		if got := render(t, encode(t, tt.v)); got != tt.want {
			t.Errorf("%#v: got %s, want %s", tt.v, got, tt.want)
		}
	}
}

func TestJSONOfKeysWithinKeysStaysSmall(t *testing.T) {
	data := strings.Repeat("\x81", 100) + "\xa1\"" + strings.Repeat("\x01", 100)
	if got := render(t, []byte(data)); len(got) > 1000 || !json.Valid([]byte(got)) {
		t.Errorf("got %d bytes: %.100s", len(got), got)
	}
}
