package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/inspect"
	"github.com/dueq/dueq/internal/operate"
)

const (
	tasksPerPage = 50
	// trailLength is how many pages back the Previous link can lead. A cursor only goes forward, so
	// each page's URL carries the earlier cursors.
	trailLength = 10
)

type tasksPage struct {
	frame
	Form   url.Values
	Filter dueq.Filter
	// List is the filter's first page, with its times as they were typed.
	List   address
	Types  []string
	States []stateCount
	// All counts the tasks of the type and group in every state, and Matching those in the filter's state. Counted
	// is set if the filter has no other condition, so that these counts are exact for it.
	All, Matching int
	Counted       bool
	Paused        []dueq.Scope
	// PausedGroups has the filter's group, if that is paused.
	PausedGroups []string
	Verbs        []verb

	Rows []taskRow
	// Scanned is how many tasks were read, if the budget ran out before the page was full.
	Scanned               int
	First, Previous, Next string
	// searchedFar is set if the search for an ID has read too much to be repeated at each refresh.
	searchedFar bool
}

// A taskRow keeps only what a list shows, so that the full payload can be freed.
type taskRow struct {
	dueq.Ref
	State                  dueq.State
	Group, Reason, Payload string
	Attempts, MaxAttempts  int
	Progress               dueq.Progress
	// Event says what the time At is: "due", "started" or "ended".
	Event string
	At    time.Time
	// Exact is set if the task's ID equals the text that was searched for.
	Exact bool
}

func rowOf(s *dueq.Status) taskRow {
	row := taskRow{
		Ref: s.Ref, State: s.State, Group: s.Task.Group, Reason: clip(reasonOf(s), 200), Progress: s.Progress,
		Attempts: s.Attempts, MaxAttempts: s.Task.MaxAttempts, Event: "due", At: s.Due,
	}
	if payload, _ := s.PayloadJSON(); string(payload) != "null" {
		row.Payload = clip(string(payload), 100)
	}
	if s.State == dueq.Running {
		row.Event, row.At = "started", s.StartedAt
	} else if s.State.Ended() {
		row.Event, row.At = "ended", s.EndedAt
	}
	return row
}

// reasonOf returns a task's Reason, or nothing if the Reason only repeats the state.
func reasonOf(s *dueq.Status) string {
	if s.Reason == s.State.String() {
		return ""
	}
	return s.Reason
}

func (h *Handler) tasks(w http.ResponseWriter, r *http.Request) error {
	p := &tasksPage{frame: frame{Title: "Tasks", Section: "tasks"}, Form: r.Form}
	p.Filter, p.Problem = h.filterOf(r.Form)
	p.List = listAddress(p.Filter).With("ended_after", r.Form.Get("ended_after"), "ended_before", r.Form.Get("ended_before"))
	stats, err := h.queue.Stats(r.Context())
	if err != nil {
		return err
	}
	counted := stats
	if p.Problem == nil && p.Filter.Group != "" {
		counted, p.Problem = operate.GroupStats(r.Context(), h.queue, p.Filter.Group)
	}
	p.describe(stats, cmp.Or(counted, &dueq.Stats{}))
	if p.Problem == nil {
		p.Problem = p.fill(r, h.reader(r))
	}
	if statusOf(p.Problem) == http.StatusServiceUnavailable {
		return p.Problem
	}
	p.Live = p.Problem == nil && !isDeep(r) && !p.searchedFar && (p.Filter.Group == "" || isQuickToCount(counted.Counts))
	return h.show(w, r, "tasks", p)
}

// describe takes the types and the pauses from stats, and the counts from counted, which may be those of a group.
func (p *tasksPage) describe(stats, counted *dueq.Stats) {
	f := p.Filter
	for _, t := range stats.Types {
		p.Types = append(p.Types, t.Type)
	}
	if f.Type != "" && !slices.Contains(p.Types, f.Type) {
		p.Types = append(p.Types, f.Type)
	}
	p.States, p.Counted = byState(operate.CountsOf(counted, f.Type), p.List), operate.Countable(f)
	for _, in := range p.States {
		p.All += in.Count
		if f.State == 0 || f.State == in.State {
			p.Matching += in.Count
		}
	}
	for _, scope := range stats.Paused {
		if f.Type == "" || scope.Type == "" || scope.Type == f.Type {
			p.Paused = append(p.Paused, scope)
		}
	}
	p.PausedGroups, p.Verbs = pauseOf(stats, f.Group), verbsFor(f.State)
}

