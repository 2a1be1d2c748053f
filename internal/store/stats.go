package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

var statsScript = idempotent("stats")

// TypeStats counts the tasks of one type.
type TypeStats struct {
	Type       string
	Paused     bool
	Due        int
	OldestDue  time.Duration
	Counts     map[State]int
	Partitions map[State][]int // where those tasks are, and under Held where some of the Waiting are
}

// Stats is what the partitions hold together.
type Stats struct {
	// Types are in the order of their names.
	Types []*TypeStats
	// Paused has the scopes that are paused in any partition. A Pause or a Resume that has
	// failed half way leaves the partitions unequal.
	Paused []Scope
}

// Stats counts the tasks of one type, or of all if it is "".
func (s *Store) Stats(ctx context.Context, taskType string) (Stats, error) {
	byType, paused := map[string]*TypeStats{}, map[string]bool{}
	for p := range s.partitions {
		from, to := "-", "+"
		if taskType != "" {
			from, to = "["+taskType, "["+taskType
		}
		for full := true; full; {
			reply, err := s.send(ctx, call{script: statsScript, partition: p, args: []any{from, to, pageLength}})
			if err != nil {
				return Stats{}, err
			}
			for scopes := reply.list(); scopes.more(); {
				paused[scopes.text()] = true
			}
			rows := reply.list()
			full = len(rows.values) == pageLength
			for rows.more() {
				row := rows.list()
				name := row.text()
				if byType[name] == nil {
					byType[name] = &TypeStats{Type: name, Counts: map[State]int{}, Partitions: map[State][]int{}}
				}
				byType[name].add(p, row)
				from = "(" + name
			}
		}
	}
	stats := Stats{Types: slices.SortedFunc(maps.Values(byType), func(a, b *TypeStats) int { return strings.Compare(a.Type, b.Type) })}
	for _, scope := range slices.Sorted(maps.Keys(paused)) {
		taskType, executor, _ := strings.Cut(scope, sep)
		stats.Paused = append(stats.Paused, Scope{taskType, executor})
	}
	return stats, nil
}

func (t *TypeStats) add(partition int, row *reply) {
	t.Paused = row.number() == 1 || t.Paused
	t.Due += int(row.number())
	t.OldestDue = max(t.OldestDue, time.Duration(row.number())*time.Millisecond)
	for row.more() {
		name, size := row.text(), int(row.number())
		if name == "" {
			continue
		}
		stored := State(name[0])
		t.Counts[stored.Public()] += size
		for _, state := range []State{stored, stored.Public()} {
			if !slices.Contains(t.Partitions[state], partition) {
				t.Partitions[state] = append(t.Partitions[state], partition)
			}
		}
	}
}

// Presence is what a worker last said of itself.
type Presence struct {
	ReadAt time.Time
	Text   string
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

// Leave takes a worker out of Workers before its presence expires.
func (s *Store) Leave(ctx context.Context, worker string) error {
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
