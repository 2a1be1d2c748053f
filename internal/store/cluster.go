package store

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// reroute has Cluster clients ask again who serves which slot, if err suggests
// that this has changed. go-redis does so after a refused connection or a redirect,
// but goes on calling a silent master for a minute, and learns nothing from a
// command that was sent to a node directly.
func (s *Store) reroute(ctx context.Context, err error) {
	if err == nil || !IsOutage(err) && !hasPrefix(err, "MOVED ") {
		return
	}
	for _, client := range []redis.UniversalClient{s.shared, s.reserved} {
		if cluster, ok := client.(*redis.ClusterClient); ok {
			cluster.ReloadState(ctx)
		}
	}
}
