package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

type export struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
}

var (
	exportTable = dueq.Define[export](dueq.Task{
		Type: "report:export", Policy: policy.Limit(1), Backoff: policy.Fixed(4 * time.Second),
		Priority: -2, Retention: 30 * time.Minute,
	})

	newsletter = dueq.Define[string](dueq.Task{Type: "email:newsletter", Priority: -2, Retention: shortRetention})

	// A stock count can outlast the schedule's interval, and the next count is then skipped.
	// IgnoreAfter keeps ticks from piling up during a pause.
	stock = dueq.Schedule{Name: "stock", Cron: "@every 10s", Tasks: []dueq.Task{
		{Type: "stock:count", Policy: policy.IgnoreIfRunning(), IgnoreAfter: time.Minute, Retention: 10 * time.Minute},
	}}

	housekeeping = dueq.Schedule{Name: "housekeeping", Cron: "* * * * *", Tasks: []dueq.Task{
		{Type: "order:expire", MaxAttempts: 3, IgnoreAfter: 5 * time.Minute, Retention: time.Hour},
	}}
)

func (s *shop) addOffice() {
	exportTable.Handle(s.web, writeExport)
	newsletter.Handle(s.web, sleepingHandler[string](0, 2*time.Second))
	s.web.Handle("stock:count", s.countStock)
	s.web.Handle("order:expire", s.expireOrders)

	nextID := idSequence("export", 40)
	s.addDemand(6, 1, func() dueq.Task {
		return exportTable.Task(nextID(), export{oneOf("orders", "customers", "reviews"), int64(between(30, 50)) * 1000})
	})
}

// startOffice sets the office's schedules, and holds the newsletter back until a visitor resumes it.
func (s *shop) startOffice(ctx context.Context) error {
	if err := s.queue.Pause(ctx, dueq.Scope{Type: "email:newsletter"}); err != nil {
		return err
	}
	var mails []dueq.Task
	for _, name := range customers {
		mails = append(mails, newsletter.Task("new-harvest-"+name, name+"@example.com"))
	}
	_, err := s.queue.EnqueueMany(ctx, mails)
	return errors.Join(err, s.queue.SetSchedule(ctx, stock), s.queue.SetSchedule(ctx, housekeeping))
}

// writeExport loses its connection once, and its next attempt goes on from the checkpoint.
func writeExport(ctx context.Context, a *dueq.Attempt, e export) error {
	const page = 1000
	var done int64
	if _, err := a.LastCheckpoint(&done); err != nil {
		return err
	}
	for done < e.Rows {
		done = min(done+page, e.Rows)
		if err := errors.Join(a.Checkpoint(ctx, done), a.SetProgress(ctx, done, e.Rows), simulateWork(ctx, 2*time.Second)); err != nil {
			return err
		}
		if a.Number == 1 && done >= e.Rows/3 {
			return fmt.Errorf("read %s after row %d: connection reset by peer", e.Table, done)
		}
	}
	return a.SetResult(map[string]any{"file": a.ID + ".csv", "rows": e.Rows})
}

func (s *shop) countStock(ctx context.Context, a *dueq.Attempt) error {
	return s.queue.WithLock(ctx, "storeroom", func(ctx context.Context) error {
		if err := simulateWork(ctx, between(2*time.Second, 13*time.Second)); err != nil {
			return err
		}
		return a.SetResult(map[string]int{"bags": between(900, 1100)})
	})
}

// expireOrders drops the orders that have gone unpaid for a while. Their payments would
// otherwise stay for 30 days, as a Failed task does by default, and their receipts for ever.
func (s *shop) expireOrders(ctx context.Context, a *dueq.Attempt) error {
	unpaid := dueq.Filter{Type: "payment:charge", State: dueq.Failed, EndedBefore: a.Tick.Add(-15 * time.Minute)}
	for payment, err := range s.queue.List(ctx, unpaid) {
		if err != nil {
			return err
		}
		if err := s.queue.Delete(ctx, receipt.Ref(payment.ID)); err != nil && !errors.Is(err, dueq.ErrNotFound) {
			return err
		}
	}
	expired, err := s.queue.DeleteMany(ctx, unpaid)
	return errors.Join(err, a.SetResult(map[string]int{"expired": expired}))
}
