package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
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
)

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
	// Faults are the reasons why the schedule's work does not get done.
	Faults []string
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

// steps returns the indexes of the schedule's tasks.
func (s scheduleView) steps() []int {
	steps := make([]int, len(s.Tasks))
	for i := range steps {
		steps[i] = i
	}
	return steps
}

func (h *Handler) schedules(w http.ResponseWriter, r *http.Request) error {
	all, err := h.queue.Schedules(r.Context())
	if err != nil {
		return err
	}
	workers, err := h.queue.Workers(r.Context())
	if err != nil {
		return err
	}
	p := &schedulesPage{frame: frame{Title: "Schedules", Section: "schedules", Live: true}, Total: len(all), Find: r.Form.Get("find")}
	all = slices.DeleteFunc(all, func(s dueq.ScheduleStatus) bool {
		return !strings.Contains(strings.ToLower(s.Name), strings.ToLower(p.Find))
	})
	all, p.Pager = pageOf(r, all, schedulesPerPage)
	for _, s := range all {
		view := scheduleView{ScheduleStatus: s, MoreSteps: max(len(s.Tasks)-previewSteps, 0), Faults: operate.ScheduleFaults(s, workers)}
		if s.Err == nil {
			ticks := operate.Ticks(s.Schedule, view.latest(), previewTicks)
			if view.Grid, err = h.drawGrid(r, s.Schedule, ticks, view.steps()[:len(s.Tasks)-view.MoreSteps]); err != nil {
				return err
			}
		}
		p.Schedules = append(p.Schedules, view)
	}
	return h.show(w, r, "schedules", p)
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
	workers, err := h.queue.Workers(r.Context())
	if err != nil {
		return err
	}
	s.Faults = operate.ScheduleFaults(s.ScheduleStatus, workers)
	p := &schedulePage{frame: frame{Title: s.Name, Section: "schedules", Live: !isDeep(r)}, scheduleView: s}
	if s.Err != nil {
		return h.show(w, r, "schedule", p)
	}
	if until.IsZero() {
		until = s.latest()
	} else {
		p.Latest = here(r).With("until", "").String()
	}
	ticks := operate.Ticks(s.Schedule, until, ticksPerPage+1)
	if len(ticks) > ticksPerPage {
		ticks, p.Earlier = ticks[:ticksPerPage], here(r).With("until", ticks[ticksPerPage].Format(time.RFC3339)).String()
	}
	steps, _ := pageOf(r, s.steps(), stepsPerPage)
	p.Steps, p.Pager = pageOf(r, s.Tasks, stepsPerPage)
	if p.Grid, err = h.drawGrid(r, s.Schedule, ticks, steps); err != nil {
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
