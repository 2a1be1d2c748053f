// Package relay measures the SQL outbox's relay by itself, as it empties a backlog.
package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"time"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
)

const (
	// parts is how many equal parts of a backlog are timed.
	parts = 10
	// progressPoll is how often Redis is asked how many tasks have arrived.
	progressPoll = 5 * time.Millisecond
	flushes      = 21
)

// Options say what to run.
type Options struct {
	// Redis is the server program.
	Redis string
	// Cases selects cases by name. Unknown names are ignored.
	Cases []string
	// Scale multiplies the numbers of rows.
	Scale float64
}

// A result is what the run of one case has measured.
type result struct {
	title string
	rows  int
	// rate is the overall rate in rows a second, and rates has the rate of each part.
	rate  float64
	rates [parts]float64
	// peakBytes is the relay's memory after each part.
	peakBytes [parts]uint64
	// flush is the median time of a Flush once the table is empty.
	flush time.Duration
}

// Run runs each selected case once, logs its progress, and writes a table of the successful runs.
func Run(ctx context.Context, o Options, out io.Writer) error {
	var (
		results []result
		errs    []error
	)
	for _, c := range cases {
		if !slices.Contains(o.Cases, c.name) || ctx.Err() != nil {
			continue
		}
		r, err := o.run(ctx, c)
		if err != nil {
			errs = append(errs, fmt.Errorf("relay, %s: %w", c.name, err))
			continue
		}
		log.Printf("relay, %s: %s rows/s", c.name, table.Figure(r.rate))
		results = append(results, r)
	}
	if len(results) > 0 {
		writeMarkdown(out, results)
	}
	return errors.Join(append(errs, ctx.Err())...)
}

func (o Options) run(ctx context.Context, c backlogCase) (measured result, err error) {
	ctx, cancel := rig.WithLimit(ctx, o.Scale)
	defer cancel()
	err = rig.Do(ctx, o.Redis, func(r *rig.Run) {
		spec := rig.Bulk(max(rig.Scaled(c.rows, o.Scale), parts))
		t := r.NewTrial(rig.Dueq, r.StartServer(), spec)
		t.Use(r.StartPostgres())
		t.Open()
		relay := r.StartAgent(rig.Dueq)
		relay.Open(t.Spec)

		c.prepare(t, relay)
		measured = timeArrival(t, relay)
		measured.title, measured.flush = c.title, timeFlush(relay)

		relay.Finish(agent.Counts{Unfinished: spec.Tasks})
		t.Drain()
		t.Finish()
	})
	return measured, err
}

// timeArrival measures how fast a backlog arrives in Redis. No worker runs, so the count of waiting tasks shows the progress.
func timeArrival(t *rig.Trial, relay *rig.Agent) result {
	r := result{rows: t.Spec.Tasks}
	began := time.Now()
	q := t.Inspect()
	arrived := func() int {
		stats, err := q.Stats(t.Context())
		t.Check(err)
		return stats.Waiting
	}
	// Rows arrive in batches, so a part may end past its boundary. Its rate counts the rows that actually arrived.
	count, before, since := 0, 0, began
	for part := range parts {
		for count < r.rows*(part+1)/parts {
			t.Sleep(progressPoll)
			count = arrived()
		}
		if count == before {
			r.rates[part] = r.rates[part-1] // One poll has covered both parts.
		} else {
			r.rates[part] = float64(count-before) / time.Since(since).Seconds()
			before, since = count, time.Now()
		}
		r.peakBytes[part] = relay.Do(agent.Memory).PeakBytes
	}
	r.rate = float64(r.rows) / since.Sub(began).Seconds()
	return r
}

func timeFlush(relay *rig.Agent) time.Duration {
	return rig.MedianTime(flushes, func() { relay.Do(agent.Flush) })
}
