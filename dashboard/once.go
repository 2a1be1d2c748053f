package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/operate"
	"github.com/dueq/dueq/internal/store"
)

// This file makes a form act once, however often it is sent and to whichever replicas.
//
// Each page has a new token, which all its forms send. The token and the form's fields together name a record in
// Redis. The request that creates the record acts and stores its answer there, and the others give that answer. So a form
// that is changed and sent again is a new action.

// answerPoll is how often a repeated request looks for the first one's answer.
const answerPoll = 50 * time.Millisecond

// An answer is how an action has ended: with a redirect, or with an error after which it may have had an effect.
type answer struct {
	Location string
	Notice   notice
	Status   int
	Problem  string
}

// once serves an action, unless the same form has been sent before. A request without a token always acts.
func (h *Handler) once(w http.ResponseWriter, r *http.Request, act serveFunc) error {
	if !isFromPage(r) {
		return act(w, r)
	}
	id := fingerprint(address{lastSegment(r), r.Form}.String())
	claim := h.store.NewActionClaim(id, h.timeoutFor(r)+h.redisTimeout, false)
	for {
		switch record, err := claim.Begin(r.Context(), ""); {
		case err != nil:
			return err
		case record.Owner == claim.Owner:
			err = act(w, r)
			h.keepAnswer(r.Context(), claim, w.Header(), err)
			return err
		case record.State == store.ActionEnded:
			return repeatAnswer(w, record)
		case record.State == store.ActionLost:
			return errors.New("the replica that first took this form has not answered")
		}
		if async.Sleep(r.Context(), answerPoll) != nil {
			return errors.New("this form was sent before, and the replica that took it has not answered yet")
		}
	}
}

// keepAnswer stores an action's answer. If that fails, the claim runs out, and a repeated request says that the effect is unknown.
func (h *Handler) keepAnswer(ctx context.Context, claim store.ActionClaim, header http.Header, err error) {
	ctx, cancel := h.briefly(context.WithoutCancel(ctx))
	defer cancel()
	first := answer{Location: header.Get("Location"), Notice: noticeIn(header)}
	if err != nil {
		if !mayHaveActed(err) {
			// A repeated request finds the same fault by itself, and can then show all that goes with it.
			_ = claim.Drop(ctx)
			return
		}
		first = answer{Status: statusOf(err), Problem: operate.Message(err)}
	}
	text, _ := json.Marshal(first) // Strings and numbers always encode.
	_ = claim.End(ctx, string(text))
}

func repeatAnswer(w http.ResponseWriter, record store.ActionRecord) error {
	var first answer
	if err := json.Unmarshal([]byte(record.Text), &first); err != nil || first.Location == "" {
		return refuse(cmp.Or(first.Status, http.StatusConflict), "%s", cmp.Or(first.Problem, "This form was sent before."))
	}
	if first.Notice.Text != "" {
		first.Notice.Text += " The form was sent more than once, and only the first counted."
	}
	redirectWith(w, first.Location, first.Notice)
	return nil
}

// mayHaveActed reports whether an action that has failed may have changed something all the same.
func mayHaveActed(err error) bool {
	own, ok := errors.AsType[*httpError](err)
	return ok && own.partly || statusOf(err) == http.StatusServiceUnavailable
}

// briefly limits a call to Redis that a response can do without.
func (h *Handler) briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, h.redisTimeout/2)
}