func (p *tasksPage) fill(r *http.Request, rd *reader) error {
	f := p.Filter
	f.Cursor = r.Form.Get("cursor")
	exact, err := p.exactRows(r.Context(), rd, operate.Mapped(p.searchedTypes(), func(t string) dueq.Ref { return dueq.Ref{Type: t, ID: f.IDPrefix} }))
	if err != nil {
		return err
	}
	if f.Cursor == "" {
		p.Rows = exact
	}
	listed, last, next, budget := 0, "", "", rd.scans
	stopped, err := rd.scan(r.Context(), f, func(s *dueq.Status) bool {
		switch {
		case slices.ContainsFunc(exact, func(row taskRow) bool { return row.Ref == s.Ref }):
		case listed == tasksPerPage:
			next = last
		default:
			p.Rows, listed, last = append(p.Rows, rowOf(s)), listed+1, s.Cursor
		}
		return next == ""
	})
	if stopped != "" {
		next, p.Scanned = stopped, budget-rd.scans
	}
	p.setLinks(r, next)
	if err != nil || next == "" || f.Cursor != "" || slices.ContainsFunc(p.Rows, func(row taskRow) bool { return row.ID == f.IDPrefix }) {
		return err
	}
	sharded, err := p.findSharded(r.Context(), rd)
	p.Rows = append(sharded, p.Rows...)
	return err
}

// searchedTypes returns the types in which the searched text may be a whole ID.
func (p *tasksPage) searchedTypes() []string {
	return slices.DeleteFunc(slices.Clone(p.Types), func(t string) bool { return p.Filter.IDPrefix == "" || cmp.Or(p.Filter.Type, t) != t })
}

// findSharded finds the tasks that have the searched ID and a shard key. If the page would
// otherwise be empty, it reads as far as a deep request.
func (p *tasksPage) findSharded(ctx context.Context, rd *reader) ([]taskRow, error) {
	var refs []dueq.Ref
	left := deepFactor * scanBudget
	goOn := func(read int) bool {
		left -= read
		more := len(p.Rows)+len(refs) == 0 && left > 0 && time.Now().Before(rd.stopAt)
		p.searchedFar = p.searchedFar || more
		return more
	}
	for _, t := range p.searchedTypes() {
		found, err := inspect.FindSharded(ctx, bridge.Open(rd.queue).Store, t, p.Filter.IDPrefix, goOn)
		if err != nil {
			return nil, err
		}
		refs = append(refs, operate.PublicRefs(found)...)
	}
	// The listing may have spent the budget, and the tasks that were asked for must be read all the same.
	rd.bytes.Store(byteBudget)
	rd.stopAt, _ = ctx.Deadline()
	return p.exactRows(ctx, rd, refs)
}

// exactRows returns the rows of those tasks that exist and match the filter, wherever they are in the listing.
func (p *tasksPage) exactRows(ctx context.Context, rd *reader, refs []dueq.Ref) (rows []taskRow, err error) {
	found, err := rd.get(ctx, refs)
	for _, s := range found {
		if s.Status != nil && rd.matches(p.Filter, s.Status) && len(rows) < tasksPerPage {
			row := rowOf(s.Status)
			row.Exact = true
			rows = append(rows, row)
		}
	}
	return rows, err
}

// setLinks sets the addresses of the neighbouring pages. Each carries the trail of cursors that led to it.
func (p *tasksPage) setLinks(r *http.Request, next string) {
	cursor, trail := r.Form.Get("cursor"), r.Form["trail"]
	page := func(cursor string, trail []string, deep bool) string {
		a := p.List.With("cursor", cursor)
		if len(trail) > 0 {
			a.query["trail"] = trail[max(len(trail)-trailLength, 0):]
		}
		if deep {
			a.query.Set("deep", "1")
		}
		return a.String()
	}
	if cursor != "" {
		p.First = p.List.String()
	}
	if n := len(trail); n > 0 {
		p.Previous = page(trail[n-1], trail[:n-1], isDeep(r) && trail[n-1] != "")
	}
	if next != "" {
		p.Next = page(next, append(trail, cursor), isDeep(r) || p.Scanned > 0 && !p.Counted)
	}
}
