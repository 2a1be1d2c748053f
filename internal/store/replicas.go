package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// replicaWait is one WAIT's timeout. It is short, because go-redis replays a
	// pipeline that outlasts the client's read timeout.
	replicaWait = 250 * time.Millisecond
	// replicaTimeout is how long a call is resent while too few replicas have confirmed it.
	replicaTimeout = 5 * time.Second
)

var errNotReplicated = errors.New("the write is not confirmed by WaitReplicas")

// doDurably runs a command on the master of key, followed by a WAIT for the replicas. WAIT counts only
// the writes of its own connection, so the two commands share a pipeline. For the same reason, a
// guarded script writes even when it only repeats its answer.
func (s *Store) doDurably(ctx context.Context, client redis.UniversalClient, key string, command []any) (value any, err error) {
	if client, err = masterOf(ctx, client, key); err != nil {
		return nil, err
	}
	pipe := client.Pipeline()
	script, wait := pipe.Do(ctx, command...), pipe.Do(ctx, "wait", s.waitReplicas, replicaWait.Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	if have, _ := wait.Int(); have < s.waitReplicas {
		return nil, fmt.Errorf("%w: %d of %d replicas have it", errNotReplicated, have, s.waitReplicas)
	}
	return script.Val(), nil
}
