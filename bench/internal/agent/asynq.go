package agent

import (
	"context"
	"errors"
	"io"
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
func (l *asynqLibrary) work(handle func([]byte)) (func() error, error) {
	handler := asynq.HandlerFunc(func(_ context.Context, t *asynq.Task) error {
		handle(t.Payload())
		return nil
	})
	shares := l.spec.slotShares()
	servers := make([]*asynq.Server, len(shares))
	for i, slots := range shares {
		servers[i] = asynq.NewServerFromRedisClient(l.redis, asynq.Config{
			Concurrency:              slots,
			TaskCheckInterval:        l.spec.Poll,
			DelayedTaskCheckInterval: l.delayedPoll(),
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

// delayedPoll returns how often asynq polls for delayed tasks. A run without any keeps
// asynq's default, since frequent polls would only slow it.
func (l *asynqLibrary) delayedPoll() time.Duration {
	if l.spec.Delay == 0 {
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
