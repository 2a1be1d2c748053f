package codec

import (
	"bytes"
	"encoding/json"
)

// CanonicalJSON rewrites the first JSON value in text so that spacing, escapes and the order of
// keys make no difference. Numbers keep their spelling, so no digit is lost, and 1.5 differs
// from 1.50. The characters <, > and & are escaped, as by [json.Marshal].
//
// Stored digests are computed from the result, so its bytes must never change.
func CanonicalJSON(text []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var content any
	if err := decoder.Decode(&content); err != nil {
		return nil, err
	}
	return json.Marshal(content)
}
