package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

// A setQuotaPage is the form of a quota or an override, with the text of its fields.
type setQuotaPage struct {
	frame
	Name, Group, Types      string
	Running, Starts, Period string
	EachGroup               bool
	// Override gives the form a field for the group, in place of Types and EachGroup.
	Override bool
	// Replaces is set if the form edits what is stored. The form for a new one must not replace that.
	Replaces bool
	// Was is the version of the quota that the form replaces.
	Was          string
	Action, Back address
}

// TypeLines returns the lines of Types.
func (p *setQuotaPage) TypeLines() []string { return strings.Split(p.Types, "\n") }

// quotaForm edits the quota or override that the request names. With the parameter override, it
// starts a new override from the figures of its quota.
func (h *Handler) quotaForm(w http.ResponseWriter, r *http.Request) error {
	name, group, isNewOverride := r.Form.Get("name"), r.Form.Get("group"), r.Form.Has("override")
	if name == "" {
		return h.showQuotaForm(w, r, &setQuotaPage{}, nil)
	}
	stored := group
	if isNewOverride {
		stored = ""
	}
	q, _, err := h.findQuota(r.Context(), name, stored)
	if err != nil {
		return err
	}
	return h.showQuotaForm(w, r, &setQuotaPage{
		Name: name, Group: group, Types: strings.Join(q.Types, "\n"), EachGroup: q.EachGroup,
		Running: figureText(q.Running), Starts: figureText(q.Starts), Period: operate.PeriodText(q.Quota),
		Override: isNewOverride || group != "", Replaces: !isNewOverride, Was: quotaVersion(q.Quota),
	}, nil)
}

// deletedVersion is the version of a quota that is not stored.
const deletedVersion = "deleted"

func quotaVersion(q dueq.Quota) string {
	return fingerprint(fmt.Sprintf("%d %d %d %q", q.Running, q.Starts, q.Period, q.Types))
}

func figureText(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func (h *Handler) showQuotaForm(w http.ResponseWriter, r *http.Request, p *setQuotaPage, problem error) error {
	p.frame, p.Back = frame{Title: "New quota", Section: "quotas", Problem: problem}, h.back(r, to("quotas"))
	p.Action = to("set-quota", "back", p.Back.String())
	if p.Replaces {
		p.Title, p.Action = "Edit the "+quotaText(p.Name, p.Group), p.Action.With("replace", "1")
	} else if p.Override {
		p.Title = "Override the " + quotaText(p.Name, "")
	}
	return h.show(w, r, "set-quota", p)
}

func postedQuota(form url.Values) *setQuotaPage {
	return &setQuotaPage{
		Name: form.Get("name"), Group: form.Get("group"), Types: strings.Join(linesOf(form, "types"), "\n"), EachGroup: form.Get("each_group") != "",
		Running: form.Get("running"), Starts: form.Get("starts"), Period: form.Get("period"),
		Override: form.Has("group"), Replaces: form.Has("replace"), Was: form.Get("was"),
	}
}

// A quotaConflict says that someone else has changed or deleted a quota since its form was opened.
type quotaConflict struct {
	error
	version string
}

func (c quotaConflict) Unwrap() error { return c.error }

func (h *Handler) quotaFormAgain(w http.ResponseWriter, r *http.Request, problem error) error {
	p := postedQuota(r.Form)
	if conflict, ok := errors.AsType[quotaConflict](problem); ok {
		p.Was = conflict.version
	}
	return h.showQuotaForm(w, r, p, problem)
}

func (h *Handler) setQuota(w http.ResponseWriter, r *http.Request) error {
	p := postedQuota(r.Form)
	if err := h.storeQuota(r, p); err != nil {
		return err
	}
	redirect(w, h.back(r, to("quotas")).String(), "The "+quotaText(p.Name, p.Group)+" is set.")
	return nil
}

func (h *Handler) storeQuota(r *http.Request, p *setQuotaPage) error {
	quota := dueq.Quota{Name: p.Name, Types: linesOf(r.Form, "types"), EachGroup: p.EachGroup}
	var groupErr, runningErr, startsErr, periodErr error
	quota.Group, groupErr = groupOf(r.Form)
	quota.Running, runningErr = optionalField("Running", p.Running, operate.ParseFigure)
	quota.Starts, startsErr = optionalField("Starts", p.Starts, operate.ParseFigure)
	quota.Period, periodErr = optionalField("Period", p.Period, operate.ParseWait)
	if err := cmp.Or(groupErr, runningErr, startsErr, periodErr); err != nil {
		return err
	}
	name := quotaText(quota.Name, quota.Group)
	switch stored, _, err := h.findQuota(r.Context(), quota.Name, quota.Group); {
	case err == nil && !p.Replaces:
		return refuse(http.StatusConflict, "The %s exists already. Edit that one instead.", name)
	case err != nil && statusOf(err) != http.StatusNotFound:
		return err
	case !p.Replaces || p.Was == "":
	case err != nil && p.Was != deletedVersion:
		return quotaConflict{refuse(http.StatusConflict, "Nothing was changed, because someone else has deleted the %s. Save again to bring it back.", name), deletedVersion}
	case err == nil && p.Was != quotaVersion(stored.Quota):
		return quotaConflict{refuse(http.StatusConflict, "Nothing was changed, because someone else has changed the %s, which now allows %s. Save again to replace their version.",
			name, quotaRow{QuotaStatus: stored}.Limit()), quotaVersion(stored.Quota)}
	}
	return h.queue.SetQuota(r.Context(), quota)
}
