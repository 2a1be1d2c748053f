package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

var presentScript = idempotent("present")

// presenceTTL is how long a worker shows after its last report.
const presenceTTL = 15 * time.Second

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

// ShowPresence stores a worker's presence, with the time. If the last call stored the same
// text, pass unchanged, which spares Redis's log and its replicas most of the bytes.
func (s *Store) ShowPresence(ctx context.Context, worker, text string, unchanged bool) error {
	_, err := Call(ctx, s, func() (struct{}, error) { return struct{}{}, s.showPresence(ctx, worker, text, unchanged) }, nil)
	return err
}

func (s *Store) showPresence(ctx context.Context, worker, text string, unchanged bool) error {
	prefix := s.partitions[0].prefix
	master, err := masterOf(ctx, s.reserved, prefix)
	if err != nil {
		return err
	}
	clock, err := master.Time(ctx).Result()
	if err != nil {
		return err
	}
	key, list, now, ttl := prefix+"worker:"+worker, prefix+"workers", timeArg(clock.Truncate(time.Millisecond)), millis(presenceTTL)
	value := now + " " + text

	pipe := master.Pipeline()
	var length *redis.IntCmd
	if unchanged {
		length = pipe.SetRange(ctx, key, 0, now)
		pipe.Do(ctx, "pexpire", key, ttl)
	} else {
		pipe.Do(ctx, "set", key, value, "px", ttl)
	}
	pipe.ZRemRangeByScore(ctx, list, "-inf", timeArg(clock.Add(-presenceTTL)))
	pipe.Do(ctx, "zadd", list, now, worker)
	pipe.Do(ctx, "pexpire", list, ttl)
	commands, err := pipe.Exec(ctx)
	switch {
	case unchanged && length.Val() != int64(len(value)):
		return s.showPresence(ctx, worker, text, false)
	case hasPrefix(err, "OOM "):
		return s.runAtMaxMemory(ctx, commands)
	}
	return err
}

// runAtMaxMemory repeats commands for partition 0 in a script, which is the only way to write at maxmemory.
func (s *Store) runAtMaxMemory(ctx context.Context, commands []redis.Cmder) error {
	var args []any
	for _, command := range commands {
		args = append(append(args, len(command.Args())), command.Args()...)
	}
	_, err := s.send(ctx, call{script: presentScript, args: args, reserved: true})
	return err
}

// Leave removes a worker's presence, and its name from the idle lists.
func (s *Store) Leave(ctx context.Context, worker, name string, class Class) error {
	prefix := s.partitions[0].prefix
	_, err := Call(ctx, s, func() ([]redis.Cmder, error) {
		return s.reserved.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.Unlink(ctx, prefix+"worker:"+worker)
			pipe.ZRem(ctx, prefix+"workers", worker)
			for partition := range s.partitions {
				pipe.ZRem(ctx, s.idleListKey(partition, class), name)
			}
			return nil
		})
	}, nil)
	return err
}
