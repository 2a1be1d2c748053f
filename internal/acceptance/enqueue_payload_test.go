package acceptance

import (
	"context"
	"encoding/json"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

type crawlStart struct {
	url.URL
	Depth int
}

type billingRun struct {
	Start  crawlStart
	Coupon uuid.NullUUID
	Rate   json.Number
	Day    time.Time
	Extra  json.RawMessage
}

var tokyoNewYear = time.Date(2027, 1, 1, 0, 0, 0, 0, time.FixedZone("", 9*3600))

func TestPayloadsCheckpointsAndResultsComeBackEqual(t *testing.T) {
	sent := billingRun{
		Start: crawlStart{url.URL{Scheme: "https", Host: "example.com"}, 3},
		Rate:  "1.234567890123456789", Day: tokyoNewYear, Extra: json.RawMessage(`{"fee":19.90,"to":"\u00e9"}`),
	}
	// A decoded time is in the local zone if the offsets match, so want also goes through JSON.
	var want billingRun
	text, _ := json.Marshal(sent)
	_ = json.Unmarshal(text, &want)

	each(t, func(r *rig) {
		var payload, checkpoint, result billingRun
		w := r.worker(dueq.WorkerConfig{}, nil)
		bill := dueq.Define[billingRun](dueq.Task{Type: "bill"})
		bill.Handle(w, func(ctx context.Context, a *dueq.Attempt, p billingRun) error {
			payload = p
			r.ok(a.Checkpoint(ctx, p))
			_, err := a.LastCheckpoint(&checkpoint)
			r.ok(err)
			return a.SetResult(p)
		})
		s, err := w.Execute(r.ctx, r.enqueue(bill.Task("", sent)))
		r.ok(err)
		r.ok(r.get(s.Ref).DecodeResult(&result))
		for what, got := range map[string]billingRun{"payload": payload, "checkpoint": checkpoint, "result": result} {
			if !reflect.DeepEqual(got, want) {
				r.t.Errorf("the %s is %+v, want %+v", what, got, want)
			}
		}
	})
}

func TestMergeTellsApartWhatAHandlerWould(t *testing.T) {
	each(t, func(r *rig) {
		for _, tt := range []struct {
			payload any
			want    dueq.Outcome
		}{
			{json.Number("1.234567890123456789"), dueq.Created},
			{json.Number("1.234567890123456788"), dueq.Created},
			{json.RawMessage("1.234567890123456788"), dueq.Merged},
			{19.9, dueq.Created},
			{json.Number("19.90"), dueq.Merged},
			{tokyoNewYear, dueq.Created},
			{tokyoNewYear.UTC(), dueq.Created},
			{crawlStart{Depth: 1}, dueq.Created},
			{crawlStart{Depth: 2}, dueq.Created},
		} {
			receipt, err := r.Enqueue(r.ctx, dueq.Task{Type: "job", Payload: tt.payload, Mode: dueq.Merge(time.Hour)})
			if err != nil || receipt.Outcome != tt.want {
				r.t.Errorf("%v: got %v, %v; want %v", tt.payload, receipt.Outcome, err, tt.want)
			}
		}
	})
}

// payment has the shape of a protobuf message with a oneof.
type (
	payment  struct{ Method isMethod }
	isMethod interface{ isMethod() }
	byCard   struct{ Number string }
)

func (*byCard) isMethod() {}

func TestPayloadsThatWouldBeLostAreRefused(t *testing.T) {
	var tree any
	for range 90 {
		tree = []any{tree, tree}
	}
	pay := dueq.Define[payment](dueq.Task{Type: "pay"})
	cfg := dueq.Config{Prepare: func(_ context.Context, task *dueq.Task) {
		if task.Type == "pay" {
			_ = task.Payload.(payment)
		}
	}}
	eachWith(t, cfg, func(r *rig) {
		for _, tt := range []struct {
			task dueq.Task
			want error
			text string
		}{
			{dueq.Task{Type: "job", Payload: struct{ id int }{1}, Mode: dueq.Merge(time.Hour)}, dueq.ErrInvalid, "none of the fields"},
			{dueq.Task{Type: "job", Payload: struct{ id int }{1}, URL: hookURL}, dueq.ErrInvalid, "none of the fields"},
			{dueq.Task{Type: "job", Payload: tree, URL: hookURL}, dueq.ErrTooLarge, "Payload"},
			{pay.Task("1", payment{&byCard{"4242"}}), dueq.ErrInvalid, "at Method"},
		} {
			_, err := r.Enqueue(r.ctx, tt.task)
			if r.is(err, tt.want); !strings.Contains(err.Error(), tt.text) {
				r.t.Errorf("%q lacks %q", err, tt.text)
			}
		}
		expect.Equal(r.t, "tasks", r.count(dueq.Filter{}), 0)
		r.enqueue(pay.Task("1", payment{}))
	})
}
