package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

// A preview is what a confirmation shows of the tasks that an action would take.
type preview struct {
	verb  verb
	Named []lookup
	// States has the counts that are not zero, and Count is their sum. For a rerun, Complete tasks
	// are counted in Complete instead, because they are rerun only on request.
	States          []previewCount
	Count, Complete int
	// Partial is set if counting stopped because the reader's budget ran out.
	Partial bool
	// Shown has the hidden fields that keep an action to the tasks that were counted.
	Shown address

	Dependants operate.Dependants
	// Undone has the named tasks that can be rerun only afresh, and PendingUndos has those of their
	// follow-ups that have not ended.
	Undone       map[dueq.Ref]bool
	PendingUndos []lookup
}

// A previewCount is the number of matches in a state. If that was not counted to its end, AtMost is all that could match.
type previewCount struct {
	stateCount
	AtMost int
}

func (h *Handler) previewOf(r *http.Request, req actionRequest) (p preview, err error) {
	ctx, rd := r.Context(), h.reader(r)
	p.verb = req.Verb
	budget := rd.scans
	countedAt, err := operate.BeginCount(ctx, h.queue)
	if err != nil {
		return p, err
	}
	p.Shown = to("", countedAtField, strconv.FormatInt(countedAt.UnixMilli(), 10))
	if len(req.Refs) > 0 {
		err = p.countNamed(ctx, rd, req.Refs)
	} else {
		err = p.countMatching(r, rd, req.Filter)
	}
	if err == nil && req.Verb.Name == "rerun" {
		err = p.findUndone(ctx, h.queue)
	}
	if err != nil || p.Count == 0 {
		return p, err
	}
	var targets []dueq.Ref
	for _, s := range p.Named {
		if p.CanChange(s) {
			targets = append(targets, s.Ref)
		}
	}
	p.Dependants, err = req.Verb.widest().Dependants(ctx, h.queue, targets, req.Filter, budget)
	return p, err
}

func (p *preview) findUndone(ctx context.Context, q *dueq.Queue) error {
	p.Undone = map[dueq.Ref]bool{}
	for _, s := range p.Named {
		if s.Status == nil || !operate.NeedsAfresh(q, s.Status) {
			continue
		}
		p.Undone[s.Ref] = true
		followUp, err := operate.PendingUndo(ctx, q, s.Status)
		if err != nil {
			return err
		}
		if followUp != nil {
			p.PendingUndos = append(p.PendingUndos, lookupOf(followUp))
		}
	}
	return nil
}

// FirstDependants returns a few of the tasks that are blocked on the action's targets.
func (p *preview) FirstDependants() []dueq.Ref { return operate.PublicRefs(p.Dependants.First) }

// onlyOnRequest reports whether the action takes the tasks in a state only if a box is checked.
func (p *preview) onlyOnRequest(state dueq.State) bool {
	return p.verb.Name == "rerun" && state == dueq.Complete
}

// CanChange reports whether the action can change a named task. It assumes so for a task that was
// not read, and for marking an absent task complete, since only Redis can decide those.
func (p *preview) CanChange(s lookup) bool {
	if s.Status == nil {
		return !s.read || p.verb.Name == "complete"
	}
	return p.verb.widest().Applies(s.Status.State)
}

func (p *preview) countNamed(ctx context.Context, rd *reader, refs []dueq.Ref) (err error) {
	p.showCounts(len(refs), 0)
	p.Named, err = rd.get(ctx, refs)
	for _, s := range p.Named {
		if s.Status != nil && p.onlyOnRequest(s.Status.State) {
			p.Complete++
		} else if p.CanChange(s) {
			p.Count++
		}
	}
	return err
}

