package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
	"github.com/dueq/dueq/internal/store"
)

const (
	typesPerPage = 50
	// maxGroupsShown is how many paused groups the overview names.
	maxGroupsShown = 3
)

// A chartRange is a choice of how far back the charts go.
type chartRange struct {
	Name   string
	length time.Duration
}

var chartRanges = []chartRange{{"10m", 10 * time.Minute}, {"1h", time.Hour}, {"24h", 24 * time.Hour}, {"7d", 7 * 24 * time.Hour}}

// A typeColumn is a column by which the types can be sorted, the highest first.
type typeColumn struct {
	Sort, Label string
	of          func(typeRow) int64
}

var typeColumns = func() []typeColumn {
	columns := []typeColumn{
		{"due", "Due", func(t typeRow) int64 { return int64(t.Due) }},
		{"oldest", "Oldest due", func(t typeRow) int64 { return int64(t.OldestDue) }},
		{"held", "Held", func(t typeRow) int64 { return int64(t.Backlog.Held) }},
		{"oldest-held", "Oldest held", func(t typeRow) int64 { return int64(t.Backlog.OldestHeld) }},
		{"retrying", "Retrying", func(t typeRow) int64 { return int64(t.Backlog.Retrying) }},
	}
	for i, state := range operate.States {
		name := state.String()
		columns = append(columns, typeColumn{name, strings.ToUpper(name[:1]) + name[1:], func(t typeRow) int64 { return int64(operate.InOrder(t.Counts)[i]) }})
	}
	return columns
}()

type overviewPage struct {
	frame
	// Type is the task type to which the page is narrowed, if any.
	Type    string
	Counts  dueq.Counts
	Backlog store.Backlog
	States  []stateCount
	Paused  []dueq.Scope
	// PausedGroups are the first groups that are paused, and MorePaused counts the others.
	PausedGroups []string
	MorePaused   int
	Troubles     troubleList

	Spans                []chartRange
	Span                 chartRange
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
	States   []stateCount
	Spark    spark
	Backlog  store.Backlog
	Troubles []operate.TroubleKind
	// Resumable is set if the type has a pause of its own.
	Resumable bool
}

func (h *Handler) overview(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	p := &overviewPage{Type: r.Form.Get("type"), Find: r.Form.Get("find"), Sort: r.Form.Get("sort"), Spans: chartRanges, Columns: typeColumns}
	p.frame = frame{Title: cmp.Or(p.Type, "Overview"), Section: "overview", Live: true}
	p.Span = chartRanges[max(slices.IndexFunc(chartRanges, func(s chartRange) bool { return s.Name == r.Form.Get("span") }), 0)]
	survey, err := operate.TakeSurvey(ctx, h.queue)
	if err != nil {
		return err
	}
	activity, err := h.queue.Activity(ctx, p.Span.length)
	if err != nil {
		return err
	}

	stats, workers := survey.Stats, survey.Workers
	p.Troubles, p.Backlog = listTroubles(r, survey.Summary(), concernsType(survey, p.Type)), survey.BacklogOf(p.Type)
	p.Counts, p.Paused, p.TypeCount, p.Workers = operate.CountsOf(stats, p.Type), stats.Paused, len(survey.ActiveTypes()), len(workers)
	p.PausedGroups = stats.PausedGroups[:min(len(stats.PausedGroups), maxGroupsShown)]
	p.MorePaused = len(stats.PausedGroups) - len(p.PausedGroups)
	p.States = byState(p.Counts, to("tasks", "type", p.Type))
	p.Throughput, p.Failures = charts(activity, p.Type)
	for _, worker := range workers {
		p.Slots += worker.Concurrency
	}
	p.Types, p.Pager = pageOf(r, p.selectTypes(survey), typesPerPage)
	for i := range p.Types {
		t := &p.Types[i]
		t.States, t.Spark = byState(t.Counts, to("tasks", "type", t.Type)), sparkOf(activity.Types[t.Type])
		t.Troubles, t.Resumable = survey.KindsOf(t.Type), slices.Contains(stats.Paused, dueq.Scope{Type: t.Type})
	}
	return h.show(w, r, "overview", p)
}

// selectTypes filters and sorts the types as the request asks.
func (p *overviewPage) selectTypes(survey *operate.Survey) (types []typeRow) {
	for _, t := range survey.ActiveTypes() {
		if cmp.Or(p.Type, t.Type) == t.Type && containsFold(t.Type, p.Find) {
			types = append(types, typeRow{TypeStats: t, Backlog: survey.Backlogs[t.Type]})
		}
	}
	for _, column := range typeColumns {
		if column.Sort == p.Sort {
			slices.SortStableFunc(types, func(a, b typeRow) int { return cmp.Compare(column.of(b), column.of(a)) })
		}
	}
	return types
}
