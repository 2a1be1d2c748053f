package metrics

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/sqloutbox"
)

var (
	outboxUpDesc      = describe("dueq_outbox_up", "Whether this scrape could count the outbox's rows in its database.", "outbox")
	outboxWaitingDesc = describe("dueq_outbox_waiting_rows", "Committed rows that are yet to be relayed to Redis.", "outbox")
	outboxOldestDesc  = describe("dueq_outbox_oldest_age_seconds", "Time since the oldest waiting row was enqueued.", "outbox")
	outboxParkedDesc  = describe("dueq_outbox_parked_rows", "Rows that were refused, and stay in the table with their errors.", "outbox")

	outboxGauges = []*prometheus.Desc{outboxUpDesc, outboxWaitingDesc, outboxOldestDesc, outboxParkedDesc}
)

// An outboxSource counts an outbox's rows in its database. A watch owns it, and concurrent scrapes
// take turns through querying.
type outboxSource struct {
	outbox *sqloutbox.Outbox
	// querying is a semaphore that is held while a query runs, so that scrapes of a database that
	// hangs take only one of the application's connections.
	querying chan struct{}
}

func newOutboxSource(o *sqloutbox.Outbox) *outboxSource {
	return &outboxSource{outbox: o, querying: make(chan struct{}, 1)}
}

func (s *outboxSource) collect(ctx context.Context, out output) error {
	if isClosed(s.outbox.Queue()) {
		return dueq.ErrClosed
	}
	stats, err := s.stats(ctx)
	if err != nil {
		return err
	}
	out.gauge(outboxWaitingDesc, float64(stats.Waiting))
	out.gauge(outboxOldestDesc, stats.OldestAge.Seconds())
	out.gauge(outboxParkedDesc, float64(stats.Parked))
	return nil
}

// stats returns when ctx ends, even if the driver ignores ctx. The query then outlives the scrape,
// and the next scrape waits for it.
func (s *outboxSource) stats(ctx context.Context) (sqloutbox.Stats, error) {
	select {
	case s.querying <- struct{}{}:
	case <-ctx.Done():
		return sqloutbox.Stats{}, fmt.Errorf("an earlier scrape's query has not returned: %w", ctx.Err())
	}
	var (
		stats sqloutbox.Stats
		done  = make(chan error, 1)
	)
	go func() {
		defer func() { <-s.querying }()
		var err error
		stats, err = s.outbox.Stats(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return stats, err
	case <-ctx.Done():
		return sqloutbox.Stats{}, ctx.Err()
	}
}

// isClosed reports whether q is closed, without calling Redis. Given a canceled context, an open
// Queue returns the context's error at once, and a closed Queue returns ErrClosed.
func isClosed(q *dueq.Queue) bool {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := q.Get(ended, dueq.Ref{Type: "any", ID: "any"})
	return errors.Is(err, dueq.ErrClosed)
}
