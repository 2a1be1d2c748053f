package codec_test

import (
	"cmp"
	"encoding/json"
	"fmt"
)

// This file has the mismatched pairs of marshaler and unmarshaler that encoding/json round-trips. Each
// pair is declared on a struct with a hidden field, a struct with an exported field, a number and a
// string. A type's name lists its marshalers, "To", and its unmarshalers. If a type has both the JSON
// and the text method, encoding/json calls the JSON method, so the text method is made useless.

var pairings = []any{
	[]hiddenJSONToText{{}, {7}}, []exportedJSONToText{{}, {7}},
	[]numberJSONToText{0, 7}, []stringJSONToText{"", "a", "#a"},
	[]hiddenTextToJSON{{}, {7}}, []exportedTextToJSON{{}, {7}},
	[]numberTextToJSON{0, 7}, []stringTextToJSON{"", "a", "#a"},
	[]hiddenBothToText{{}, {7}}, []exportedBothToText{{}, {7}},
	[]numberBothToText{0, 7}, []stringBothToText{"", "a", "#a"},
	[]hiddenBothToJSON{{}, {7}}, []exportedBothToJSON{{}, {7}},
	[]numberBothToJSON{0, 7}, []stringBothToJSON{"", "a", "#a"},
	[]hiddenJSONToBoth{{}, {7}}, []exportedJSONToBoth{{}, {7}},
	[]numberJSONToBoth{0, 7}, []stringJSONToBoth{"", "a", "#a"},
	[]hiddenTextToBoth{{}, {7}}, []exportedTextToBoth{{}, {7}},
	[]numberTextToBoth{0, 7}, []stringTextToBoth{"", "a", "#a"},
}

func hashed[T int | string](v T) string { return fmt.Sprintf("#%#v", v) }

func unhash[T int | string](text []byte, v *T) error {
	var rest string
	_, err := fmt.Sscanf(string(text), "#%s", &rest)
	return cmp.Or(err, json.Unmarshal([]byte(rest), v))
}

func unhashJSON[T int | string](text []byte, v *T) error {
	var unquoted string
	err := json.Unmarshal(text, &unquoted)
	return cmp.Or(err, unhash([]byte(unquoted), v))
}

type hiddenJSONToText struct{ n int }

func (v hiddenJSONToText) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(v.n)) }
func (v *hiddenJSONToText) UnmarshalText(b []byte) error { return unhash(b, &v.n) }

type exportedJSONToText struct{ N int }

func (v exportedJSONToText) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(v.N)) }
func (v *exportedJSONToText) UnmarshalText(b []byte) error { return unhash(b, &v.N) }

type numberJSONToText int

func (v numberJSONToText) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(int(v))) }
func (v *numberJSONToText) UnmarshalText(b []byte) error { return unhash(b, (*int)(v)) }

type stringJSONToText string

func (v stringJSONToText) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(string(v))) }
func (v *stringJSONToText) UnmarshalText(b []byte) error { return unhash(b, (*string)(v)) }

type hiddenTextToJSON struct{ n int }

func (v hiddenTextToJSON) MarshalText() ([]byte, error)  { return []byte(hashed(v.n)), nil }
func (v *hiddenTextToJSON) UnmarshalJSON(b []byte) error { return unhashJSON(b, &v.n) }

type exportedTextToJSON struct{ N int }

func (v exportedTextToJSON) MarshalText() ([]byte, error)  { return []byte(hashed(v.N)), nil }
func (v *exportedTextToJSON) UnmarshalJSON(b []byte) error { return unhashJSON(b, &v.N) }

type numberTextToJSON int

func (v numberTextToJSON) MarshalText() ([]byte, error)  { return []byte(hashed(int(v))), nil }
func (v *numberTextToJSON) UnmarshalJSON(b []byte) error { return unhashJSON(b, (*int)(v)) }

type stringTextToJSON string

func (v stringTextToJSON) MarshalText() ([]byte, error)  { return []byte(hashed(string(v))), nil }
func (v *stringTextToJSON) UnmarshalJSON(b []byte) error { return unhashJSON(b, (*string)(v)) }

type hiddenBothToText struct{ n int }

func (v hiddenBothToText) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(v.n)) }
func (hiddenBothToText) MarshalText() ([]byte, error)    { return []byte("#0"), nil }
func (v *hiddenBothToText) UnmarshalText(b []byte) error { return unhash(b, &v.n) }

type exportedBothToText struct{ N int }

func (v exportedBothToText) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(v.N)) }
func (exportedBothToText) MarshalText() ([]byte, error)    { return []byte("#0"), nil }
func (v *exportedBothToText) UnmarshalText(b []byte) error { return unhash(b, &v.N) }

