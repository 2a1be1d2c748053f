package worker

import "github.com/dueq/dueq/internal/store"

// urgencies keeps the urgency of the most urgent due task that each partition may have for a worker, so that
// priority holds across partitions. Where that is not known, it is 0. Such a partition outranks no other, and no
// other outranks it: its next call finds out, and claims only what is as urgent as the rest.
type urgencies struct {
	of []store.Urgency
	// counts has the number of partitions with each urgency.
	counts [store.MaxUrgency + 1]int
}

func newUrgencies(partitions int) urgencies {
	u := urgencies{of: make([]store.Urgency, partitions)}
	u.counts[0] = partitions
	return u
}

func (u *urgencies) set(partition int, urgency store.Urgency) {
	u.counts[u.of[partition]]--
	u.counts[urgency]++
	u.of[partition] = urgency
}

// highestBeside returns the highest urgency of the other partitions.
func (u *urgencies) highestBeside(partition int) store.Urgency {
	for urgency := store.MaxUrgency; urgency > 0; urgency-- {
		if count := u.counts[urgency]; count > 1 || count == 1 && urgency != u.of[partition] {
			return urgency
		}
	}
	return 0
}

func (u *urgencies) isOutranked(partition int) bool {
	return u.of[partition] > 0 && u.of[partition] < u.highestBeside(partition)
}
