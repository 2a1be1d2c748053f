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

// reroute has Cluster clients ask again who serves which slot, if err suggests
// that this has changed. go-redis does so after a refused connection or a redirect,
// but goes on calling a silent master for a minute, and learns nothing from a
// command that was sent to a node directly.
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

// shards returns the partitions, grouped by the master that serves them as far as
// is known. Those of one group fail together.
func (s *Store) shards(ctx context.Context) [][]int {
	cluster, _ := s.shared.(*redis.ClusterClient)
	byMaster := map[*redis.Client][]int{}
	for i, p := range s.partitions {
		var master *redis.Client // nil also for one that is down
		if cluster != nil {
			master, _ = async.Detach(ctx, func() (*redis.Client, error) { return cluster.MasterForKey(ctx, p.prefix) }, nil)
		}
		byMaster[master] = append(byMaster[master], i)
	}
	return slices.Collect(maps.Values(byMaster))
}

// EachShard calls fn for all shards side by side, so that one which is down holds up no other.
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