type numberBothToText int

func (v numberBothToText) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(int(v))) }
func (numberBothToText) MarshalText() ([]byte, error)    { return []byte("#0"), nil }
func (v *numberBothToText) UnmarshalText(b []byte) error { return unhash(b, (*int)(v)) }

type stringBothToText string

func (v stringBothToText) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(string(v))) }
func (stringBothToText) MarshalText() ([]byte, error)    { return []byte("#0"), nil }
func (v *stringBothToText) UnmarshalText(b []byte) error { return unhash(b, (*string)(v)) }

type hiddenBothToJSON struct{ n int }

func (v hiddenBothToJSON) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(v.n)) }
func (hiddenBothToJSON) MarshalText() ([]byte, error)    { return []byte("#0"), nil }
func (v *hiddenBothToJSON) UnmarshalJSON(b []byte) error { return unhashJSON(b, &v.n) }

type exportedBothToJSON struct{ N int }

func (v exportedBothToJSON) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(v.N)) }
func (exportedBothToJSON) MarshalText() ([]byte, error)    { return []byte("#0"), nil }
func (v *exportedBothToJSON) UnmarshalJSON(b []byte) error { return unhashJSON(b, &v.N) }

type numberBothToJSON int

func (v numberBothToJSON) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(int(v))) }
func (numberBothToJSON) MarshalText() ([]byte, error)    { return []byte("#0"), nil }
func (v *numberBothToJSON) UnmarshalJSON(b []byte) error { return unhashJSON(b, (*int)(v)) }

type stringBothToJSON string

func (v stringBothToJSON) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(string(v))) }
func (stringBothToJSON) MarshalText() ([]byte, error)    { return []byte("#0"), nil }
func (v *stringBothToJSON) UnmarshalJSON(b []byte) error { return unhashJSON(b, (*string)(v)) }

type hiddenJSONToBoth struct{ n int }

func (v hiddenJSONToBoth) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(v.n)) }
func (v *hiddenJSONToBoth) UnmarshalJSON(b []byte) error { return unhashJSON(b, &v.n) }
func (*hiddenJSONToBoth) UnmarshalText([]byte) error     { return nil }

type exportedJSONToBoth struct{ N int }

func (v exportedJSONToBoth) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(v.N)) }
func (v *exportedJSONToBoth) UnmarshalJSON(b []byte) error { return unhashJSON(b, &v.N) }
func (*exportedJSONToBoth) UnmarshalText([]byte) error     { return nil }

type numberJSONToBoth int

func (v numberJSONToBoth) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(int(v))) }
func (v *numberJSONToBoth) UnmarshalJSON(b []byte) error { return unhashJSON(b, (*int)(v)) }
func (*numberJSONToBoth) UnmarshalText([]byte) error     { return nil }

type stringJSONToBoth string

func (v stringJSONToBoth) MarshalJSON() ([]byte, error)  { return json.Marshal(hashed(string(v))) }
func (v *stringJSONToBoth) UnmarshalJSON(b []byte) error { return unhashJSON(b, (*string)(v)) }
func (*stringJSONToBoth) UnmarshalText([]byte) error     { return nil }

type hiddenTextToBoth struct{ n int }

func (v hiddenTextToBoth) MarshalText() ([]byte, error)  { return []byte(hashed(v.n)), nil }
func (v *hiddenTextToBoth) UnmarshalJSON(b []byte) error { return unhashJSON(b, &v.n) }
func (*hiddenTextToBoth) UnmarshalText([]byte) error     { return nil }

type exportedTextToBoth struct{ N int }

func (v exportedTextToBoth) MarshalText() ([]byte, error)  { return []byte(hashed(v.N)), nil }
func (v *exportedTextToBoth) UnmarshalJSON(b []byte) error { return unhashJSON(b, &v.N) }
func (*exportedTextToBoth) UnmarshalText([]byte) error     { return nil }

type numberTextToBoth int

func (v numberTextToBoth) MarshalText() ([]byte, error)  { return []byte(hashed(int(v))), nil }
func (v *numberTextToBoth) UnmarshalJSON(b []byte) error { return unhashJSON(b, (*int)(v)) }
func (*numberTextToBoth) UnmarshalText([]byte) error     { return nil }

type stringTextToBoth string

func (v stringTextToBoth) MarshalText() ([]byte, error)  { return []byte(hashed(string(v))), nil }
func (v *stringTextToBoth) UnmarshalJSON(b []byte) error { return unhashJSON(b, (*string)(v)) }
func (*stringTextToBoth) UnmarshalText([]byte) error     { return nil }
