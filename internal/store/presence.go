package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Presence is a worker's latest report about itself.
type Presence struct {
	ReportedAt time.Time // when Redis received the report
	Text       string
}

// Workers returns the presences that have not expired.
func (s *Store) Workers(ctx context.Context) ([]Presence, error) {
	if err := s.verify(ctx, 0); err != nil {
		return nil, err
	}
	prefix := s.partitions[0].prefix
	return Call(ctx, s, func() ([]Presence, error) {
		ids, err := s.reader.ZRange(ctx, prefix+"workers", 0, -1).Result()
		if err != nil {
			return nil, err
		}
		gets, err := s.reader.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, id := range ids {
				pipe.Get(ctx, prefix+"worker:"+id)
			}
			return nil
		})
		if err != nil && !errors.Is(err, redis.Nil) {
			return nil, err
		}
		var presences []Presence
		for _, get := range gets {
			if seen, text, ok := strings.Cut(get.(*redis.StringCmd).Val(), " "); ok {
				presences = append(presences, Presence{newReply(seen).time(), text})
			}
		}
		return presences, nil
	}, nil)
}

// RemovePresence removes a worker from Workers before its presence expires.
func (s *Store) RemovePresence(ctx context.Context, worker string) error {
	prefix := s.partitions[0].prefix
	_, err := Call(ctx, s, func() ([]redis.Cmder, error) {
		return s.reserved.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.Unlink(ctx, prefix+"worker:"+worker)
			pipe.ZRem(ctx, prefix+"workers", worker)
			return nil
		})
	}, nil)
	return err
}
