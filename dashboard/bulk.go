package dashboard

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/dueq/dueq/internal/operate"
)

const (
	// bulkWait is how long a request waits for its bulk action to end, before it redirects to the
	// progress page.
	bulkWait = time.Second
	// maxRunningBulks is how many bulk actions may run at once, and maxKeptBulks is how many are
	// remembered, running or ended.
	maxRunningBulks = 4
	maxKeptBulks    = 50
)

// A bulkRunner runs the bulk actions: those on all tasks that match a filter, and on the ticks of a
// period. Each action has a goroutine that outlives the request that started it.
//
// The Handler owns the bulkRunner, and Handler.Close stops the goroutines and waits for them. mu
// guards all, closed and the status of every bulk.
type bulkRunner struct {
	mu     sync.Mutex
	all    []*bulk
	closed bool
	group  sync.WaitGroup
}

// A bulk is one bulk action, running or ended.
type bulk struct {
	status bulkStatus // guarded by bulkRunner.mu
	stop   context.CancelFunc
	done   chan struct{}
}

// A bulkWork describes what a bulk action does.
type bulkWork struct {
	// Label names the action, Noun is what it counts, and Done is what happens to each item: for
	// example "Fire", "tick" and "fired".
	Label, Noun, Done string
	// Back is the page that shows the action's effect.
	Back  address
	count func(context.Context) (int, error)
	// run calls report with the number of items changed so far, and returns that number even after
	// an error.
	run func(ctx context.Context, report func(changed int)) (int, error)
}

// A bulkStatus is a snapshot of a bulk action.
type bulkStatus struct {
	ID string
	bulkWork
	Changed, Expected       int
	Counted, Ended, Stopped bool
	Err                     error
}

// Summary describes the progress so far, such as "1,200 tasks rerun".
func (s bulkStatus) Summary() string { return operate.Counted(s.Changed, s.Noun) + " " + s.Done }

// start begins a bulk action in a new goroutine, which runs until the work returns or is stopped.
func (br *bulkRunner) start(ctx context.Context, work bulkWork) (*bulk, error) {
	br.mu.Lock()
	defer br.mu.Unlock()
	ended := func(b *bulk) bool { return b.status.Ended }
	switch {
	case br.closed:
		return nil, refuse(http.StatusConflict, "The dashboard is shutting down.")
	case len(slices.DeleteFunc(slices.Clone(br.all), ended)) >= maxRunningBulks:
		return nil, refuse(http.StatusConflict, "%d bulk actions are under way. Wait for one, or stop it.", maxRunningBulks)
	case len(br.all) == maxKeptBulks:
		oldest := slices.IndexFunc(br.all, ended)
		br.all = slices.Delete(br.all, oldest, oldest+1)
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	b := &bulk{bulkStatus{ID: rand.Text(), bulkWork: work}, stop, make(chan struct{})}
	br.all = append(br.all, b)
	br.group.Go(func() {
		defer close(b.done)
		defer stop()
		br.perform(ctx, b, work)
	})
	return b, nil
}

func (br *bulkRunner) perform(ctx context.Context, b *bulk, work bulkWork) {
	update := func(change func(*bulkStatus)) {
		br.mu.Lock()
		defer br.mu.Unlock()
		change(&b.status)
	}
	changed := 0
	expected, err := work.count(ctx)
	if err == nil {
		update(func(s *bulkStatus) { s.Expected, s.Counted = expected, true })
		changed, err = work.run(ctx, func(changed int) { update(func(s *bulkStatus) { s.Changed = changed }) })
	}
	update(func(s *bulkStatus) {
		s.Changed, s.Ended, s.Stopped = changed, true, err != nil && ctx.Err() != nil
		if !s.Stopped {
			s.Err = err
		}
	})
}

func (br *bulkRunner) find(id string) (*bulk, error) {
	br.mu.Lock()
	defer br.mu.Unlock()
	if i := slices.IndexFunc(br.all, func(b *bulk) bool { return b.status.ID == id }); i >= 0 {
		return br.all[i], nil
	}
	return nil, refuse(http.StatusNotFound, "This process knows no such bulk action. Another replica may be running it, or it has been restarted since.")
}

func (br *bulkRunner) statusOf(b *bulk) bulkStatus {
	br.mu.Lock()
	defer br.mu.Unlock()
	return b.status
}

func (br *bulkRunner) running() (statuses []bulkStatus) {
	br.mu.Lock()
	defer br.mu.Unlock()
	for _, b := range br.all {
		if !b.status.Ended {
			statuses = append(statuses, b.status)
		}
	}
	return statuses
}

func (br *bulkRunner) close() {
	br.mu.Lock()
	br.closed = true
	for _, b := range br.all {
		b.stop()
	}
	br.mu.Unlock()
	br.group.Wait()
}

// await returns when the action has ended, or after bulkWait.
func (b *bulk) await() {
	select {
	case <-b.done:
	case <-time.After(bulkWait):
	}
}

func (h *Handler) startBulk(w http.ResponseWriter, r *http.Request, work bulkWork) error {
	b, err := h.bulks.start(r.Context(), work)
	if err != nil {
		return err
	}
	b.await()
	if status := h.bulks.statusOf(b); status.Ended && !status.Stopped && status.Err == nil {
		redirect(w, status.Back.String(), status.Summary()+".")
	} else {
		redirect(w, to("bulk", "id", status.ID).String(), "")
	}
	return nil
}

type bulkPage struct {
	frame
	bulkStatus
}

func (h *Handler) bulk(w http.ResponseWriter, r *http.Request) error {
	b, err := h.bulks.find(r.Form.Get("id"))
	if err != nil {
		return err
	}
	status := h.bulks.statusOf(b)
	return h.show(w, r, "bulk", &bulkPage{frame{Title: status.Label, Section: "bulk", Live: !status.Ended}, status})
}

func (h *Handler) stopBulk(w http.ResponseWriter, r *http.Request) error {
	b, err := h.bulks.find(r.Form.Get("id"))
	if err != nil {
		return err
	}
	b.stop()
	b.await()
	redirect(w, to("bulk", "id", r.Form.Get("id")).String(), "")
	return nil
}
