package store

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/dueq/dueq/lua"
)

// sep separates names, which never contain control characters.
const sep = lua.Separator

const (
	bucketWidth  = lua.BucketWidth // the first bytes of a task's key name its bucket in the ID index
	pageWidth    = lua.PageWidth   // the first digits of a seq name its page of records
	clusterSlots = 16384
)

// Ref names a task.
type Ref struct{ Type, ID, ShardKey string }

// key returns the task's field in the ID index, which begins with its bucket. IDs that differ only in
// their last byte share a bucket, so one command serves a batch of consecutive IDs.
func (r Ref) key() string {
	key := append(make([]byte, 0, 96), "...."...)
	key = append(append(key, r.Type...), sep...)
	key = append(append(key, r.ShardKey...), sep...)
	key = append(key, r.ID...)
	sum := xxhash.Sum64(key[bucketWidth : len(key)-min(1, len(r.ID))])
	for i := range bucketWidth {
		key[i] = "0123456789abcdef"[sum>>(4*i)&15]
	}
	return string(key)
}

func page(seq string) string { return seq[:min(len(seq), pageWidth)] }

func parseKey(key string) (ref Ref, ok bool) {
	if len(key) < bucketWidth {
		return Ref{}, false
	}
	ref.Type, key, _ = strings.Cut(key[bucketWidth:], sep)
	ref.ShardKey, ref.ID, ok = strings.Cut(key, sep)
	return ref, ok
}

// PartitionOf returns the partition that holds a task.
func (s *Store) PartitionOf(r Ref) int {
	if len(s.partitions) == 1 {
		return 0
	}
	return int(r.Placement() % uint64(len(s.partitions)))
}

// Placement returns the hash that picks the task's partition, modulo the number of partitions.
func (r Ref) Placement() uint64 { return xxhash.Sum64String(r.Type + sep + r.ShardKey) }

// escape percent-encodes the bytes that Redis or dueq would take for a separator, a hash tag or a pattern.
func escape(name string) string {
	var out strings.Builder
	for _, b := range []byte(name) {
		if strings.IndexByte(`%:{}*?[]\ `, b) >= 0 {
			fmt.Fprintf(&out, "%%%02X", b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String()
}

// partitionPrefixes returns key prefixes whose hash tags fall on evenly spaced
// Cluster slots.
func partitionPrefixes(namespace string, count int) []string {
	prefixes := make([]string, count)
	for i := range prefixes {
		prefixes[i] = partitionPrefix(namespace, i, count)
	}
	return prefixes
}

func partitionPrefix(namespace string, partition, count int) string {
	return namespace + "{" + tagOf(partition, (2*partition+1)*clusterSlots/(2*count)) + "}:"
}

// tags caches the results of tagOf for the whole process, since the search for a Cluster's salts would
// add milliseconds to each Open.
var tags sync.Map

// tagOf returns a hash tag that falls on wantSlot. The tag is the partition's number and a salt.
func tagOf(partition, wantSlot int) string {
	if tag, known := tags.Load([2]int{partition, wantSlot}); known {
		return tag.(string)
	}
	stem := strconv.Itoa(partition) + "."
	tag := []byte(stem + "0")
	for salt := int64(1); slot(tag) != wantSlot; salt++ {
		tag = strconv.AppendInt(tag[:len(stem)], salt, 36)
	}
	tags.Store([2]int{partition, wantSlot}, string(tag))
	return string(tag)
}

// slot returns the Cluster slot of a hash tag, which comes from its CRC-16/XMODEM.
func slot(tag []byte) int {
	var crc uint16
	for _, b := range tag {
		x := crc>>8 ^ uint16(b)
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc) % clusterSlots
}
