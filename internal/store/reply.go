package store

import (
	"strconv"
	"strings"
	"time"
)

// A reply is a cursor over a script's result, which it reads from left to right. Reading past the end,
// or reading the wrong kind of value, gives a zero value, which callers treat as damage.
type reply struct {
	values []any
	// links are the links on which a guarded script has left messages.
	links []link
}

func newReply(value any) *reply {
	if values, ok := value.([]any); ok {
		return &reply{values: values}
	}
	return &reply{values: []any{value}}
}

func (r *reply) more() bool { return len(r.values) > 0 }

func (r *reply) next() (value any) {
	if r.more() {
		value, r.values = r.values[0], r.values[1:]
	}
	return value
}

func (r *reply) list() *reply {
	values, _ := r.next().([]any)
	return &reply{values: values}
}

func (r *reply) text() string {
	text, _ := r.next().(string)
	return text
}

func (r *reply) number() int64 {
	switch value := r.next().(type) {
	case int64:
		return value
	case string:
		number, _ := strconv.ParseInt(value, 10, 64)
		return number
	}
	return 0
}

func (r *reply) score() float64 {
	score, _ := strconv.ParseFloat(r.text(), 64)
	return score
}

func (r *reply) time() time.Time { return time.UnixMilli(r.number()) }

// words reads a text, such as a guarded script's answer, and returns a cursor over its words.
func (r *reply) words() *reply { return wordsOf(r.text()) }

func wordsOf(text string) *reply {
	words := &reply{}
	for word := range strings.FieldsSeq(text) {
		words.values = append(words.values, word)
	}
	return words
}

// delay reads a number of microseconds, where -1 means Forever.
func (r *reply) delay() time.Duration {
	if micros := r.number(); micros >= 0 {
		return time.Duration(micros) * time.Microsecond
	}
	return Forever
}

// millis converts d to milliseconds. It rounds up, so that nothing happens early.
func millis(d time.Duration) int64 {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return ms
}

// timeArg formats a time for a script: in milliseconds, rounded up, or "" for the zero time.
func timeArg(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return strconv.FormatInt(max(t.Add(time.Millisecond-1).UnixMilli(), 0), 10)
}

func flag(set bool) string {
	if set {
		return "1"
	}
	return "0"
}
