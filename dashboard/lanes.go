package dashboard

import (
	"net/http"

	"github.com/dueq/dueq"
)

type lanesPage struct {
	frame
	Lanes []dueq.LaneStatus
}

func (h *Handler) lanes(w http.ResponseWriter, r *http.Request) error {
	lanes, err := h.queue.Lanes(r.Context())
	if err != nil {
		return err
	}
	return h.show(w, r, "lanes", &lanesPage{frame{Title: "Busy lanes", Section: "lanes", Live: true}, lanes})
}
