package store

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// readEach sends the command that read queues for each item, all in one pipeline, and returns the
// commands in the order of the items. An absent key or field is no error, and leaves its command
// without a value.
func readEach[T any, C redis.Cmder](ctx context.Context, s *Store, items []T, read func(redis.Pipeliner, T) C) ([]C, error) {
	return readEachIgnoring(ctx, s, isAbsent, items, read)
}

// readEachIgnoring is readEach with the caller's choice of the errors that only leave a command
// without a value.
func readEachIgnoring[T any, C redis.Cmder](
	ctx context.Context, s *Store, ignore func(error) bool, items []T, read func(redis.Pipeliner, T) C,
) ([]C, error) {
	return Call(ctx, s, func() ([]C, error) {
		pipe, commands := s.reader.Pipeline(), make([]C, len(items))
		for i, item := range items {
			commands[i] = read(pipe, item)
		}
		if _, err := pipe.Exec(ctx); err != nil && !ignore(err) {
			return nil, err
		}
		// Exec returns only the first error, which may hide a worse one.
		for _, command := range commands {
			if err := command.Err(); err != nil && !ignore(err) {
				return nil, err
			}
		}
		return commands, nil
	}, nil)
}

func isAbsent(err error) bool { return errors.Is(err, redis.Nil) }

// isAbsentOrDamaged also matches a key of the wrong type, which an audit skips and leaves to Check.
func isAbsentOrDamaged(err error) bool { return isAbsent(err) || IsBadData(err) }
