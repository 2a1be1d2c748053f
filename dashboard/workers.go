package dashboard

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/dueq/dueq"
)

const (
	workersPerPage = 100
	typesPerWorker = 24
)

type workersPage struct {
	frame
	Workers        []workerRow
	Running, Slots int
	Stalled        int
	Pager          pager
}

type workerRow struct {
	dueq.WorkerStatus
	// MoreTypes is how many are left out of Types.
	MoreTypes int
}

func (h *Handler) workers(w http.ResponseWriter, r *http.Request) error {
	workers, err := h.queue.Workers(r.Context())
	if err != nil {
		return err
	}
	p := &workersPage{frame: frame{Title: "Workers", Section: "workers", Live: true}}
	for _, worker := range workers {
		p.Running, p.Slots = p.Running+worker.Running, p.Slots+worker.Concurrency
		if worker.Stalled {
			p.Stalled++
		}
	}
	// Sort the workers with the most abandoned handlers per slot first, so that they are on the first page.
	slices.SortStableFunc(workers, func(a, b dueq.WorkerStatus) int {
		return cmp.Compare(b.Abandoned*a.Concurrency, a.Abandoned*b.Concurrency)
	})
	workers, p.Pager = pageOf(r, workers, workersPerPage)
	for _, worker := range workers {
		more := max(len(worker.Types)-typesPerWorker, 0)
		worker.Types = worker.Types[:len(worker.Types)-more]
		p.Workers = append(p.Workers, workerRow{worker, more})
	}
	return h.show(w, r, "workers", p)
}
