package dashboard

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

// A verb is an action on tasks as the pages offer it.
type verb struct {
	Name, Label string
	// Effect is what an operator reads before confirming it.
	Effect string
	Grave  bool
	action func(dueq.RerunOptions) operate.Action
}

var verbs = []verb{
	{
		Name: "run-now", Label: "Run now", Effect: "A waiting task becomes due at once. One that is paused is passed over.",
		action: func(dueq.RerunOptions) operate.Action { return operate.RunNow() },
	},
	{
		Name: "reschedule", Label: "Reschedule", Effect: "A waiting or blocked task becomes due at another time.",
		action: func(opts dueq.RerunOptions) operate.Action { return operate.Reschedule(opts.At) },
	},
	{
		Name: "rerun", Label: "Rerun", Effect: "An ended task waits again, with all its attempts. It keeps its checkpoint unless it was complete.",
		action: operate.Rerun,
	},
	{
		Name: "complete", Label: "Mark complete", Effect: "A task ends as complete without running, which releases those that are blocked on it.",
		action: func(dueq.RerunOptions) operate.Action { return operate.Complete() },
	},
	{
		Name: "cancel", Label: "Cancel", Grave: true, Effect: "A task ends as canceled, and a running one is told to stop. It can be rerun later.",
		action: func(dueq.RerunOptions) operate.Action { return operate.Cancel() },
	},
	{
		Name: "delete", Label: "Delete", Grave: true, Effect: "A task's record goes, with its payload and result, and its ID is free again. This cannot be undone.",
		action: func(dueq.RerunOptions) operate.Action { return operate.Delete() },
	},
}

// applies says whether the verb can change a task in a state, given the right options.
func (v verb) applies(state dueq.State) bool {
	return v.action(dueq.RerunOptions{EvenIfComplete: true}).Applies(state)
}

// verbsFor returns those that apply to a state, or all for the zero State.
func verbsFor(state dueq.State) []verb {
	return slices.DeleteFunc(slices.Clone(verbs), func(v verb) bool { return state != 0 && !v.applies(state) })
}

// An order is a verb and the tasks that it is for: those named, or else all that match a filter.
type order struct {
	Verb   verb
	Refs   []dueq.Ref
	Filter dueq.Filter
}

func orderOf(form url.Values) (o order, err error) {
	i := slices.IndexFunc(verbs, func(v verb) bool { return v.Name == form.Get("verb") })
	if i < 0 {
		return o, refuse(http.StatusBadRequest, "There is no action “%s”.", clip(form.Get("verb"), 40))
	}
	o.Verb = verbs[i]
	// The filter must be asked for, so that an empty selection never means every task.
	if form.Get("scope") == "all" {
		o.Filter, err = filterOf(form)
		return o, err
	}
	for _, text := range form["ref"] {
		query, err := url.ParseQuery(text)
		if err != nil {
			return o, badField("Task", err)
		}
		o.Refs = append(o.Refs, refOf(query))
	}
	if len(o.Refs) == 0 {
		return o, refuse(http.StatusBadRequest, "No task is selected.")
	}
	return o, nil
}

func (o order) options(form url.Values) (opts dueq.RerunOptions, err error) {
	opts.EvenIfComplete = form.Get("even_if_complete") != ""
	if opts.At, err = timeField("Due", form.Get("at")); err != nil {
		return opts, err
	}
	if o.Verb.Name == "reschedule" && opts.At.IsZero() {
		return opts, refuse(http.StatusBadRequest, "Due: a time is needed.")
	}
	if over := form.Get("over"); strings.TrimSpace(over) != "" {
		if opts.Over, err = operate.ParseDuration(over); err == nil && opts.Over < 0 {
			return opts, refuse(http.StatusBadRequest, "Spread over: it must not be negative.")
		}
	}
	return opts, badField("Spread over", err)
}

// list is where its tasks are seen.
func (o order) list() address {
	if len(o.Refs) > 0 {
		return to("tasks", "type", o.Refs[0].Type)
	}
	return listAddress(o.Filter)
}

func (h *Handler) act(w http.ResponseWriter, r *http.Request) error {
	o, err := orderOf(r.Form)
	if err != nil {
		return err
	}
	opts, err := o.options(r.Form)
	if err != nil {
		return h.showConfirm(w, r, o, err)
	}
	if len(o.Refs) > 0 {
		return h.actOnNamed(w, r, o, opts)
	}
	action := o.Verb.action(opts)
	return h.startBulk(w, r, job{
		Label: o.Verb.Label, Noun: "task", Done: action.Done, Back: o.list(),
		count: func(ctx context.Context) (int, error) { return action.Count(ctx, h.queue, o.Filter) },
		run: func(ctx context.Context, report func(int)) (int, error) {
			return action.Many(ctx, h.queue, o.Filter, report)
		},
	})
}

func (h *Handler) actOnNamed(w http.ResponseWriter, r *http.Request, o order, opts dueq.RerunOptions) (err error) {
	action, changed := o.Verb.action(opts), 1
	if len(o.Refs) == 1 {
		// The refusal of a single task is an error that says why.
		err = action.One(r.Context(), h.queue, o.Refs[0])
	} else {
		changed, err = action.Named(r.Context(), h.queue, o.Refs)
	}
	if err != nil {
		return err
	}
	notice := operate.Counted(changed, "task") + " " + action.Done + "."
	if left := len(o.Refs) - changed; left > 0 {
		notice += " " + operate.Number(left) + " passed over: gone, or in a state that does not allow it."
	}
	back := h.back(r, o.list())
	if o.Verb.Name == "delete" && back.String() == taskAddress(o.Refs[0]).String() {
		back = o.list()
	}
	redirect(w, back.String(), notice)
	return nil
}
