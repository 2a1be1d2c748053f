package store

import (
	"context"
	"maps"
	"math/bits"
	"slices"
	"strconv"
)

// Selection is a set of tasks, stored as a bitmap of their seqs, so that millions of tasks registered
// together take about a megabyte. The zero value is empty. It is not safe for concurrent use.
type Selection struct {
	// words maps a partition, and then seq/64, to a word in which bit seq%64 is set.
	words map[int]map[uint64]uint64
	size  int
}

// locateBit returns the index of a seq's word and the mask of its bit. The mask is 0 for a malformed
// seq.
func locateBit(seq string) (word, bit uint64) {
	n, err := strconv.ParseUint(seq, 10, 64)
	if err != nil {
		return 0, 0
	}
	return n / 64, 1 << (n % 64)
}

// Add puts a task in the set.
func (s *Selection) Add(t *Task) {
	if s.words == nil {
		s.words = map[int]map[uint64]uint64{}
	}
	if s.words[t.Partition] == nil {
		s.words[t.Partition] = map[uint64]uint64{}
	}
	if word, bit := locateBit(t.Seq); bit != 0 && !s.Has(t.Partition, t.Seq) {
		s.words[t.Partition][word] |= bit
		s.size++
	}
}

// Has reports whether a task is in the set.
func (s *Selection) Has(partition int, seq string) bool {
	word, bit := locateBit(seq)
	return s.words[partition][word]&bit != 0
}

// Len returns the number of tasks in the set.
func (s *Selection) Len() int { return s.size }

// Readers returns a reader for each partition in which the set has tasks. Each reads in order of
// registration, or in reverse order with newestFirst.
func (s *Selection) Readers(newestFirst bool) (readers []*SelectionReader) {
	for _, partition := range slices.Sorted(maps.Keys(s.words)) {
		r := &SelectionReader{partition: partition, newestFirst: newestFirst, words: s.words[partition]}
		if r.order = slices.Sorted(maps.Keys(r.words)); newestFirst {
			slices.Reverse(r.order)
		}
		readers = append(readers, r)
	}
	return readers
}

// SelectionReader reads one partition's selected tasks.
type SelectionReader struct {
	partition   int
	newestFirst bool
	words       map[uint64]uint64
	order       []uint64 // the words that are not unpacked yet
	seqs        []string // unpacked, and not read yet
}

// More reports whether any task is left to read.
func (r *SelectionReader) More() bool { return len(r.order)+len(r.seqs) > 0 }

// Read returns the next tasks, at most n, with nil for each task that is gone.
func (r *SelectionReader) Read(ctx context.Context, s *Store, n int, attachments Attachment) ([]*Task, error) {
	for ; len(r.seqs) < n && len(r.order) > 0; r.order = r.order[1:] {
		unpacked := len(r.seqs)
		for rest := r.words[r.order[0]]; rest != 0; rest &= rest - 1 {
			r.seqs = append(r.seqs, strconv.FormatUint(r.order[0]*64+uint64(bits.TrailingZeros64(rest)), 10))
		}
		if r.newestFirst {
			slices.Reverse(r.seqs[unpacked:])
		}
	}
	tasks, err := s.Read(ctx, r.partition, AnyType, r.seqs[:min(n, len(r.seqs))], attachments)
	r.seqs = r.seqs[len(tasks):]
	return tasks, err
}
