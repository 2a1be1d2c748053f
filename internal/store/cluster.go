package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/async"
)

// loadSlotMap has the reserved client of a Cluster learn its nodes now. At its first use it would ask a
// node from its options, and if that one had gone silent, the calls to every shard would wait for it.
func (s *Store) loadSlotMap(ctx context.Context) {
	// After an error the first use tries again.
	_, _ = async.Detach(ctx, func() (redis.UniversalClient, error) { return masterOf(ctx, s.reserved, s.prefix) }, nil)
}

// refreshSlotMap makes Cluster clients reload the map from slots to nodes, if err suggests that the
// map has changed. go-redis reloads it after a refused connection or a redirect. But it keeps calling
// a silent master for a minute, and learns nothing from a command that was sent directly to a node.
func (s *Store) refreshSlotMap(ctx context.Context, err error) {
	if err == nil || !IsOutage(err) && !hasPrefix(err, "MOVED ") {
		return
	}
	for _, client := range []redis.UniversalClient{s.shared, s.reserved} {
		if cluster, ok := client.(*redis.ClusterClient); ok {
			cluster.ReloadState(ctx)
		}
	}
}

// masterOf returns a client that sends every command to the master of key.
func masterOf(ctx context.Context, client redis.UniversalClient, key string) (redis.UniversalClient, error) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, key)
	}
	return client, nil
}

// shards groups the partitions by the master that serves them, as far as the client knows. The
// partitions of one shard fail together.
func (s *Store) shards(ctx context.Context) [][]int {
	cluster, _ := s.shared.(*redis.ClusterClient)
	byMaster := map[*redis.Client][]int{}
	for i, p := range s.partitions {
		var master *redis.Client // nil without a Cluster, or if the master is down
		if cluster != nil {
			master, _ = async.Detach(ctx, func() (*redis.Client, error) { return cluster.MasterForKey(ctx, p.prefix) }, nil)
		}
		byMaster[master] = append(byMaster[master], i)
	}
	return slices.Collect(maps.Values(byMaster))
}

// EachShard calls fn concurrently for the partitions of each master, so that a master which is down
// delays no other. It waits for all the calls, and joins their errors.
func (s *Store) EachShard(ctx context.Context, fn func(partitions []int) error) error {
	shards := s.shards(ctx)
	errs := make([]error, len(shards))
	var others sync.WaitGroup
	for i := 1; i < len(shards); i++ {
		others.Go(func() { errs[i] = fn(shards[i]) })
	}
	errs[0] = fn(shards[0])
	others.Wait()
	return errors.Join(errs...)
}
