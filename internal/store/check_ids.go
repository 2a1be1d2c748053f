package store

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"
)

const (
	idsFamily = "ids:"
	// bucketsPerRead is how many buckets of the ID index one pipeline reads.
	bucketsPerRead = 250
)

// An idChecksums spares Check the script for most buckets of the ID index, whose entries lead all over
// Redis's memory. A bucket whose entries add up to the tasks that Check has met holds nothing else.
//
// One master's scan owns it, and mu guards the maps.
type idChecksums struct {
	mu sync.Mutex
	// stored has the buckets that the scan has found, and sums the checksum of each bucket's tasks.
	stored map[idBucket]bool
	sums   map[idBucket]uint64
}

type idBucket struct {
	partition int
	name      [bucketWidth]byte
}

func (b idBucket) key() string { return idsFamily + string(b.name[:]) }

func newIDChecksums() *idChecksums {
	return &idChecksums{stored: map[idBucket]bool{}, sums: map[idBucket]uint64{}}
}

func entrySum(key, seq string) uint64 { return xxhash.Sum64String(key + sep + seq) }

// setAside takes the buckets out of a partition's key names, and returns the rest.
func (c *idChecksums) setAside(partition int, names []string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(names, func(name string) bool {
		bucket, found := strings.CutPrefix(name, idsFamily)
		if found = found && len(bucket) == bucketWidth; found {
			c.stored[idBucket{partition, [bucketWidth]byte([]byte(bucket))}] = true
		}
		return found
	})
}

func (c *idChecksums) add(tasks []Task) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range tasks {
		key := tasks[i].Ref.key()
		c.sums[idBucket{tasks[i].Partition, [bucketWidth]byte([]byte(key))}] += entrySum(key, tasks[i].Seq)
	}
}

// doubtfulBuckets returns the names, by partition, of the buckets that do not add up. They are damaged, or have changed meanwhile.
func (s *Store) doubtfulBuckets(ctx context.Context, c *idChecksums) (map[int][]string, error) {
	doubtful := map[int][]string{}
	for buckets := range slices.Chunk(slices.Collect(maps.Keys(c.stored)), bucketsPerRead) {
		contents, err := readEachIgnoring(ctx, s, isAbsentOrDamaged, buckets, func(pipe redis.Pipeliner, b idBucket) *redis.MapStringStringCmd {
			return pipe.HGetAll(ctx, s.partitions[b.partition].prefix+b.key())
		})
		if err != nil {
			return nil, err
		}
		for i, b := range buckets {
			var sum uint64
			for key, seq := range contents[i].Val() {
				sum += entrySum(key, seq)
			}
			if sum != c.sums[b] || contents[i].Err() != nil {
				doubtful[b.partition] = append(doubtful[b.partition], b.key())
			}
		}
	}
	return doubtful, nil
}
