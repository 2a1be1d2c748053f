package replica

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"time"

	"github.com/google/uuid"

	"github.com/dueq/dueq"
)

// Details has the kinds of value that the first release stores inexactly.
type Details struct {
	Rate   json.Number     `json:",omitempty"`
	Fee    float64         `json:",omitempty"`
	Day    time.Time       `json:",omitzero"`
	Extra  json.RawMessage `json:",omitempty"`
	Crawl  *Crawl          `json:",omitempty"`
	Coupon *Coupon         `json:",omitempty"`
}

// Crawl embeds a URL, and so inherits its MarshalBinary and UnmarshalBinary methods.
type Crawl struct {
	url.URL
	Depth int
}

// Coupon has an ID that may be null.
type Coupon struct{ ID uuid.NullUUID }

// valueOf decodes text into Details, or returns text itself if raw is set.
func valueOf(text json.RawMessage, raw bool) any {
	if raw {
		return text
	}
	var d Details
	must(json.Unmarshal(text, &d))
	return d
}

// EnqueueDetails calls Queue.Enqueue. The payload is text decoded into Details, or text itself if raw is set.
func (r *Replica) EnqueueDetails(ctx context.Context, t dueq.Task, text json.RawMessage, raw bool) (dueq.Receipt, error) {
	t.Payload = valueOf(text, raw)
	return r.queue.Load().Enqueue(ctx, t)
}

// ScheduleDetails sets a schedule of one task, whose payload is as in EnqueueDetails.
func (r *Replica) ScheduleDetails(ctx context.Context, cron string, t dueq.Task, text json.RawMessage, raw bool) error {
	t.Payload = valueOf(text, raw)
	return r.queue.Load().SetSchedule(ctx, dueq.Schedule{Name: t.Type, Cron: cron, Tasks: []dueq.Task{t}})
}

// ReturnDetails runs a task, and sets its result as EnqueueDetails sets a payload.
func (r *Replica) ReturnDetails(ctx context.Context, ref dueq.Ref, text json.RawMessage, raw bool) error {
	w, err := dueq.NewWorker(r.queue.Load(), dueq.WorkerConfig{})
	must(err)
	w.Handle(ref.Type, func(_ context.Context, a *dueq.Attempt) error { return a.SetResult(valueOf(text, raw)) })
	_, err = w.Execute(ctx, ref)
	return err
}

// GetDetails returns a task's payloads, followed by its result if it has one.
func (r *Replica) GetDetails(ctx context.Context, ref dueq.Ref) (all []Details, _ error) {
	s, err := r.queue.Load().Get(ctx, ref)
	if err == nil {
		err = s.DecodeAll(&all)
	}
	if err != nil {
		return nil, err
	}
	var result Details
	if err = s.DecodeResult(&result); errors.Is(err, dueq.ErrNotFound) {
		return all, nil
	}
	return append(all, result), err
}
