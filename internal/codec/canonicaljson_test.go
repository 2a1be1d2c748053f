package codec_test

import (
	"testing"

	"github.com/dueq/dueq/internal/codec"
)

func TestCanonicalJSONKeepsItsBytes(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{` { "b": [1, null], "a": {"d": true, "c": ""} } `, `{"a":{"c":"","d":true},"b":[1,null]}`},
		{`{"a": 1, "a": 2}`, `{"a":2}`},
		{`[1.50, 1E3, -0, 123456789012345678901234567890]`, `[1.50,1E3,-0,123456789012345678901234567890]`},
		{`"\u00e9\/<&>\u2028"`, `"é/\u003c\u0026\u003e\u2028"`},
	} {
		if got, err := codec.CanonicalJSON([]byte(c.text)); err != nil || string(got) != c.want {
			t.Errorf("CanonicalJSON(%s) = %s, %v; want %s", c.text, got, err, c.want)
		}
	}
	for _, text := range []string{``, `{"a":`, `nope`} {
		if got, err := codec.CanonicalJSON([]byte(text)); err == nil {
			t.Errorf("CanonicalJSON(%q) = %s, want an error", text, got)
		}
	}
}
