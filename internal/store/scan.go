package store

import (
	"cmp"
	"context"
	"strings"
)

var scanScript = idempotent("scan")

// scanKeys takes one step, of about count keys, through a partition's database. Of the partition's
// keys that begin with stem, it returns what follows that. A scan begins and ends with the
// cursor "", and may return a key twice.
func (s *Store) scanKeys(ctx context.Context, partition int, stem, cursor string, count int) (names []string, next string, err error) {
	stem = s.partitions[partition].prefix + stem
	reply, err := s.send(ctx, call{script: scanScript, partition: partition, args: []any{cmp.Or(cursor, "0"), stem + "*", count}})
	if err != nil {
		return nil, "", err
	}
	if next = reply.text(); next == "0" {
		next = ""
	}
	for keys := reply.list(); keys.more(); {
		names = append(names, strings.TrimPrefix(keys.text(), stem))
	}
	return names, next, nil
}
