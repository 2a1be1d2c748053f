package compat

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq/internal/expect"
)

// waitTimeout bounds every wait in a test. Only a failing test waits that long.
const waitTimeout = 40 * time.Second

func timeout() <-chan time.Time { return time.After(waitTimeout) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until check returns nil.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := timeout(); ; {
		err := check()
		if err == nil {
			return
		}
		select {
		case <-deadline:
			t.Fatal(err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// until polls until a condition holds.
func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	eventually(t, func() error {
		if holds() {
			return nil
		}
		return fmt.Errorf("timed out waiting until %s", what)
	})
}

func receive[T any](t *testing.T, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-timeout():
		t.Fatalf("timed out waiting for %s", what)
	}
	return value
}

func toJSON(t *testing.T, v any) string {
	t.Helper()
	text, err := json.Marshal(v)
	must(t, err)
	return string(text)
}

// expectSame compares values as JSON, which is how they travel between processes.
func expectSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	expect.Equal(t, what, toJSON(t, got), toJSON(t, want))
}

// includes returns an error if a decoded JSON value differs from the release's value. The current
// value may have more fields, since the API may grow.
func includes(path string, got, released any) error {
	switch want := released.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		// This age grows between two reads.
		delete(want, "OldestDue")
		// The Reason of a held task goes on to name the task that it waits for.
		if reason, ok := fields["Reason"].(string); ok && strings.HasPrefix(reason, fmt.Sprint(want["Reason"], ": task ")) {
			delete(want, "Reason")
		}
		for name := range want {
			if err := includes(path+"."+name, fields[name], want[name]); err != nil {
				return err
			}
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			return fmt.Errorf("%s: the current code reads %d elements, and the release %d", path, len(items), len(want))
		}
		for i := range want {
			if err := includes(fmt.Sprintf("%s[%d]", path, i), items[i], want[i]); err != nil {
				return err
			}
		}
	default:
		if got != want {
			return fmt.Errorf("%s: the current code reads %v, and the release %v", path, got, want)
		}
	}
	return nil
}
