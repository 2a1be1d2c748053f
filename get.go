package dueq

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// linger is how long a pub/sub connection outlives a Wait or an Execute, so that
// the next need not open another.
const linger = 2 * time.Second

// Get returns a task's Status, or ErrNotFound.
func (q *Queue) Get(ctx context.Context, ref Ref) (*Status, error) {
	status, err := q.get(ctx, ref)
	return status, taskFailure("get", ref, err)
}

func (q *Queue) get(ctx context.Context, ref Ref) (*Status, error) {
	if err := checkRef(ref); err != nil {
		return nil, err
	}
	t, err := q.store.Get(ctx, store.Ref(ref))
	if err != nil {
		return nil, err
	}
	if t == nil {
		return nil, ErrNotFound
	}
	return statusOf(t), nil
}

// Wait returns a task's Status once it has ended, in whichever state. It returns
// ErrNotFound if there is no such task, or once its record has gone.
func (q *Queue) Wait(ctx context.Context, ref Ref) (*Status, error) {
	status, err := q.wait(ctx, ref)
	return status, taskFailure("wait for", ref, err)
}

func (q *Queue) wait(ctx context.Context, ref Ref) (*Status, error) {
	if err := checkRef(ref); err != nil {
		return nil, err
	}
	var watched atomic.Pointer[string] // nil while the seq is being asked for
	look := newSignal()
	partition := q.store.PartitionOf(store.Ref(ref))
	defer q.store.OnEnded(func(n store.Notice) {
		seq := watched.Load()
		if n.Kind == store.Connected || n.Partition == partition && (seq == nil || *seq == n.Seq) {
			look.raise()
		}
	}).Close(linger)

	poll := time.NewTicker(store.PollInterval)
	defer poll.Stop()
	for reached := false; ; reached = true {
		watched.Store(nil)
		seq, err := q.store.Watch(ctx, store.Ref(ref))
		watched.Store(&seq)
		if err == nil && seq == "" {
			var status *Status
			if status, err = q.get(ctx, ref); err == nil && status.State.Ended() {
				return status, nil
			}
		}
		// A wait that has begun outlasts an outage, as the task does.
		if err != nil && (!reached || !store.IsOutage(err)) {
			return nil, err
		}
		select {
		case <-look:
		case <-poll.C:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-q.store.Life().Done():
			return nil, ErrClosed
		}
	}
}
