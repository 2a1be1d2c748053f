package store

import (
	"cmp"
	"context"
	"strings"
)

var scanScript = idempotent("scan")

// scanKeys takes one SCAN step, of about count keys, through the database that holds a partition. It
// returns the partition's keys that begin with prefix, with that prefix removed. A scan begins and
// ends with the cursor "", and may return a key twice.
func (s *Store) scanKeys(ctx context.Context, partition int, prefix, cursor string, count int) (names []string, next string, err error) {
	prefix = s.partitions[partition].prefix + prefix
	reply, err := s.send(ctx, call{script: scanScript, partition: partition, args: []any{cmp.Or(cursor, "0"), prefix + "*", count}})
	if err != nil {
		return nil, "", err
	}
	if next = reply.text(); next == "0" {
		next = ""
	}
	for keys := reply.list(); keys.more(); {
		names = append(names, strings.TrimPrefix(keys.text(), prefix))
	}
	return names, next, nil
}
