package dashboard

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/operate"
)

const (
	editKeeps = "A task keeps its state, due time, idempotency key, steps and place in order."
	// maxEditedBytes is the longest payload that the form has a field for. A browser sends up to three
	// times as much, which must stay within maxFormBytes.
	maxEditedBytes = maxFormBytes / 4
)

// A field is one setting in the form that edits a task.
type field struct {
	filledInput
	setting operate.Setting
	// Was records the setting as it was when the form was opened. It comes back in a hidden input.
	Was version
}

// A version has two digests of a setting, joined by a dot: of the text that the form shows, and of
// the stored value. They differ where the form hides credentials.
type version string

func versionOf(s operate.Setting, shown, stored string) version {
	return version(digest(s, shown) + "." + digest(s, stored))
}

// shows reports whether a field's text is still what the form showed.
func (v version) shows(s operate.Setting, text string) bool {
	return strings.HasPrefix(string(v), digest(s, text)+".")
}

// digest ignores the spacing and the escapes of JSON, which a browser and escapeInvisible change.
func digest(s operate.Setting, text string) string {
	if inputOf(s).Lines > 0 && json.Valid([]byte(text)) {
		canonical, _ := codec.CanonicalJSON([]byte(text))
		text = string(canonical)
	}
	return fingerprint(text)
}

// fieldsOf returns a field for each setting that can be edited in a task. If there is none for the
// payload, noPayload says why.
func (h *Handler) fieldsOf(s *dueq.Status) (fields []field, noPayload string) {
	payload, err := s.PayloadJSON()
	switch {
	case operate.LinksOf(h.queue, s).Failed != nil:
		noPayload = "The payload of a follow-up is its failed task, and cannot be edited."
	case err != nil:
		noPayload = "The payload is unreadable, and stays as it is."
	case len(payload) > maxEditedBytes:
		noPayload = "The payload is too large for this form, and stays as it is."
	case string(payload) == "null":
		payload = nil
	}
	stored, shown := operate.TaskForm(s.Task, payload), operate.TaskForm(hideCredentials(s.Task), payload)
	for _, setting := range operate.EditableSettings() {
		in, text := inputOf(setting), shown.Text(setting.Field)
		switch {
		case in.Name == "payload" && noPayload != "", in.Name == "url" && text == "":
			continue
		case in.Name == "payload":
			in.Hint = "JSON, in which large integers stay exact. If you change it, binary data and times are stored as the text that you see."
			text = string(indent([]byte(text), maxShownChars))
		case in.Name == "headers":
			// Lines could not hold every name and value.
			in.Example, in.Hint = `{"NAME": "VALUE"}`, "A JSON object. A value that stays (hidden) is kept."
		}
		fields = append(fields, field{filledInput{in, text}, setting, versionOf(setting, text, stored.Text(setting.Field))})
	}
	return fields, noPayload
}

// typed returns what the operator has made of a field, and the version that the form was opened
// with. touched is false for a field that is as the form showed it, or that the form did not have.
func typed(form url.Values, s operate.Setting) (text string, was version, touched bool) {
	text, was = form.Get(s.Field), version(form.Get("was_"+s.Field))
	return text, was, was != "" && form.Has(s.Field) && !was.shows(s, text)
}

// conflicts reports whether the operator has changed a field whose setting has meanwhile got yet another value.
func (f field) conflicts(form url.Values) bool {
	text, was, touched := typed(form, f.setting)
	return touched && was != f.Was && !f.Was.shows(f.setting, text)
}

type editPage struct {
	frame
	dueq.Ref
	Action, Back address
	Inputs       []field
	NoPayload    string
	Running      bool
	// Conflicts has the present value of each setting that both the operator and someone else have changed.
	Conflicts []filledInput
}

// Keeps says what an edit leaves as it is.
func (*editPage) Keeps() string { return editKeeps }

var errConflict = refuse(http.StatusConflict,
	"Nothing was changed, because someone else has changed the same setting since this form was opened. Save again to replace their value.")

// showEdit shows the form with what the operator has typed, and the task's present values in the
// other fields.
func (h *Handler) showEdit(w http.ResponseWriter, r *http.Request, problem error) error {
	ref := refOf(r.Form)
	// The error that is shown is the edit's, whether or not the task can be read now.
	s, err := h.queue.Get(r.Context(), ref)
	if err != nil && problem == nil {
		return err
	}
	p := &editPage{frame: frame{Title: "Edit " + ref.Type + " " + ref.ID, Section: "tasks", Problem: problem}, Ref: ref, Back: h.back(r, taskAddress(ref))}
	p.Action = taskAddress(ref).At("edit").With("back", p.Back.String())
	if s == nil {
		p.Inputs = postedFields(r.PostForm)
		return h.show(w, r, "edit", p)
	}
	p.Inputs, p.NoPayload = h.fieldsOf(s)
	p.Running = s.State == dueq.Running
	for i, f := range p.Inputs {
		text, was, touched := typed(r.PostForm, f.setting)
		if !touched {
			continue
		}
		// The new version may replace the old only once the operator has been shown the conflict.
		if p.Inputs[i].Value = text; errors.Is(problem, errConflict) && f.conflicts(r.PostForm) {
			p.Conflicts = append(p.Conflicts, f.filledInput)
		} else {
			p.Inputs[i].Was = was
		}
	}
	return h.show(w, r, "edit", p)
}

// postedFields returns the fields as they were sent, so that an outage loses nothing that was typed.
func postedFields(form url.Values) (fields []field) {
	for _, s := range operate.EditableSettings() {
		if text, was, _ := typed(form, s); was != "" {
			in := inputOf(s)
			in.Example, in.Hint = "", ""
			fields = append(fields, field{filledInput{in, text}, s, was})
		}
	}
	return fields
}

func (h *Handler) edit(w http.ResponseWriter, r *http.Request) error {
	ref := refOf(r.Form)
	changes, err := touchedChanges(r.PostForm)
	done := "Nothing was changed."
	if err == nil && len(changes.Fields()) > 0 {
		done = "The task was edited: " + strings.Join(changes.Fields(), ", ") + "."
		err = h.queue.Edit(r.Context(), ref, func(old *dueq.Status, t *dueq.Task) error {
			fields, _ := h.fieldsOf(old)
			for _, f := range fields {
				if f.conflicts(r.PostForm) {
					return errConflict
				}
			}
			// Edit may call this again, and restoreHeaders writes to what Apply has shared with changes.
			changes, err := touchedChanges(r.PostForm)
			return cmp.Or(err, changes.Apply(old, t), restoreHeaders(t, &old.Task))
		})
	}
	if errors.Is(err, errConflict) {
		err = errConflict
	}
	if err != nil {
		return err
	}
	redirect(w, h.back(r, taskAddress(ref)).String(), done)
	return nil
}

// touchedChanges returns the changes to the fields that the operator has touched.
func touchedChanges(form url.Values) (changes operate.Changes, err error) {
	for _, s := range operate.EditableSettings() {
		if text, _, touched := typed(form, s); touched {
			if err := changes.Replace(s, text); err != nil {
				return changes, badField(inputOf(s).Label, err)
			}
		}
	}
	return changes, nil
}
