package dashboard

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

type pausePage struct {
	frame
	Scope  dueq.Scope
	Types  []dueq.TypeStats
	Paused []dueq.Scope
}

func scopeOf(form url.Values) dueq.Scope {
	return dueq.Scope{Type: form.Get("type"), Executor: form.Get("executor")}
}

func scopeAddress(page string, s dueq.Scope) address {
	return to(page, "type", s.Type, "executor", s.Executor)
}

func (h *Handler) showPause(w http.ResponseWriter, r *http.Request, problem error) error {
	p := &pausePage{frame: frame{Title: "Pause", Section: "overview", Problem: problem}, Scope: scopeOf(r.Form)}
	// An outage must not lose what has been typed.
	if stats, err := h.queue.Stats(r.Context()); err == nil {
		p.Types, p.Paused = stats.Types, stats.Paused
	} else if problem == nil {
		return err
	}
	return h.show(w, r, "pause", p)
}

func (h *Handler) pause(w http.ResponseWriter, r *http.Request) error {
	scope := scopeOf(r.Form)
	if err := h.queue.Pause(r.Context(), scope); err != nil {
		return err
	}
	done := notice{Text: "Paused " + scopeText(scope) + ". Tasks that are running go on."}
	if warning := operate.SpellingWarning(r.Context(), h.queue, scope); warning != "" {
		done = done.withWarning(warning)
	}
	redirectWith(w, h.back(r, to("")).String(), done)
	return nil
}

// A resumePage asks what is to become of the narrower pauses within a scope.
type resumePage struct {
	frame
	Scope        dueq.Scope
	IsPaused     bool
	Within       []dueq.Scope
	Action, Back address
}

// scopeField names a scope in one field of a form.
func scopeField(s dueq.Scope) string { return scopeAddress("", s).query.Encode() }

// Field is scopeField, for the template.
func (*resumePage) Field(s dueq.Scope) string { return scopeField(s) }

func (h *Handler) confirmResume(w http.ResponseWriter, r *http.Request) error {
	stats, err := h.queue.Stats(r.Context())
	if err != nil {
		return err
	}
	p := &resumePage{frame: frame{Title: "Resume", Section: "overview"}, Scope: scopeOf(r.Form), Back: h.back(r, to(""))}
	p.IsPaused, p.Within = slices.Contains(stats.Paused, p.Scope), operate.NarrowerPauses(stats, p.Scope)
	p.Action = scopeAddress("resume", p.Scope).With("back", p.Back.String(), "asked", "1")
	return h.show(w, r, "resume", p)
}

// resume lifts a scope's pause, and those within it that the operator has chosen. Only a request that comes from no page lifts them unasked.
func (h *Handler) resume(w http.ResponseWriter, r *http.Request) error {
	scope, back := scopeOf(r.Form), h.back(r, to("")).String()
	if err := cmp.Or(validate.Name("Type", scope.Type), validate.Name("Executor", scope.Executor)); err != nil {
		return err
	}
	stats, err := h.queue.Stats(r.Context())
	if err != nil {
		return err
	}
	lifted := operate.NarrowerPauses(stats, scope)
	switch {
	case r.Form.Has("asked"):
		lifted = slices.DeleteFunc(lifted, func(s dueq.Scope) bool { return !slices.Contains(r.Form["also"], scopeField(s)) })
	case len(lifted) > 0 && isFromPage(r):
		redirect(w, scopeAddress("confirm-resume", scope).With("back", back).String(), "")
		return nil
	}
	// The scope itself is lifted in any case, since an interrupted call may have left it paused in some partitions.
	for _, s := range slices.Concat(lifted, []dueq.Scope{scope}) {
		if err := h.store.LiftPause(r.Context(), store.Scope(s)); err != nil {
			return err
		}
	}
	if slices.Contains(stats.Paused, scope) {
		lifted = slices.Insert(lifted, 0, scope)
	}
	redirectWith(w, back, resumedNotice(stats.Paused, scope, lifted))
	return nil
}

func resumedNotice(paused []dueq.Scope, scope dueq.Scope, lifted []dueq.Scope) notice {
	done := notice{Text: "Resumed " + strings.Join(operate.Mapped(lifted, scopeText), ", ") + "."}
	if len(lifted) == 0 {
		done = notice{"Nothing was resumed: there was no pause of " + scopeText(scope) + ".", true}
	}
	if i := slices.IndexFunc(paused, func(wider dueq.Scope) bool { return wider != scope && operate.Covers(wider, scope) }); i >= 0 {
		return done.withWarning("The pause of " + scopeText(paused[i]) + " still holds it back.")
	}
	return done
}
