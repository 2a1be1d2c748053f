package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

// The sizes of grids: the previews in the list of schedules, and the grid on a schedule's own page.
const (
	schedulesPerPage = 10
	previewTicks     = 24
	previewSteps     = 10
	ticksPerPage     = 30
	stepsPerPage     = 40
	// tickSearchDepth is among how many of a type's latest tasks in each state a schedule's own page looks for its ticks.
	tickSearchDepth = 200
)

// overdueAfter is how late a tick may be before the pages point that out.
const overdueAfter = 5 * time.Second

type schedulesPage struct {
	frame
	Schedules []scheduleView
	Total     int
	Find      string
	Pager     pager
}

type scheduleView struct {
	dueq.ScheduleStatus
	Grid *grid
	// MoreSteps is how many steps the Grid omits.
	MoreSteps int
	Troubles  troubleList
	// Late says why the next tick has not fired, if it is overdue.
	Late string
}

// viewOf returns a schedule with its trouble.
func viewOf(r *http.Request, survey *operate.Survey, s dueq.ScheduleStatus) scheduleView {
	view := scheduleView{ScheduleStatus: s}
	view.Troubles = listTroubles(r, survey.Troubles, func(t operate.Trouble) bool { return t.Schedule == s.Name || t.Kind == operate.Moving })
	for i := range view.Troubles.Shown {
		view.Troubles.Shown[i].Link = ""
	}
	if !s.Paused && !s.Next.IsZero() && time.Since(s.Next) > overdueAfter {
		view.Late = survey.WhyLate()
	}
	return view
}

// CronWarnings returns what is easy to misread in the schedule's cron expression.
func (s scheduleView) CronWarnings() []string { return operate.CronWarnings(s.Cron) }

// ComingTicks returns the next few ticks that the schedule will fire.
func (s scheduleView) ComingTicks() []string { return operate.ComingTicks(s.ScheduleStatus) }

// Zone returns the schedule's time zone.
func (s scheduleView) Zone() *time.Location { return cmp.Or(s.Location, time.UTC) }

// latest returns the time at which the grid ends by default. For a paused schedule that is the last
// tick fired, because skipped ticks would soon fill the grid.
func (s scheduleView) latest() time.Time {
	if now := time.Now(); s.Last.IsZero() || !s.Paused && s.Last.Before(now) {
		return now
	}
	return s.Last
}

// previewed returns the steps that the list of schedules has room for, in their order. It prefers
// the steps in trouble, and then those whose type has tasks that have failed.
func (s scheduleView) previewed(survey *operate.Survey) []int {
	urgency := map[string]int{}
	for _, t := range survey.Stats.Types {
		urgency[t.Type] = min(t.Failed+survey.Backlogs[t.Type].Retrying, 1)
	}
	steps, urgencies := operate.AllSteps(s.Schedule), make([]int, len(s.Tasks))
	for i, task := range s.Tasks {
		urgencies[i] = urgency[task.Type]
		if slices.ContainsFunc(s.Troubles.Shown, func(t troubleRow) bool { return operate.IsStep(s.Schedule, i, t.Task) }) {
			urgencies[i] = 2
		}
	}
	slices.SortStableFunc(steps, func(a, b int) int { return urgencies[b] - urgencies[a] })
	return slices.Sorted(slices.Values(steps[:min(len(steps), previewSteps)]))
}

func (h *Handler) schedules(w http.ResponseWriter, r *http.Request) error {
	survey, err := operate.TakeSurvey(r.Context(), h.queue)
	if err != nil {
		return err
	}
	p := &schedulesPage{frame: frame{Title: "Schedules", Section: "schedules", Live: true}, Total: len(survey.Schedules), Find: r.Form.Get("find")}
	all := slices.DeleteFunc(survey.Schedules, func(s dueq.ScheduleStatus) bool { return !containsFold(s.Name, p.Find) })
	all, p.Pager = pageOf(r, all, schedulesPerPage)
	for _, s := range all {
		view := viewOf(r, survey, s)
		if s.Err == nil {
			if err := h.drawPreview(r, &view, view.previewed(survey)); err != nil {
				return err
			}
		}
		p.Schedules = append(p.Schedules, view)
	}
	return h.show(w, r, "schedules", p)
}

func (h *Handler) drawPreview(r *http.Request, s *scheduleView, steps []int) error {
	history, err := operate.ReadTickHistory(r.Context(), h.queue, s.Schedule, steps, s.latest(), previewTicks, previewTicks)
	if err != nil {
		return err
	}
	if s.Grid, err = h.drawGrid(r, s.Schedule, history, steps); err != nil {
		return err
	}
	s.MoreSteps = len(s.Tasks) - len(steps)
	// The grid has a line of its own for its latest failure.
	s.Troubles.Shown = slices.DeleteFunc(s.Troubles.Shown, func(t troubleRow) bool { return s.Grid.Failed != nil && t.Task == s.Grid.Failed.Ref })
	return nil
}

type schedulePage struct {
	frame
	scheduleView
	Steps []dueq.Task
	Pager pager
	// Earlier links to the preceding ticks, and Latest back to the most recent ones.
	Earlier, Latest string
}

func (h *Handler) findSchedule(ctx context.Context, name string) (scheduleView, error) {
	all, err := h.queue.Schedules(ctx)
	if err != nil {
		return scheduleView{}, err
	}
	i := slices.IndexFunc(all, func(s dueq.ScheduleStatus) bool { return s.Name == name })
	if i < 0 {
		return scheduleView{}, refuse(http.StatusNotFound, "There is no schedule “%s”.", clip(name, 128))
	}
	return scheduleView{ScheduleStatus: all[i]}, nil
}

func (h *Handler) schedule(w http.ResponseWriter, r *http.Request) error {
	s, err := h.findSchedule(r.Context(), r.Form.Get("name"))
	if err != nil {
		return err
	}
	until, err := timeField("Until", r.Form.Get("until"))
	if err != nil {
		return err
	}
	survey, err := operate.TakeSurvey(r.Context(), h.queue)
	if err != nil {
		return err
	}
	s = viewOf(r, survey, s.ScheduleStatus)
	p := &schedulePage{frame: frame{Title: s.Name, Section: "schedules", Live: !isDeep(r)}, scheduleView: s}
	if s.Err != nil {
		return h.show(w, r, "schedule", p)
	}
	if until.IsZero() {
		until = s.latest()
	} else {
		p.Latest = here(r).With("until", "").String()
	}
	steps, _ := pageOf(r, operate.AllSteps(s.Schedule), stepsPerPage)
	p.Steps, p.Pager = pageOf(r, s.Tasks, stepsPerPage)
	history, err := operate.ReadTickHistory(r.Context(), h.queue, s.Schedule, steps, until, ticksPerPage, tickSearchDepth)
	if err != nil {
		return err
	}
	if n := len(history.Ticks); n == ticksPerPage {
		p.Earlier = here(r).With("until", history.Ticks[n-1].Add(-time.Second).Format(time.RFC3339)).String()
	}
	if p.Grid, err = h.drawGrid(r, s.Schedule, history, steps); err != nil {
		return err
	}
	return h.show(w, r, "schedule", p)
}

func (h *Handler) changeSchedule(change func(*dueq.Queue, context.Context, string) error, done string) serveFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		name := r.Form.Get("name")
		if err := change(h.queue, r.Context(), name); err != nil {
			return err
		}
		redirect(w, h.back(r, to("schedules")).String(), "Schedule “"+name+"” is "+done+".")
		return nil
	}
}
