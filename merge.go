package dueq

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/notation"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

// Mode says how a registration joins an earlier one that is the same: one with
// the same Type, ShardKey, Executor, URL, lane and key. It is a comparable value.
// With the zero value, every registration is a task.
//
// With a Mode the ID is generated, and the Receipt names the task that will run.
// A registration that arrives after its task has started makes a successor.
type Mode struct {
	kind           store.ModeKind
	key            string
	window, within time.Duration
}

// Merge folds registrations with equal payloads into one task, which has the
// settings of the first and is due a window after it. Map order and integer
// width do not matter. A RunAt is part of the key, and can only make the task
// later; a Delay is invalid.
func Merge(window time.Duration) Mode { return Mode{kind: store.Merge, window: window} }

// MergeBy is Merge with the caller's key. The task collects the distinct
// payloads, in order, for [Attempt.DecodeAll]. At 1,000 of them, or at the size
// limit of a payload, it falls due and the next registration opens a new one.
func MergeBy(key string, window time.Duration) Mode {
	return Mode{kind: store.Collect, key: key, window: window}
}

// Update replaces the payload, settings and due time of the key's Waiting task,
// and clears its attempts and checkpoint. If there is none, it adds one. With a
// Delay it is a debounce.
//
// Old data never overwrites new: a successor starts only after its predecessor
// has ended, a task with a successor is Canceled instead of being retried, and
// Rerun takes only a key's newest task.
func Update(key string) Mode { return Mode{kind: store.Update, key: key} }

// Within caps the total wait of an Update: its task is due at most d after the
// first registration that it stands for.
func (m Mode) Within(d time.Duration) Mode {
	m.within = d
	return m
}

func (m Mode) validate() error {
	switch {
	case m.window < 0:
		return fmt.Errorf("the window %v is negative", m.window)
	case m.within < 0:
		return fmt.Errorf("the cap from Within, %v, is negative", m.within)
	case m.within > 0 && m.kind != store.Update:
		return errors.New("only an Update takes Within")
	case m.key == "" && (m.kind == store.Collect || m.kind == store.Update):
		return errors.New("the key is empty")
	}
	return nil
}

// String returns a form such as `merge(5s)`, `mergeby("acme",5s)` or
// `update("acme").within(1m)`. It is empty for the zero value.
func (m Mode) String() string {
	var text string
	switch m.kind {
	case store.Merge:
		text = notation.Format("merge", notation.Duration(m.window))
	case store.Collect:
		text = notation.Format("mergeby", strconv.Quote(m.key), notation.Duration(m.window))
	case store.Update:
		text = notation.Format("update", strconv.Quote(m.key))
	}
	if m.within != 0 {
		text += "." + notation.Format("within", notation.Duration(m.within))
	}
	return text
}

// MarshalText returns what String does. A Mode that is not valid is an error.
func (m Mode) MarshalText() ([]byte, error) {
	if err := m.validate(); err != nil {
		return nil, fmt.Errorf("dueq: %w", errs.Invalid("Mode", "%w", err))
	}
	return []byte(m.String()), nil
}

// UnmarshalText reads what MarshalText writes, in any letter case and with spaces
// around its parts. It accepts only a valid Mode, and otherwise leaves m alone.
func (m *Mode) UnmarshalText(text []byte) error {
	parsed, err := parseMode(string(text))
	if err == nil {
		err = parsed.validate()
	}
	if err != nil {
		return fmt.Errorf("dueq: %w", errs.Invalid("Mode", "%.80q: %w", text, err))
	}
	*m = parsed
	return nil
}

func parseMode(text string) (m Mode, err error) {
	calls, err := notation.Parse(text)
	args := notation.Reader{Err: err}
	for i, c := range calls {
		switch {
		case i == 0 && c.Name == "merge":
			m = Merge(args.Duration(c, 0, 1))
		case i == 0 && c.Name == "mergeby":
			m = MergeBy(args.Text(c, 0, 2), args.Duration(c, 1, 2))
		case i == 0 && c.Name == "update":
			m = Update(args.Text(c, 0, 1))
		case i == 1 && c.Name == "within":
			m = m.Within(args.Duration(c, 0, 1))
		default:
			return m, errors.New(`want merge(5s), mergeby("key",5s), update("key") or update("key").within(1m)`)
		}
	}
	return m, args.Err
}

func (t *Task) checkMode() error {
	m := t.Mode
	if err := m.validate(); err != nil {
		return errs.Invalid("Mode", "%w", err)
	}
	switch {
	case m.kind == 0:
		return nil
	case t.ID != "":
		return errs.Invalid("ID", "with a Mode, the ID is generated")
	case t.Delay != 0 && m.kind != store.Update:
		return errs.Invalid("Delay", "a merging Mode has its window instead")
	}
	return validate.Key("Mode's key", m.key)
}

// applyMode tells the store which earlier registration is the same as this one.
func (q *Queue) applyMode(r *store.Registration, t *Task, payload []byte) error {
	m := t.Mode
	if m.kind == 0 {
		return nil
	}
	key, runAt := m.key, ""
	if m.kind == store.Update {
		r.UpdateOrder = newStamp()
	} else {
		canonical, err := q.canonicalPayload(t, payload)
		if err != nil {
			return errs.Invalid("Payload", "%w", err)
		}
		content := digest(string(canonical))
		if m.kind == store.Merge {
			key = content
		} else {
			r.CollectedPayload = store.CollectedPayload{Digest: content, Bytes: len(payload), Limit: q.cfg.MaxValueBytes}
		}
		if r.Delay = m.window; !t.RunAt.IsZero() {
			runAt = t.RunAt.UTC().Format(time.RFC3339Nano)
		}
	}
	r.Settings.Within = m.within
	r.Settings.SetMode(m.kind, key, digest(string(m.kind), t.Type, t.ShardKey, t.Executor, t.URL, r.Settings.Lane, runAt, key))
	return nil
}

// digest is a short name for a list of texts, of which only the last may hold a line break.
func digest(texts ...string) string {
	joined := make([]byte, 0, 256)
	for _, text := range texts {
		joined = append(append(joined, text...), '\n')
	}
	sum := sha256.Sum256(joined)
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}
