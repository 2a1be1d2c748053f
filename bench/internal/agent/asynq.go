package agent

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
)

// asynqRetention keeps records for as long as dueq does by default.
const asynqRetention = 7 * 24 * time.Hour

type asynqLibrary struct {
	io.Closer
	spec      Spec
	redis     redis.UniversalClient
	client    *asynq.Client
	inspector *asynq.Inspector
}

func openAsynq(ctx context.Context, spec Spec) (library, error) {
	options, err := redis.ParseURL(spec.URL)
	if err != nil {
		return nil, err
	}
	// The pool has a connection for each caller and slot, and for each server's subscription.
	options.PoolSize = spec.Callers + spec.Slots + spec.Instances + 10
	direct := redis.NewClient(options)
	var rdb redis.UniversalClient = direct
	if spec.Pipeline {
		if rdb, err = direct.AutoPipeline(); err != nil {
			return nil, err
		}
	}
	return &asynqLibrary{
		spec:      spec,
		redis:     rdb,
		Closer:    direct,
		client:    asynq.NewClientFromRedisClient(rdb),
		inspector: asynq.NewInspectorFromRedisClient(direct),
	}, direct.Ping(ctx).Err()
}

func (l *asynqLibrary) enqueue(ctx context.Context, t task) error {
	var options []asynq.Option
	if t.id != "" {
		options = append(options, asynq.TaskID(t.id))
	}
	if !t.due.IsZero() {
		options = append(options, asynq.ProcessAt(t.due))
	}
	if t.feature == Update {
		options = append(options, asynq.Unique(time.Hour))
	}
	if !l.spec.Drop {
		options = append(options, asynq.Retention(asynqRetention))
	}
	_, err := l.client.EnqueueContext(ctx, asynq.NewTask(t.kind, t.payload), options...)
	return err
}

func (l *asynqLibrary) enqueueMany(context.Context, []task) error {
	return errors.New("asynq has no call for many tasks")
}

// work starts several servers, because each claims only one task at a time.
func (l *asynqLibrary) work(handle func([]byte) error) (func() error, error) {
	handler := asynq.HandlerFunc(func(_ context.Context, t *asynq.Task) error {
		return handle(t.Payload())
	})
	shares := l.spec.slotShares()
	servers := make([]*asynq.Server, len(shares))
	for i, slots := range shares {
		servers[i] = asynq.NewServerFromRedisClient(l.redis, asynq.Config{
			Concurrency:              slots,
			TaskCheckInterval:        l.spec.Poll,
			DelayedTaskCheckInterval: l.delayedPoll(i),
			RetryDelayFunc:           func(int, error, *asynq.Task) time.Duration { return 0 },
			LogLevel:                 asynq.ErrorLevel,
		})
		if err := servers[i].Start(handler); err != nil {
			return nil, err
		}
	}
	return func() error {
		var stopping sync.WaitGroup
		for _, server := range servers {
			stopping.Go(server.Shutdown)
		}
		stopping.Wait()
		return nil
	}, nil
}

// delayedPoll returns how often a server polls for delayed tasks and retries. Frequent polls slow
// asynq, so only the first server makes them, and only in a run that has such tasks.
func (l *asynqLibrary) delayedPoll(server int) time.Duration {
	if server > 0 || l.spec.Delay == 0 && !slices.Contains(l.spec.Features, Retry) {
		return 0
	}
	return l.spec.Poll
}

func (l *asynqLibrary) counts(context.Context) (Counts, error) {
	queues, err := l.inspector.Queues()
	if err != nil || len(queues) == 0 {
		return Counts{}, err
	}
	q, err := l.inspector.GetQueueInfo(queues[0])
	if err != nil {
		return Counts{}, err
	}
	return Counts{Unfinished: q.Pending + q.Active + q.Scheduled + q.Retry, Complete: q.Completed, Failed: q.Archived}, nil
}
