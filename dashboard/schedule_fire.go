package dashboard

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/dueq/dueq/internal/operate"
)

// A firePage asks for confirmation before past ticks of a schedule are fired.
type firePage struct {
	frame
	scheduleView
	Ticks []time.Time
}

// Action returns the form's target. It names the first and last tick that were counted, so that no
// others fire.
func (p *firePage) Action() address { return fireAddress(p.Name, p.Ticks[0], p.Newest()) }

// Newest returns the last tick of the period.
func (p *firePage) Newest() time.Time { return p.Ticks[len(p.Ticks)-1] }

func fireAddress(name string, from, upTo time.Time) address {
	return to("fire-schedule", "name", name, "from", from.Format(time.RFC3339), "to", upTo.Format(time.RFC3339))
}

// firePageFor returns the schedule that a request names, and its ticks in the request's period.
func (h *Handler) firePageFor(r *http.Request) (*firePage, error) {
	s, err := h.findSchedule(r.Context(), r.Form.Get("name"))
	if err != nil {
		return nil, err
	}
	if s.Err != nil {
		return nil, refuse(http.StatusConflict, "%s", operate.Message(s.Err))
	}
	from, fromErr := operate.ParseMoment(r.Form.Get("from"), s.Zone())
	upTo, toErr := operate.ParseMoment(cmp.Or(r.Form.Get("to"), "now"), s.Zone())
	if err := cmp.Or(badField("From", fromErr), badField("To", toErr)); err != nil {
		return nil, err
	}
	ticks, err := operate.PastTicks(s.Schedule, from, upTo)
	if err == nil && len(ticks) == 0 {
		err = errors.New("the schedule has no tick in it")
	}
	return &firePage{frame{Title: "Fire " + s.Name, Section: "schedules"}, s, ticks}, badField("Period", err)
}

func (h *Handler) confirmFire(w http.ResponseWriter, r *http.Request) error {
	p, err := h.firePageFor(r)
	if err != nil {
		return err
	}
	return h.show(w, r, "fire-schedule", p)
}

func (h *Handler) fire(w http.ResponseWriter, r *http.Request) error {
	p, err := h.firePageFor(r)
	if err != nil {
		return err
	}
	return h.startBulk(w, r, bulkWork{
		Label: "Fire", Noun: "tick", Done: "fired", Back: to("schedule", "name", p.Name),
		count: func(context.Context) (int, error) { return len(p.Ticks), nil },
		run: func(ctx context.Context, report func(int)) (int, error) {
			return operate.Fire(ctx, h.queue, p.Name, p.Ticks, report)
		},
	})
}
