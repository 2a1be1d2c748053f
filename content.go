package dueq

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/policy"
)

// An envelope holds the settings that no script needs. A task's stored content
// is its envelope followed by its payload, both in msgpack.
type envelope struct {
	Timeout     time.Duration     `msgpack:"t,omitempty"`
	MaxAttempts int               `msgpack:"m,omitempty"`
	Backoff     string            `msgpack:"b,omitempty"`
	Headers     map[string]string `msgpack:"h,omitempty"`
}

// emptyEnvelope is msgpack's empty map, which is what most tasks have.
const emptyEnvelope = "\x80"

// maxEnvelopeBytes is more than the limits on its fields allow.
const maxEnvelopeBytes = 1 << 20

func (q *Queue) encodeContent(t *Task) ([]byte, error) {
	content := append(make([]byte, 0, 128), emptyEnvelope...)
	if t.Timeout != 0 || t.MaxAttempts != 0 || t.Backoff != (policy.Backoff{}) || len(t.Headers) > 0 {
		backoff, err := t.Backoff.MarshalText()
		if err == nil {
			content, err = codec.Append(content[:0], &envelope{t.Timeout, t.MaxAttempts, string(backoff), t.Headers}, maxEnvelopeBytes)
		}
		if err != nil {
			return nil, err
		}
	}
	return q.appendValue(content, "Payload", t.Payload)
}

// appendValue encodes one of the application's values.
func (q *Queue) appendValue(dst []byte, field string, v any) ([]byte, error) {
	limit := q.cfg.MaxValueBytes
	// Bare bytes and text count by their own length, as their sender would count them.
	const header = 5
	length, room := 0, limit
	switch v := v.(type) {
	case []byte:
		length, room = len(v), limit+header
	case string:
		length, room = len(v), limit+header
	}
	dst, err := codec.Append(dst, v, room)
	switch {
	case length > limit || errors.Is(err, codec.ErrTooLarge):
		return nil, tooLarge(field, limit)
	case err != nil:
		return nil, invalid(field, "%w", err)
	}
	return dst, nil
}

// content is a task's stored content, with the defaults filled in.
type content struct {
	timeout     time.Duration
	maxAttempts int
	backoff     policy.Backoff
	headers     map[string]string
	payload     value
}

var errDamaged = errors.New("its stored data is damaged")

func parseContent(stored string) (content, error) {
	var (
		c   content
		env envelope
	)
	payload, plain := strings.CutPrefix(stored, emptyEnvelope)
	if !plain {
		head, rest, err := codec.Split([]byte(stored))
		if err == nil {
			env, err = decodeEnvelope(head)
		}
		if err == nil {
			err = c.backoff.UnmarshalText([]byte(env.Backoff))
		}
		if err != nil {
			return content{}, fmt.Errorf("%w: %w", errDamaged, err)
		}
		payload = stored[len(stored)-len(rest):]
	}
	if payload == "" || env.Timeout < 0 || env.MaxAttempts < 0 {
		return content{}, errDamaged
	}
	c.timeout = cmp.Or(env.Timeout, defaultTimeout)
	c.maxAttempts = cmp.Or(env.MaxAttempts, defaultMaxAttempts)
	c.headers, c.payload = env.Headers, value(payload)
	return c, nil
}

func decodeEnvelope(data []byte) (env envelope, err error) {
	err = codec.Decode(data, &env)
	return env, err
}

// A value is a payload, a result or a checkpoint in msgpack. It is empty if there is none.
type value string

func (v value) decode(target any) error {
	if v == "" {
		return ErrNotFound
	}
	return codec.Decode([]byte(v), target)
}

func (v value) json() ([]byte, error) {
	if v == "" {
		return nil, ErrNotFound
	}
	return codec.JSON([]byte(v))
}

// check says whether the value is well formed.
func (v value) check() error {
	_, rest, err := codec.Split([]byte(v))
	if err != nil || len(rest) > 0 {
		return errDamaged
	}
	return nil
}
