package operate

import (
	"context"
	"fmt"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/inspect"
	"github.com/dueq/dueq/internal/lane"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/internal/validate"
)

// IsStuck reports whether a task that holds a busy lane makes that a StuckLane.
func IsStuck(holder *dueq.Status) bool {
	if lane.Sealed(holder.Task.Policy).Open().Kind != lane.Queue || holder.State.Ended() || holder.Cause == dueq.CausePaused {
		return false
	}
	record := &store.Record{State: store.PublicStates[holder.State-1], Attempts: holder.Attempts, Due: holder.Due, Started: holder.StartedAt}
	return whyStuck(record, time.Now()) != ""
}

// HolderText says what the holder of a lane is doing, with its last error if it has one.
func HolderText(s *dueq.Status) string {
	if s.State != dueq.Running || s.Reason != "" {
		return s.Reason
	}
	text := fmt.Sprintf("attempt %d started %s", s.Attempts, Relative(s.StartedAt))
	if n := len(s.Failures); n > 0 {
		text += ", after: " + s.Failures[n-1].Error
	}
	return text
}

// A Lane names the tasks of one lane.
type Lane struct {
	// Waiting is how many due tasks wait for their turn. If there is none, Holders is empty too.
	Waiting int
	Holders []dueq.Ref
	// Line has the first tasks that wait, due or not, in the order of their turns.
	Line []dueq.Ref
}

// LaneOf returns the lane that a task's policy names, with up to limit tasks of its line.
func LaneOf(ctx context.Context, q *dueq.Queue, ref dueq.Ref, limit int) (Lane, error) {
	l, err := readLane(ctx, bridge.Open(q).Store, ref, limit)
	return l, errs.WrapTask("read the lane of", ref, err)
}

func readLane(ctx context.Context, s *store.Store, ref dueq.Ref, limit int) (l Lane, _ error) {
	if err := validate.Ref(ref); err != nil {
		return l, err
	}
	t, err := inspect.Get(ctx, s, store.Ref(ref))
	if err != nil || t.Lane == "" {
		return l, err
	}
	busy, err := s.BusyLanes(ctx, t.Partition, []string{t.Lane})
	if err != nil {
		return l, err
	}
	for _, b := range busy {
		l.Waiting, l.Holders = b.Waiting, PublicRefs(b.Holders)
	}
	line, err := s.Line(ctx, t, limit)
	l.Line = Mapped(line, func(t *store.Task) dueq.Ref { return dueq.Ref(t.Ref) })
	return l, err
}
