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
	id      string // If empty, the library generates one.
	feature Feature
	needs   string // The ID of the task that this one waits for, if any.
	payload []byte
	due     time.Time // If zero, the task is due at once.
	// clock receives the time at which the task's wait begins. It is nil unless the Spec is Timed.
	clock *int64
}

// startClock records that the task's wait begins now, or at its due time if that is later.
func (t task) startClock() {
	if t.clock != nil {
		*t.clock = max(now(), t.due.UnixMicro())
	}
}

// typeNames returns the names of a Spec's task types.
func typeNames(spec Spec) []string {
	names := make([]string, max(spec.Types, len(spec.Features), 1))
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
