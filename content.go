package dueq

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/policy"
)

// An envelope holds the settings that no script needs, and the readable form of
// those that scripts know by a digest. A task's stored content is its envelope
// followed by its payload, both in msgpack.
type envelope struct {
	Timeout     time.Duration     `msgpack:"t,omitempty"`
	MaxAttempts int               `msgpack:"m,omitempty"`
	Backoff     string            `msgpack:"b,omitempty"`
	Headers     map[string]string `msgpack:"h,omitempty"`
	URL         string            `msgpack:"u,omitempty"`
	Mode        string            `msgpack:"o,omitempty"`
	Policy      string            `msgpack:"p,omitempty"`
	Tick        int64             `msgpack:"k,omitempty"` // in Unix seconds
	Zone        string            `msgpack:"z,omitempty"`
	// KeyStem begins the IdempotencyKey, in place of where and when the task was registered.
	KeyStem string `msgpack:"i,omitempty"`
	// Exact takes the place of the payload, which is then in a form for the first release.
	Exact []byte `msgpack:"x,omitempty"`
}

// An origin is where a task comes from. It is zero for a call of Enqueue.
type origin struct {
	// tick is that of the schedule that made it.
	tick time.Time
	// keyStem is the token of its row in a SQL outbox. A failover can make a row be registered
	// again after its task has run, and that is still the same piece of work.
	keyStem string
}

// emptyEnvelope is msgpack's empty map, which is what most tasks have.
const emptyEnvelope = "\x80"

// maxEnvelopeBytes is more than the limits on its fields allow.
const maxEnvelopeBytes = 1 << 20

// maxExactBytes leaves room for the other fields of an envelope.
const maxExactBytes = maxEnvelopeBytes / 2

// encodeContent returns a valid task's content, and its payload as this release will read it.
func (q *Queue) encodeContent(t *Task, from origin) (content, payload []byte, err error) {
	head, err := encodeEnvelope(t, from, nil)
	if err == nil {
		content, err = q.appendExactPayload(head, t)
	}
	if err != nil {
		return nil, nil, err
	}
	payload = content[len(head):]
	plain := q.forFirstRelease(payload)
	switch {
	case bytes.Equal(plain, payload):
		return content, payload, nil
	case t.Mode.kind == store.Collect || len(payload) > maxExactBytes: // MergeBy keeps only its first envelope
		payload = q.compatible(payload)
		return slices.Concat(head, payload), payload, nil
	default:
		head, err = encodeEnvelope(t, from, payload)
		return append(head, plain...), payload, err
	}
}

// encodeEnvelope returns the beginning of a valid task's content.
func encodeEnvelope(t *Task, from origin, exact []byte) ([]byte, error) {
	buffer := make([]byte, 0, 128)
	if t.Timeout == 0 && t.MaxAttempts == 0 && len(t.Headers) == 0 && t.URL == "" && from == (origin{}) &&
		t.Backoff == (policy.Backoff{}) && t.Mode == (Mode{}) && t.Policy == policy.Parallel() && exact == nil {
		return append(buffer, emptyEnvelope...), nil
	}
	backoff, _ := t.Backoff.MarshalText()
	execution, _ := t.Policy.MarshalText()
	env := &envelope{
		Timeout: t.Timeout, MaxAttempts: t.MaxAttempts, Backoff: string(backoff), Headers: t.Headers,
		URL: t.URL, Mode: t.Mode.String(), Policy: string(execution), KeyStem: from.keyStem, Exact: exact,
	}
	if !from.tick.IsZero() {
		env.Tick, env.Zone = from.tick.Unix(), from.tick.Location().String()
	}
	return codec.Append(buffer, env, maxEnvelopeBytes)
}

// content is a task's stored content, with the defaults filled in.
type content struct {
	envelope
	payloads payloads
}

func parseContent(t *store.Task) (c content, err error) {
	payload, plain := strings.CutPrefix(t.Content, emptyEnvelope)
	if !plain {
		if c.envelope, payload, err = decodeEnvelope(t.Content); err != nil {
			return content{}, fmt.Errorf("%w: %w", errs.ErrDamaged, err)
		}
	}
	if payload == "" || c.Timeout < 0 || c.MaxAttempts < 0 {
		return content{}, errs.ErrDamaged
	}
	c.Timeout = cmp.Or(c.Timeout, defaultTimeout)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, defaultMaxAttempts)
	c.payloads = payloads{payload + t.Attachment(store.Collected), c.URL != "", t.Mode == store.Collect}
	return c, nil
}

func decodeEnvelope(stored string) (env envelope, payload string, err error) {
	head, _, err := codec.Split([]byte(stored[:min(len(stored), maxEnvelopeBytes)]))
	if err == nil {
		err = codec.Decode(head, &env)
	}
	return env, cmp.Or(string(env.Exact), stored[len(head):]), err
}

// backoff is the default if the stored one is unreadable.
func (e *envelope) backoff() (b policy.Backoff) {
	_ = b.UnmarshalText([]byte(e.Backoff))
	return b
}

// zones spares each attempt the reading of its zone's file.
var zones sync.Map

// tick is zero for a task that no schedule made. It is in UTC if its zone is unknown here.
func (e *envelope) tick() time.Time {
	if e.Zone == "" {
		return time.Time{}
	}
	zone, known := zones.Load(e.Zone)
	if !known {
		loaded, err := time.LoadLocation(e.Zone)
		if err != nil {
			return time.Unix(e.Tick, 0).UTC()
		}
		zone, _ = zones.LoadOrStore(e.Zone, loaded)
	}
	return time.Unix(e.Tick, 0).In(zone.(*time.Location))
}
