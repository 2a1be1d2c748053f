package operate

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/cron"
)

// Ticks returns a schedule's last n ticks at or before upTo, the latest first. It computes them
// from the current cron expression, and goes back no further than 1970.
func Ticks(s dueq.Schedule, upTo time.Time, n int) (ticks []time.Time) {
	expression, err := cron.Parse(s.Cron)
	for tick := upTo.Add(time.Nanosecond).In(zoneOf(s)); err == nil && len(ticks) < n; ticks = append(ticks, tick) {
		if tick = expression.Prev(tick); tick.Unix() <= 0 {
			break
		}
	}
	return ticks
}

// maxFiredTicks limits a backfill, so that a mistyped year does not fire ticks endlessly.
const maxFiredTicks = 10_000

// PastTicks returns a schedule's ticks between from and to, both included, the oldest first. It
// refuses a period that reaches into the future, is reversed, or has more than maxFiredTicks.
func PastTicks(s dueq.Schedule, from, to time.Time) (ticks []time.Time, err error) {
	switch now := time.Now(); {
	case from.After(now) || to.After(now):
		return nil, errors.New("only a past tick can be fired")
	case from.After(to):
		return nil, errors.New("the period ends before it begins")
	}
	for after := from.Add(-time.Nanosecond); len(ticks) <= maxFiredTicks; after = ticks[len(ticks)-1] {
		tick, found := nextTick(s, after)
		if !found || tick.After(to) {
			return ticks, nil
		}
		ticks = append(ticks, tick)
	}
	return nil, fmt.Errorf("the period has over %s ticks; fire it in parts", Number(maxFiredTicks))
}

func zoneOf(s dueq.Schedule) *time.Location { return cmp.Or(s.Location, time.UTC) }

func nextTick(s dueq.Schedule, after time.Time) (tick time.Time, found bool) {
	id, err := dueq.CronID(s.Cron, after.In(zoneOf(s)))
	tick, _ = time.Parse(time.RFC3339, id)
	return tick.In(zoneOf(s)), err == nil
}

// Step returns the Ref of a schedule's i-th task at a tick. known is false for a task with a Mode,
// whose ID is generated.
func Step(s dueq.Schedule, i int, tick time.Time) (ref dueq.Ref, known bool) {
	task := s.Tasks[i]
	s.Tasks = []dueq.Task{task}
	return s.Ref(task.Type, tick), task.Mode == dueq.Mode{}
}

// AllSteps returns the indexes of a schedule's tasks.
func AllSteps(s dueq.Schedule) []int {
	steps := make([]int, len(s.Tasks))
	for i := range steps {
		steps[i] = i
	}
	return steps
}
