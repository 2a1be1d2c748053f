package agent

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// riverSlots stands in for a default, since River requires a number.
const riverSlots = 100

// riverLog replaces River's default logger, which would write to standard output among the agent's replies.
var riverLog = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

// riverArgs has the payload as a string, since JSON would lengthen a []byte by encoding it in base64.
type riverArgs struct {
	Payload string `json:"p"`
}

func (riverArgs) Kind() string { return "bench" }

type riverLibrary struct {
	database
	spec     Spec
	inserter *river.Client[pgx.Tx]
}

func openRiver(ctx context.Context, spec Spec) (library, error) {
	d, err := openDatabase(ctx, spec)
	if err != nil {
		return nil, err
	}
	driver := riverpgxv5.New(d.pool)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: riverLog})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	inserter, err := river.NewClient(driver, &river.Config{Logger: riverLog, FetchCooldown: spec.NotifyCooldown})
	return &riverLibrary{d, spec, inserter}, err
}

func (l *riverLibrary) enqueue(ctx context.Context, t task) error {
	return l.commitOrder(ctx, t, func(tx pgx.Tx) error {
		_, err := l.inserter.InsertTx(ctx, tx, riverArgs{string(t.payload)}, nil)
		return err
	})
}

func (l *riverLibrary) enqueueMany(ctx context.Context, tasks []task) error {
	jobs := make([]river.InsertManyParams, len(tasks))
	for i, t := range tasks {
		jobs[i].Args = riverArgs{string(t.payload)}
	}
	_, err := l.inserter.InsertManyFast(ctx, jobs)
	return err
}

func (l *riverLibrary) work(handle func([]byte) error) (func() error, error) {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
		return handle([]byte(job.Args.Payload))
	}))
	var clients []*river.Client[pgx.Tx]
	for _, slots := range l.spec.slotShares() {
		if slots == 0 {
			slots = riverSlots
		}
		client, err := river.NewClient(riverpgxv5.New(l.pool), &river.Config{
			Logger: riverLog, Workers: workers,
			FetchCooldown: l.spec.Cooldown, FetchPollInterval: l.spec.Poll,
			Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: slots}},
		})
		if err != nil {
			return nil, err
		}
		if err := client.Start(context.Background()); err != nil {
			return nil, err
		}
		clients = append(clients, client)
	}
	return func() (err error) {
		for _, client := range clients {
			err = errors.Join(err, client.Stop(context.Background()))
		}
		return err
	}, nil
}

func (l *riverLibrary) counts(ctx context.Context) (c Counts, err error) {
	err = l.pool.QueryRow(ctx, `SELECT
		count(*) FILTER (WHERE state NOT IN ('completed', 'cancelled', 'discarded')),
		count(*) FILTER (WHERE state = 'completed'),
		count(*) FILTER (WHERE state IN ('cancelled', 'discarded'))
		FROM river_job`).Scan(&c.Unfinished, &c.Complete, &c.Failed)
	return c, err
}

func (l *riverLibrary) Close() error {
	l.pool.Close()
	return nil
}
