package replica

import (
	"errors"
	"iter"
	"time"

	"github.com/dueq/dueq"
)

// Payload is the type of every payload, checkpoint and result. It has a field for each kind of
// value that the two releases must encode alike.
type Payload struct {
	Text   string           `json:"text,omitempty"`
	Int    int64            `json:"int,omitempty"`
	Uint   uint64           `json:"uint,omitempty"`
	Float  float64          `json:"float,omitempty"`
	Flag   bool             `json:"flag,omitempty"`
	Bytes  []byte           `json:"bytes,omitempty"`
	Time   *time.Time       `json:"time,omitempty"`
	Span   time.Duration    `json:"span,omitempty"`
	Counts map[string]int32 `json:"counts,omitempty"`
	Items  []Payload        `json:"items,omitempty"`
}

// Task is a dueq.Task whose payload is read from JSON as a Payload.
type Task struct {
	dueq.Task
	Payload *Payload
}

func (t Task) task() dueq.Task {
	if t.Payload != nil {
		t.Task.Payload = *t.Payload
	}
	return t.Task
}

func tasksOf(tasks []Task) (all []dueq.Task) {
	for _, t := range tasks {
		all = append(all, t.task())
	}
	return all
}

// Content is what a replica decodes from a task.
type Content struct {
	// Payloads has one element, unless MergeBy has collected more.
	Payloads []Payload
	JSON     string
}

// decoder is a dueq.Attempt or a dueq.Status.
type decoder interface {
	DecodeAll(slicePtr any) error
	PayloadJSON() ([]byte, error)
}

func contentOf(d decoder) (c Content, err error) {
	text, err := d.PayloadJSON()
	c.JSON = string(text)
	err = errors.Join(err, d.DecodeAll(&c.Payloads))
	return c, err
}

// Status is a dueq.Status with its values decoded.
type Status struct {
	dueq.Status
	Content
	Result *Payload
}

// statusOf takes the results of a call such as Get, which may return both a Status and an error.
func statusOf(s *dueq.Status, callErr error) (*Status, error) {
	if s == nil {
		return nil, callErr
	}
	content, contentErr := contentOf(s)
	status := &Status{Status: *s, Content: content}
	resultErr := s.DecodeResult(&status.Result)
	if errors.Is(resultErr, dueq.ErrNotFound) {
		resultErr = nil
	}
	return status, errors.Join(callErr, contentErr, resultErr)
}

func statusesOf(statuses iter.Seq2[*dueq.Status, error]) (all []*Status, _ error) {
	for s, err := range statuses {
		status, err := statusOf(s, err)
		if err != nil {
			return nil, err
		}
		all = append(all, status)
	}
	return all, nil
}

// Schedule is a dueq.ScheduleStatus, or a dueq.Schedule, in a form that JSON can carry.
type Schedule struct {
	Name, Cron, Zone string
	Tasks            []Task
	CatchUp          dueq.CatchUp
	Paused           bool
	Last, Next       time.Time
}
