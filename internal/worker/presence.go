package worker

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// presenceInterval is how often a worker reports that it is alive, if nothing else has changed.
const presenceInterval = 4 * time.Second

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

// A presenceReporter decides which of a poller's calls carry the worker's Presence. That poller owns it.
type presenceReporter struct {
	workerID  string
	cfg       Config
	startedAt time.Time

	lastSent    time.Time
	lastRunning int
}

// next returns the Presence to send with a call, or "" if the stored one is recent enough.
func (r *presenceReporter) next(now time.Time, u usage, handlers *Handlers) string {
	age := now.Sub(r.lastSent)
	if hasNews := u.running != r.lastRunning && age >= store.PollInterval; age <= presenceInterval && !hasNews {
		return ""
	}
	r.lastSent, r.lastRunning = now, u.running
	host, _ := os.Hostname()
	text, _ := json.Marshal(Presence{
		ID: r.workerID, Host: host, PID: os.Getpid(), Executor: r.cfg.Executor, URLs: handlers.takesURLs(), Types: handlers.types,
		Concurrency: r.cfg.Concurrency, Running: u.running, Abandoned: u.abandoned, Stalled: u.stalled,
		StartedAt: r.startedAt, Format: store.Format,
	})
	return string(text)
}
