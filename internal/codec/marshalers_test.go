package codec_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// This file has types with marshaling methods, as applications write them.

// charge has JSON methods of its own, and the text and binary methods of its UUID.
type charge struct {
	uuid.UUID
	Amount int
}

type chargeJSON struct {
	ID     uuid.UUID
	Amount int
}

func (c charge) MarshalJSON() ([]byte, error) { return json.Marshal(chargeJSON{c.UUID, c.Amount}) }

func (c *charge) UnmarshalJSON(text []byte) error {
	var wire chargeJSON
	err := json.Unmarshal(text, &wire)
	*c = charge{wire.ID, wire.Amount}
	return err
}

// crawl has the binary methods of its URL, which encoding/json ignores.
type crawl struct {
	url.URL
	Depth int
}

type optionalCrawl struct {
	*url.URL
	Note any
}

// labeled has the methods of its UUID, so that encoding/json loses Count.
type labeled struct {
	uuid.UUID
	Count int
}

// day has JSON methods of its own, and the text methods of its Time.
type day struct{ time.Time }

func (d day) MarshalJSON() ([]byte, error) { return json.Marshal(d.Format(time.DateOnly)) }

func (d *day) UnmarshalJSON(text []byte) (err error) {
	d.Time, err = time.Parse(`"`+time.DateOnly+`"`, string(text))
	return err
}

// patch tells null from absent.
type patch struct {
	Set   bool
	Value *int
}

func (p patch) MarshalJSON() ([]byte, error) { return json.Marshal(p.Value) }

func (p *patch) UnmarshalJSON(text []byte) error {
	p.Set = true
	return json.Unmarshal(text, &p.Value)
}

// cents is a JSON number with exactly two decimals.
type cents uint64

func (c cents) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, "%d.%02d", c/100, c%100), nil }

func (c *cents) UnmarshalJSON(text []byte) error {
	n, err := strconv.ParseUint(strings.Replace(string(text), ".", "", 1), 10, 64)
	*c = cents(n)
	return err
}

// decimal writes its digits as a bare number in JSON, and rounds them in its text.
type decimal struct{ Digits json.Number }

func (d decimal) MarshalJSON() ([]byte, error)     { return json.Marshal(d.Digits) }
func (d *decimal) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, &d.Digits) }
func (d decimal) MarshalText() ([]byte, error)     { return fmt.Appendf(nil, "%.4s", d.Digits), nil }

func (d *decimal) UnmarshalText(text []byte) error {
	d.Digits = json.Number(text)
	return nil
}

// shout is a string in JSON and in text, but not the same one.
type shout string

func (s shout) MarshalJSON() ([]byte, error)     { return json.Marshal(string(s)) }
func (s *shout) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, (*string)(s)) }
func (s shout) MarshalText() ([]byte, error)     { return []byte(strings.ToUpper(string(s))), nil }

func (s *shout) UnmarshalText(text []byte) error {
	*s = shout(strings.ToLower(string(text)))
	return nil
}

// versioned pairs MarshalText with UnmarshalJSON.
type versioned struct {
	Name    string
	version int
}

func (v versioned) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%d %s", v.version, v.Name), nil
}

func (v *versioned) UnmarshalJSON(text []byte) error {
	var both string
	if err := json.Unmarshal(text, &both); err != nil {
		return err
	}
	version, name, _ := strings.Cut(both, " ")
	n, err := strconv.Atoi(version)
	*v = versioned{name, n}
	return err
}

// indexed has only UnmarshalJSON, which derives a field.
type indexed struct {
	Word   string
	length int
}

func (x *indexed) UnmarshalJSON(text []byte) error {
	type plain indexed
	err := json.Unmarshal(text, (*plain)(x))
	x.length = len(x.Word)
	return err
}

// seconds has only UnmarshalJSON, which reads another unit than the type holds.
type seconds time.Duration

func (s *seconds) UnmarshalJSON(text []byte) error {
	n, err := strconv.ParseInt(strings.Trim(string(text), `"s`), 10, 64)
	*s = seconds(n) * seconds(time.Second)
	return err
}

// annotated has only MarshalJSON, which adds a field.
type annotated struct{ N int }

func (a annotated) MarshalJSON() ([]byte, error) {
	return json.Marshal(object{"N": a.N, "kind": "annotated"})
}

// These have only a marshaler, from which the value cannot be read again.
type (
	price      uint64
	grade      int
	card       struct{ Number string }
	sealedCard struct{ number string }
)

func (p price) MarshalJSON() ([]byte, error)      { return cents(p).MarshalJSON() }
func (l grade) MarshalText() ([]byte, error)      { return fmt.Appendf(nil, "grade %d", l), nil }
func (card) MarshalJSON() ([]byte, error)         { return []byte(`"****"`), nil }
func (c sealedCard) MarshalJSON() ([]byte, error) { return card{c.number}.MarshalJSON() }

// tags reads null as an empty list.
type tags []string

func (t tags) MarshalJSON() ([]byte, error) {
	if len(t) == 0 {
		return []byte("null"), nil
	}
	return json.Marshal([]string(t))
}

func (t *tags) UnmarshalJSON(text []byte) error {
	err := json.Unmarshal(text, (*[]string)(t))
	*t = append(tags{}, *t...)
	return err
}

// packed has binary methods that keep only its low byte.
type packed uint16

func (p packed) MarshalBinary() ([]byte, error) { return []byte{byte(p)}, nil }

func (p *packed) UnmarshalBinary(data []byte) error {
	if len(data) != 1 {
		return errors.New("not one byte")
	}
	*p = packed(data[0])
	return nil
}

func bigInt(digits string) *big.Int {
	n, _ := new(big.Int).SetString(digits, 10)
	return n
}
