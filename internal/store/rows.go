package store

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

var (
	registerRowsScript = guarded("register_rows")
	retireScript       = idempotent("retire")
)

// Rows are registrations for one partition, read together from a SQL outbox. Each has a Token.
// lua/lib/tokens.lua describes how tokens and epochs give each row one effect.
type Rows struct {
	// Source names the outbox's tables.
	Source    string
	Partition int
	// Epoch is the partition's, as it was known before the rows were read. It is empty if it was not.
	Epoch string
	// ReadAt is when they were read, in Unix milliseconds by the database's clock.
	ReadAt        int64
	Registrations []*Registration
}

// RegisterRows registers the rows that are not registered yet. It returns those that Redis has
// confirmed, also after an error, and the partition's epoch. If that is not the rows' own, the
// others must be read again.
func (s *Store) RegisterRows(ctx context.Context, rows Rows) (confirmed []*Registration, epoch string, err error) {
	for rest := rows.Registrations; len(rest) > 0; {
		batch := rest[:BatchLength(rest, (*Registration).size)]
		if rows.Epoch == "" {
			// This call only asks for the epoch.
			batch = nil
		}
		groups := s.appendGroups(nil, batch)
		args := append(make([]any, 0, 4+len(batch)+len(groups)), rows.Source, rows.Epoch, rows.ReadAt, len(batch))
		for _, r := range batch {
			args = append(args, r.Token)
		}
		reply, err := s.send(ctx, call{script: registerRowsScript, partition: rows.Partition, args: append(args, groups...), durable: len(batch) > 0})
		if err != nil {
			return confirmed, rows.Epoch, err
		}
		if epoch := reply.text(); epoch != rows.Epoch {
			return confirmed, epoch, nil
		}
		confirmed, rest = append(confirmed, batch...), rest[len(batch):]
	}
	return confirmed, rows.Epoch, nil
}

// RetireTokens lets go of the tokens of rows whose deletion has been committed.
func (s *Store) RetireTokens(ctx context.Context, source string, partition int, tokens []string) error {
	for batch := range slices.Chunk(tokens, 2*batchTasks) {
		args := append(make([]any, 0, 1+len(batch)), source)
		for _, token := range batch {
			args = append(args, token)
		}
		if _, err := s.send(ctx, call{script: retireScript, partition: partition, args: args}); err != nil {
			return err
		}
	}
	return nil
}

// EachToken passes a partition's tokens that are not retired to fn, some at a time.
func (s *Store) EachToken(ctx context.Context, source string, partition int, fn func(tokens []string) error) error {
	key := s.partitions[partition].prefix + "tokens:" + source
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		scan, err := direct(ctx, s, func() (*redis.ScanCmd, error) {
			scan := s.shared.SScan(ctx, key, cursor, "", batchTasks)
			return scan, scan.Err()
		})
		if err != nil {
			return err
		}
		var tokens []string
		tokens, cursor = scan.Val()
		for batch := range slices.Chunk(tokens, batchTasks) {
			if err := fn(batch); err != nil {
				return err
			}
		}
	}
	return nil
}
