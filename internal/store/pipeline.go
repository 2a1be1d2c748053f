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
		if err := execIgnoring(ctx, pipe, ignore); err != nil {
			return nil, err
		}
		return commands, nil
	}, nil)
}

// execIgnoring sends a pipeline, and returns the first error that ignore does not match.
func execIgnoring(ctx context.Context, pipe redis.Pipeliner, ignore func(error) bool) error {
	commands, err := pipe.Exec(ctx)
	if err != nil && !ignore(err) {
		return err
	}
	// Exec returns only the first error, which may hide a worse one.
	for _, command := range commands {
		if err := command.Err(); err != nil && !ignore(err) {
			return err
		}
	}
	return nil
}

func isAbsent(err error) bool { return errors.Is(err, redis.Nil) }

// isAbsentOrDamaged also matches a key of the wrong type, which an audit skips and leaves to Check.
func isAbsentOrDamaged(err error) bool { return isAbsent(err) || IsBadData(err) }
