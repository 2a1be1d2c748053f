package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq"
)

const (
	night    = time.Second
	nights   = 3
	badNight = 2
)

// A scenario plays both the batch's steps and the operator who watches them. The steps run on the
// worker's goroutines, and communicate with the operator only through lastNight and repaired.
type scenario struct {
	queue *dueq.Queue
	out   io.Writer
	first time.Time
	// lastNight is signaled once the last night's tasks have begun to run.
	lastNight chan struct{}
	repaired  atomic.Bool
}

func (s *scenario) tick(n int) time.Time { return s.first.Add(time.Duration(n-1) * night) }

func (s *scenario) nightOf(tick time.Time) int { return int(tick.Sub(s.first)/night) + 1 }

func (s *scenario) step(_ context.Context, a *dueq.Attempt) error {
	switch n := s.nightOf(a.Tick); {
	case a.Type == "load" && n == badNight && !s.repaired.Load():
		return dueq.Permanent(errors.New("the input file is missing"))
	case a.Type == "load" && n == nights:
		select {
		case s.lastNight <- struct{}{}:
		default:
		}
	}
	return nil
}

func (s *scenario) play(ctx context.Context) error {
	select {
	case <-s.lastNight:
	case <-ctx.Done():
		return ctx.Err()
	}
	// PauseSchedule stops further ticks, and Compensate finishes any registration that is under way.
	if err := s.queue.PauseSchedule(ctx, batch.Name); err != nil {
		return err
	}
	if _, err := s.queue.Compensate(ctx); err != nil {
		return err
	}
	return errors.Join(
		s.watch(ctx, 1, "prepare", "load", "main", "finish"),
		s.watch(ctx, 2, "prepare", "load"),
		s.watch(ctx, 3, "prepare", "load"),
		s.repair(ctx),
	)
}

// repair finds out why the last night has not finished, and reruns the root cause.
func (s *scenario) repair(ctx context.Context) error {
	why, err := s.queue.Explain(ctx, batch.Ref("finish", s.tick(nights)))
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "night %d: finish is %s\n", nights, why.Status.State)
	s.repaired.Store(true)
	for _, root := range why.Roots {
		if root.Status == nil || root.Status.State != dueq.Failed {
			continue
		}
		fmt.Fprintf(s.out, "  rerunning the cause, night %d's %s: %s\n", s.nightOf(root.Status.Tick), root.Type, root.Status.Reason)
		if err := s.queue.Rerun(ctx, root.Ref, dueq.RerunOptions{}); err != nil {
			return err
		}
	}
	return errors.Join(s.watch(ctx, 2, "load", "main", "finish"), s.watch(ctx, 3, "main", "finish"))
}

// watch waits for some of a night's steps, and prints how each ended.
func (s *scenario) watch(ctx context.Context, n int, steps ...string) error {
	for _, step := range steps {
		status, err := s.queue.Wait(ctx, batch.Ref(step, s.tick(n)))
		if err != nil {
			return err
		}
		fmt.Fprintf(s.out, "night %d: %s is %s\n", n, step, status.State)
	}
	return nil
}
