package worker

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/store"
)

// presenceInterval is how often a worker reports that it is alive, if nothing else has changed.
const presenceInterval = 5 * time.Second

// Presence is what a running worker stores about itself, as JSON. dueq.WorkerStatus documents the fields.
type Presence struct {
	ID          string
	Host        string
	PID         int
	Executor    string
	URLs        bool
	Types       []string
	Concurrency int
	Running     int
	Abandoned   int  `json:",omitzero"`
	Stalled     bool `json:",omitzero"`
	StartedAt   time.Time
	SeenAt      time.Time
	// Format is the newest format that the worker knows. The first release stores none.
	Format int
}

// Presences returns the presence of each running worker, in the order of their IDs.
func Presences(ctx context.Context, s *store.Store) ([]Presence, error) {
	stored, err := s.Workers(ctx)
	var presences []Presence
	for _, entry := range stored {
		var p Presence
		if json.Unmarshal([]byte(entry.Text), &p) == nil {
			p.SeenAt = entry.ReportedAt
			presences = append(presences, p)
		}
	}
	slices.SortFunc(presences, func(a, b Presence) int { return strings.Compare(a.ID, b.ID) })
	return presences, err
}

// showPresence keeps the worker's Presence in Redis up to date, until ctx ends.
func (r *runner) showPresence(ctx context.Context) {
	var (
		shown   string
		shownAt time.Time
	)
	host, _ := os.Hostname()
	for startedAt := time.Now(); ; {
		handlers, u := r.handlers(), r.state.usage()
		text, _ := json.Marshal(Presence{
			ID: r.id, Host: host, PID: os.Getpid(), Executor: r.cfg.Executor, URLs: handlers.takesURLs(), Types: handlers.types,
			Concurrency: r.cfg.Concurrency, Running: u.running, Abandoned: u.abandoned, Stalled: u.stalled,
			StartedAt: startedAt, Format: store.Format,
		})
		if unchanged := string(text) == shown; !unchanged || time.Since(shownAt) >= presenceInterval {
			// An error needs no log entry here, since the pollers meet the same one and log it.
			if now := time.Now(); r.services.Store.ShowPresence(ctx, r.id, string(text), unchanged) == nil {
				shown, shownAt = string(text), now
			}
		}
		if async.Sleep(ctx, store.PollInterval) != nil {
			return
		}
	}
}