func (p *preview) countMatching(r *http.Request, rd *reader, f dueq.Filter) error {
	count, found := operate.Counter(rd.queue, f), map[dueq.State]int{}
	if !operate.Countable(f) && !isDeep(r) {
		count = p.countByScan(rd, f, found)
	}
	limits, err := p.verb.widest().CountBy(r.Context(), f, count)
	var shown, shownComplete int
	for _, limit := range limits {
		f.State = limit.State
		in := previewCount{stateCount: stateCount{limit.State, limit.Count, listAddress(f)}}
		if soFar, stopped := found[limit.State]; stopped {
			in.Count, in.AtMost = soFar, limit.Count
		}
		if p.States = append(p.States, in); p.onlyOnRequest(in.State) {
			p.Complete, shownComplete = in.Count, limit.Count
		} else {
			p.Count, shown = p.Count+in.Count, shown+limit.Count
		}
	}
	p.showCounts(shown, shownComplete)
	if p.Partial {
		p.Shown = p.Shown.With(partialField, "1")
	}
	return err
}

func (p *preview) showCounts(shown, shownComplete int) {
	p.Shown = p.Shown.With(shownField, strconv.Itoa(shown), shownCompleteField, strconv.Itoa(shownComplete))
}

// countByScan is operate.Counter within a reader's budget. Once that has run out it sets Partial, and returns
// how many tasks could match at most. The matches that it has found in such a state go into found.
func (p *preview) countByScan(rd *reader, f dueq.Filter, found map[dueq.State]int) func(context.Context, dueq.State) (int, error) {
	countAll := operate.Counter(rd.queue, dueq.Filter{Type: f.Type, Group: f.Group})
	return func(ctx context.Context, state dueq.State) (n int, err error) {
		if f.State = state; !p.Partial {
			cursor, err := rd.scan(ctx, f, func(*dueq.Status) bool {
				n++
				return true
			})
			if p.Partial = cursor != ""; !p.Partial {
				return n, err
			}
		}
		if !state.Ended() && (!f.EndedAfter.IsZero() || !f.EndedBefore.IsZero()) {
			return 0, nil
		}
		found[state] = n
		all, err := countAll(ctx, state)
		return max(all, n), err
	}
}

// MayHaveComplete reports whether some of the tasks are Complete, or could be.
func (p *preview) MayHaveComplete() bool {
	return p.Complete > 0 || slices.ContainsFunc(p.States, func(in previewCount) bool { return in.State == dueq.Complete })
}

// The names of the fields in preview.Shown. With partialField, the counts are only upper limits.
const countedAtField, shownField, shownCompleteField, partialField = "counted_at", "shown", "shown_complete", "partial"

// shownOf reads the fields of preview.Shown. A request without them sets no limit.
func shownOf(form url.Values, evenIfComplete bool) (operate.Shown, error) {
	if !form.Has(countedAtField) {
		return operate.Shown{}, nil
	}
	at, atErr := strconv.ParseInt(form.Get(countedAtField), 10, 64)
	count, countErr := strconv.Atoi(form.Get(shownField))
	complete, completeErr := strconv.Atoi(form.Get(shownCompleteField))
	if evenIfComplete {
		count += complete
	}
	return operate.Shown{At: time.UnixMilli(at), Count: count}, badField("Count", cmp.Or(atErr, countErr, completeErr))
}

// postedPreview returns the preview that a form was sent with, for when Redis cannot give a new one.
func postedPreview(form url.Values, req actionRequest) preview {
	p := preview{verb: req.Verb, Count: len(req.Refs), Named: operate.Mapped(req.Refs, func(ref dueq.Ref) lookup { return lookup{Ref: ref} })}
	for _, name := range []string{countedAtField, shownField, shownCompleteField, partialField} {
		p.Shown = p.Shown.With(name, form.Get(name))
	}
	if len(req.Refs) > 0 {
		return p
	}
	if p.Partial = !form.Has(countedAtField) || form.Has(partialField); !p.Partial {
		p.Count, _ = strconv.Atoi(form.Get(shownField))
		p.Complete, _ = strconv.Atoi(form.Get(shownCompleteField))
	}
	return p
}
