package dashboard

import (
	"net/http"
	"strings"

	"github.com/dueq/dueq"
)

const lanesPerPage = 100

type lanesPage struct {
	frame
	Filter dueq.LaneFilter
	// Listing is set if the page is part of a listing of all matching lanes. Otherwise the page
	// shows the lanes with the most waiting tasks.
	Listing     bool
	Lanes       []dueq.LaneStatus
	Longest     int
	First, Next string
}

func (h *Handler) lanes(w http.ResponseWriter, r *http.Request) (err error) {
	p := &lanesPage{frame: frame{Title: "Busy lanes", Section: "lanes"}}
	p.Filter = dueq.LaneFilter{Type: strings.TrimSpace(r.Form.Get("type")), Key: strings.TrimSpace(r.Form.Get("key")), Cursor: r.Form.Get("cursor")}
	p.Listing = r.Form.Has("all") || p.Filter != dueq.LaneFilter{}
	// A listing scans all of Redis, which is too much to repeat every few seconds.
	if p.Live = !p.Listing; p.Listing {
		err = p.list(r, h.queue)
	} else {
		p.Lanes, err = h.queue.Lanes(r.Context())
	}
	if err != nil {
		return err
	}
	for _, lane := range p.Lanes {
		p.Longest = max(p.Longest, lane.Waiting)
	}
	return h.show(w, r, "lanes", p)
}

func (p *lanesPage) list(r *http.Request, q *dueq.Queue) error {
	first := to("lanes", "all", "1", "type", p.Filter.Type, "key", p.Filter.Key)
	if p.Filter.Cursor != "" {
		p.First = first.String()
	}
	for lane, err := range q.ListLanes(r.Context(), p.Filter) {
		if err != nil {
			return err
		}
		if len(p.Lanes) == lanesPerPage {
			p.Next = first.With("cursor", p.Lanes[lanesPerPage-1].Cursor).String()
			break
		}
		p.Lanes = append(p.Lanes, lane)
	}
	return nil
}
