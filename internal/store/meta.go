package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// meta is what a namespace records of itself when it is first opened. It is never changed.
type meta struct {
	format, partitions int
	id                 string
	// stamp is the format and the id, as each partition repeats them. It is boxed, since
	// every script takes it as an argument.
	stamp any
}

const metaLayout = "format=%d partitions=%d id=%s"

func newMeta(format, partitions int, id string) *meta {
	return &meta{format, partitions, id, strconv.Itoa(format) + " " + id}
}

func (m *meta) String() string { return fmt.Sprintf(metaLayout, m.format, m.partitions, m.id) }

func (s *Store) metaKey() string { return s.prefix + "meta" }

func (s *Store) parseMeta(text string) (*meta, error) {
	var m meta
	_, err := fmt.Sscanf(text, metaLayout, &m.format, &m.partitions, &m.id)
	switch {
	case m.format > Format:
		return nil, fmt.Errorf("%w: its format is %d, and this version of dueq reads format %d", ErrConflict, m.format, Format)
	case err != nil || m.format < 1 || m.partitions < 1 || m.partitions > MaxPartitions:
		return nil, fmt.Errorf("%w: its format record %q is unreadable", ErrConflict, s.metaKey())
	}
	return newMeta(m.format, m.partitions, m.id), nil
}

// readMeta returns the namespace's record, or ErrNoNamespace.
func (s *Store) readMeta(ctx context.Context) (*meta, error) {
	text, err := s.reader.Get(ctx, s.metaKey()).Result()
	switch {
	case errors.Is(err, redis.Nil):
		return nil, ErrNoNamespace
	case err != nil:
		return nil, err
	}
	return s.parseMeta(text)
}

// openMeta returns the namespace's record, and creates one if need be. partitions is 0 for any number.
func (s *Store) openMeta(ctx context.Context, partitions int) (*meta, error) {
	m, err := s.readMeta(ctx)
	missing := errors.Is(err, ErrNoNamespace)
	if err != nil && !missing && !hasPrefix(err, "MOVED ", "ASK ") {
		return nil, err
	}
	if err := s.checkServer(ctx, err != nil); err != nil {
		return nil, err
	}
	if missing && !s.mustExist {
		m, err = s.create(ctx, partitions)
	}
	if err == nil && partitions != 0 && partitions != m.partitions {
		return nil, fmt.Errorf("%w: Partitions is %d, but it was created with %d", ErrConflict, partitions, m.partitions)
	}
	return m, err
}

// create records a new namespace, unless only the record of an earlier one is lost.
func (s *Store) create(ctx context.Context, partitions int) (*meta, error) {
	usual := 1
	if _, ok := s.shared.(*redis.ClusterClient); ok {
		usual = clusterPartitions
	}
	partitions = cmp.Or(partitions, usual)
	surviving, err := s.metaFromStamps(ctx, partitions)
	if err != nil {
		return nil, err
	}
	mine := cmp.Or(surviving, newMeta(Format, partitions, RandomID(10)))
	stored, first, err := s.writeMeta(ctx, mine)
	if err != nil || *stored != *mine {
		return stored, err
	}
	if first && surviving != nil {
		s.log.Error("dueq: Redis has lost the namespace's record, so this process restores it from the partitions")
	}
	// With the counters in place, an empty namespace always has the same keys.
	_, err = s.shared.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, prefix := range partitionPrefixes(s.prefix, mine.partitions) {
			pipe.HSetNX(ctx, prefix+"counters", "seq", 0)
			pipe.HSetNX(ctx, prefix+"counters", "stamp", mine.stamp)
		}
		return nil
	})
	return mine, err
}

// writeMeta stores a record unless there is one. It returns that of whoever was first, and whether this call was.
func (s *Store) writeMeta(ctx context.Context, mine *meta) (stored *meta, first bool, err error) {
	key := s.metaKey()
	if first, err = s.shared.SetNX(ctx, key, mine.String(), 0).Result(); err != nil {
		return nil, false, err
	}
	stored, err = s.readMeta(ctx)
	if err == nil && *stored == *mine && s.waitReplicas > 0 {
		// Missing replicas need not stop a reader. They fail the first registration.
		_, _ = s.doDurably(ctx, s.shared, key, []any{"set", key, mine.String()})
	}
	return stored, first, err
}
