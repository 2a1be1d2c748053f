package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

const (
	typesPerPage = 50
	// troubledShown is how many schedules with a fault the overview names.
	troubledShown = 3
)

// A chartSpan is how far back the charts can go.
type chartSpan struct {
	Name   string
	length time.Duration
}

var chartSpans = []chartSpan{{"10m", 10 * time.Minute}, {"1h", time.Hour}, {"24h", 24 * time.Hour}, {"7d", 7 * 24 * time.Hour}}

// A typeColumn is one by which the types can be sorted, the highest first.
type typeColumn struct {
	Sort, Label string
	of          func(dueq.Counts) int64
}

var typeColumns = func() []typeColumn {
	columns := []typeColumn{
		{"due", "Due", func(c dueq.Counts) int64 { return int64(c.Due) }},
		{"oldest", "Oldest due", func(c dueq.Counts) int64 { return int64(c.OldestDue) }},
	}
	for i, state := range operate.States {
		name := state.String()
		columns = append(columns, typeColumn{name, strings.ToUpper(name[:1]) + name[1:], func(c dueq.Counts) int64 { return int64(inOrder(c)[i]) }})
	}
	return columns
}()

type overviewPage struct {
	frame
	// Type is the one that the page is narrowed to, if any.
	Type   string
	Counts dueq.Counts
	States []stateCount
	Paused []dueq.Scope
	// Troubled are the first schedules that have a fault, and MoreTroubled counts the others.
	Troubled     []scheduleView
	MoreTroubled int

	Spans                []chartSpan
	Span                 chartSpan
	Throughput, Failures chart

	Workers, Slots int
	TypeCount      int
	Find, Sort     string
	Columns        []typeColumn
	Types          []typeRow
	Pager          pager
}

type typeRow struct {
	dueq.TypeStats
	States []stateCount
	Spark  spark
	// Resumable says that the pause is the type's own, and Unhandled that no worker would take it.
	Resumable, Unhandled bool
}

func (h *Handler) overview(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	p := &overviewPage{Type: r.Form.Get("type"), Find: r.Form.Get("find"), Sort: r.Form.Get("sort"), Spans: chartSpans, Columns: typeColumns}
	p.frame = frame{Title: cmp.Or(p.Type, "Overview"), Section: "overview", Live: true}
	p.Span = chartSpans[max(slices.IndexFunc(chartSpans, func(s chartSpan) bool { return s.Name == r.Form.Get("span") }), 0)]
	stats, err := h.queue.Stats(ctx)
	if err != nil {
		return err
	}
	activity, err := h.queue.Activity(ctx, p.Span.length)
	if err != nil {
		return err
	}
	workers, err := h.queue.Workers(ctx)
	if err != nil {
		return err
	}
	schedules, err := h.queue.Schedules(ctx)
	if err != nil {
		return err
	}

	p.noteTroubled(schedules, workers)
	p.Counts, p.Paused, p.TypeCount, p.Workers = countsOf(stats, p.Type), stats.Paused, len(stats.Types), len(workers)
	p.States = byState(p.Counts, to("tasks", "type", p.Type))
	p.Throughput, p.Failures = charts(activity, p.Type)
	for _, worker := range workers {
		p.Slots += worker.Concurrency
	}
	var types []dueq.TypeStats
	types, p.Pager = pageOf(r, p.choose(stats.Types), typesPerPage)
	for _, t := range types {
		mayTake := func(w dueq.WorkerStatus) bool { return w.URLs || slices.Contains(w.Types, t.Type) }
		p.Types = append(p.Types, typeRow{
			TypeStats: t, States: byState(t.Counts, to("tasks", "type", t.Type)), Spark: sparkOf(activity.Types[t.Type]),
			Resumable: slices.Contains(stats.Paused, dueq.Scope{Type: t.Type}),
			Unhandled: t.Due > 0 && !slices.ContainsFunc(workers, mayTake),
		})
	}
	return h.show(w, r, "overview", p)
}

// noteTroubled finds the schedules that have a fault, and a task of the page's type if it has one.
func (p *overviewPage) noteTroubled(schedules []dueq.ScheduleStatus, workers []dueq.WorkerStatus) {
	for _, s := range schedules {
		if p.Type != "" {
			s.Tasks = slices.DeleteFunc(s.Tasks, func(t dueq.Task) bool { return t.Type != p.Type })
		}
		switch faults := operate.ScheduleFaults(s, workers); {
		case len(s.Tasks) == 0 || len(faults) == 0:
		case len(p.Troubled) < troubledShown:
			p.Troubled = append(p.Troubled, scheduleView{ScheduleStatus: s, Faults: faults})
		default:
			p.MoreTroubled++
		}
	}
}

// choose returns the types that the page asks for, in its order.
func (p *overviewPage) choose(all []dueq.TypeStats) (types []dueq.TypeStats) {
	for _, t := range all {
		if cmp.Or(p.Type, t.Type) == t.Type && strings.Contains(strings.ToLower(t.Type), strings.ToLower(p.Find)) {
			types = append(types, t)
		}
	}
	for _, column := range typeColumns {
		if column.Sort == p.Sort {
			slices.SortStableFunc(types, func(a, b dueq.TypeStats) int { return cmp.Compare(column.of(b.Counts), column.of(a.Counts)) })
		}
	}
	return types
}
