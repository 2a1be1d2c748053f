package dueqtest

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/codec"
)

var taskType = reflect.TypeFor[dueq.Task]()

// setFields yields the fields of a task that are not empty. It uses reflection, so that a field
// that is added to Task is included.
func setFields(t *dueq.Task) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for field, value := range reflect.ValueOf(*t).Fields() {
			empty := value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0
			if !empty && !yield(field.Name, value.Interface()) {
				return
			}
		}
	}
}

// describe formats the expected task for a failure message. It fails if the payload cannot be
// encoded, since no stored task could then have it.
func describe(t *dueq.Task) (_ string, err error) {
	var fields []string
	for field, value := range setFields(t) {
		if field == "Payload" {
			if value, err = asStored(value, t.URL); err != nil {
				return "", fmt.Errorf("the Payload to look for: %w", err)
			}
		}
		fields = append(fields, field+": "+show(value))
	}
	return "{" + strings.Join(fields, ", ") + "}", nil
}

func show(value any) string {
	switch value := value.(type) {
	case string:
		return fmt.Sprintf("%.400q", value)
	case time.Time:
		return value.UTC().Format(time.RFC3339Nano)
	case jsonText:
		return fmt.Sprintf("%.2000s", string(value))
	}
	if text := fmt.Sprintf("%+v", value); value != nil && text != "" {
		return fmt.Sprintf("%.400s", text)
	}
	return "none"
}

// compare returns a line for each way in which a stored task differs from like.
func compare(s *dueq.Status, like *dueq.Task, now time.Time) (differences []string, _ error) {
	differ := func(field string, got, want any) {
		differences = append(differences, fmt.Sprintf("%s: got %s, want %s", field, show(got), show(want)))
	}
	for field, want := range setFields(like) {
		switch field {
		case "Payload":
			got, err := normalize(s.PayloadJSON())
			if err != nil {
				return nil, err
			}
			// A payload that cannot be encoded for this task becomes empty, and so differs.
			want, _ := asStored(want, s.Task.URL)
			if got != want && !hasCollected(s, got, want) {
				differ(field, got, want)
			}
		case "Headers":
			for _, header := range slices.Sorted(maps.Keys(like.Headers)) {
				if got, ok := s.Task.Headers[header]; !ok {
					differ(fmt.Sprintf("Headers[%q]", header), nil, like.Headers[header])
				} else if got != like.Headers[header] {
					differ(fmt.Sprintf("Headers[%q]", header), got, like.Headers[header])
				}
			}
		case "RunAt":
			if !isDueAt(s, like.RunAt) {
				differ(field, s.Due, want)
			}
		case "Delay":
			if !isDueAt(s, s.CreatedAt.Add(like.Delay)) && !isDueAt(s, now.Add(like.Delay)) {
				differ(field, max(s.Due.Sub(s.CreatedAt)-rounding, 0), want)
			}
		default:
			if got := reflect.ValueOf(s.Task).FieldByName(field).Interface(); !reflect.DeepEqual(got, want) {
				differ(field, got, want)
			}
		}
	}
	return differences, nil
}

func isDueAt(s *dueq.Status, at time.Time) bool { return s.Due.Sub(at).Abs() < 2*rounding }

// jsonText is JSON in which equal values have equal texts.
type jsonText string

// asStored returns payload as it would read back from a task with the given URL.
func asStored(payload any, url string) (jsonText, error) {
	if url != "" {
		return normalize(json.Marshal(payload))
	}
	encoded, err := codec.Append(nil, payload, math.MaxInt32)
	if err != nil {
		return "", err
	}
	return normalize(codec.JSON(encoded))
}

func normalize(text []byte, err error) (jsonText, error) {
	if err != nil {
		return "", err
	}
	// 19.90 is equal to 19.9.
	if encoded, err := codec.Append(nil, json.RawMessage(text), math.MaxInt32); err == nil {
		text, _ = codec.JSON(codec.Without(encoded, codec.Spelling))
	}
	text, err = codec.CanonicalJSON(text)
	return jsonText(unescapeHTML.Replace(string(text))), err
}

// unescapeHTML undoes encoding/json's escapes for HTML, which make a failure hard to read.
// The first pair skips an escaped backslash, which may be followed by the same letters.
var unescapeHTML = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// hasCollected reports whether a task has MergeBy, and the JSON array all contains the payload one.
func hasCollected(s *dueq.Status, all, one jsonText) bool {
	var payloads []json.RawMessage
	return strings.HasPrefix(s.Task.Mode.String(), "mergeby") && json.Unmarshal([]byte(all), &payloads) == nil &&
		slices.ContainsFunc(payloads, func(p json.RawMessage) bool { return jsonText(p) == one })
}
