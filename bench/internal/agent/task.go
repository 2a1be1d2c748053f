package agent

import (
	"bytes"
	"strconv"
	"time"
)

// A task is what every library is asked to register.
type task struct {
	number  int
	kind    string
	id      string // Empty has the library generate one.
	payload []byte
	due     time.Time // Zero is at once.
	// clock is where a timed task notes from when its wait counts.
	clock *int64
}

// startClock has the task's wait count from now, or from its due time if that is later.
func (t task) startClock() {
	if t.clock != nil {
		*t.clock = max(now(), t.due.UnixMicro())
	}
}

// typeNames returns the names of a Spec's task types.
func typeNames(spec Spec) []string {
	names := make([]string, max(spec.Types, 1))
	for i := range names {
		names[i] = "bench" + strconv.Itoa(i)
	}
	return names
}

// newPayload returns size bytes: a task's number, and then dots.
func newPayload(number, size int) []byte {
	payload := bytes.Repeat([]byte{'.'}, size)
	copy(payload, strconv.Itoa(number))
	return payload
}

// numberOf returns the number that newPayload was given.
func numberOf(payload []byte) (int, error) {
	digits, _, _ := bytes.Cut(payload, []byte{'.'})
	return strconv.Atoi(string(digits))
}
