package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// meta is what a namespace records of itself when it is first opened.
type meta struct {
	format, partitions int
	id                 string
}

const metaLayout = "format=%d partitions=%d id=%s"

func (m meta) String() string { return fmt.Sprintf(metaLayout, m.format, m.partitions, m.id) }

func (s *Store) loadMeta(ctx context.Context, cfg Config) (meta, error) {
	key := s.prefix + "meta"
	text, err := s.shared.Get(ctx, key).Result()
	if errors.Is(err, redis.Nil) || hasPrefix(err, "MOVED ", "ASK ") {
		if err := s.checkClient(ctx); err != nil {
			return meta{}, err
		}
	}
	if errors.Is(err, redis.Nil) {
		if cfg.MustExist {
			return meta{}, ErrNoNamespace
		}
		text, err = s.create(ctx, key, cfg.Partitions)
	}
	if err != nil {
		return meta{}, err
	}

	var m meta
	_, err = fmt.Sscanf(text, metaLayout, &m.format, &m.partitions, &m.id)
	switch {
	case m.format > Format:
		err = fmt.Errorf("%w: its format is %d, and this version of dueq reads format %d", ErrConflict, m.format, Format)
	case err != nil || m.format < 1 || m.partitions < 1 || m.partitions > MaxPartitions:
		err = fmt.Errorf("%w: its format record %q is unreadable", ErrConflict, key)
	case cfg.Partitions != 0 && cfg.Partitions != m.partitions:
		err = fmt.Errorf("%w: Partitions is %d, but it was created with %d", ErrConflict, cfg.Partitions, m.partitions)
	}
	return m, err
}

// create records a new namespace, and returns the record of whoever was first.
func (s *Store) create(ctx context.Context, key string, partitions int) (string, error) {
	if partitions == 0 {
		partitions = 1
		if _, ok := s.shared.(*redis.ClusterClient); ok {
			partitions = clusterPartitions
		}
	}
	mine := meta{Format, partitions, RandomID(10)}.String()
	if err := s.shared.SetNX(ctx, key, mine, 0).Err(); err != nil {
		return "", err
	}
	stored, err := s.shared.Get(ctx, key).Result()
	if stored != mine {
		return stored, err
	}
	if s.waitReplicas > 0 {
		// Missing replicas need not stop a reader. They fail the first registration.
		_, _ = s.processDurably(ctx, s.shared, key, []any{"set", key, mine})
	}
	// With the counters in place, an empty namespace always has the same keys.
	_, err = s.shared.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, prefix := range partitionPrefixes(s.prefix, partitions) {
			pipe.HIncrBy(ctx, prefix+"counters", "seq", 0)
		}
		return nil
	})
	return stored, err
}

// checkClient refuses a client for one server that leads to a node of a Cluster. It
// could use only that node's slots, and would create a namespace with one partition.
func (s *Store) checkClient(ctx context.Context) error {
	if _, ok := s.shared.(*redis.Client); ok && s.shared.InfoMap(ctx, "cluster").Item("Cluster", "cluster_enabled") == "1" {
		return fmt.Errorf("%w: this is a node of a Cluster, which needs redis+cluster:// or a ClusterClient", ErrConflict)
	}
	return nil
}
